"""Several flows through one bottleneck, each cut off at the same moment."""

import itertools
import statistics
from dataclasses import replace

from hosts.clients import CLIENTS
from hosts.content.text import digest_of_start
from hosts.declared import Adapters
from hosts.stacks import MATCHED
from quiclab import units
from quiclab.engine import linux
from quiclab.engine.lane import SCRATCH
from quiclab.errors import BadInput, Misplanned, TrialFailed, Unsupported
from quiclab.experiment import Metric
from quiclab.process import Priority, Process
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import planning
from testbed.instruments.probe import Probe
from testbed.lab import Lab
from testbed.measure import Checks, Span, Workload, measure
from testbed.network.flows import MAX_FLOWS, Flow, flows_in
from testbed.scenario import Scenario
from testbed.series import Series, delivered_by, goodput_mbit
from testbed.workloads import video
from testbed.workloads.browsing import verify_browser_protocols

_CURL = CLIENTS["curl"]
_WINDOW_S = 1.0

METRICS = [
    Metric.gain("jain_index", "Jain's index of the goodputs", 1),
    Metric.gain("total_goodput_mbit", "All flows' goodput (Mbit/s)"),
    Metric.gain("link_use_pct", "Use of the link's capacity (%)"),
    Metric.cost("queue_delay_ms", "Median queueing delay (ms)"),
    *(
        metric
        for number in range(1, MAX_FLOWS + 1)
        for metric in (
            Metric.amount(f"flow{number}_goodput_mbit", f"Flow {number}'s goodput (Mbit/s)"),
            Metric.amount(
                f"flow{number}_share_pct", f"Flow {number}'s share of the traffic (%)", 100
            ),
        )
    ),
]


def has_video(cell: Cell) -> bool:
    return any(flow.workload == "video" for flow in _flows(cell))


def _flows(cell: Cell) -> tuple[Flow, ...]:
    return flows_in(cell["flows"], Adapters.of(cell).servers)


def _file_bytes(cell: Cell) -> int:
    """More than one flow alone could fetch."""
    return int(Scenario.of(cell).down.peak_mbit * 125_000 * (cell["duration_s"] + 2))


def share_link(trial: Trial) -> None:
    """Records METRICS, for the span in which all flows are active."""
    with Lab(trial, serve_origin=False) as lab:
        measure(Sharing(lab))


class Sharing(Workload):
    """Flows are known by their numbers, as their hosts are."""

    def prepare(self) -> None:
        lab, cell = self.lab, self.trial.cell
        self._flows, self._end_s = dict(enumerate(lab.scenario.flows, 1)), cell["duration_s"]
        self.has_browser = has_video(cell)
        if self.has_browser:  # linked, since the file to download goes beside it
            (mounted := SCRATCH / "video").mkdir()
            linux.mount(video.find(cell).folder, mounted, flags=linux.MS_BIND)
            for entry in mounted.iterdir():
                (lab.root / entry.name).symlink_to(entry)
        self._file = lab.publish("file.txt", _file_bytes(cell))
        self._players = {
            n: video.start_player(
                lab, flow.protocol, f"server{n}", f"client{n}", wall_s=self._end_s - flow.start_s
            )
            for n, flow in self._flows.items()
            if flow.workload == "video"
        }
        for player in self._players.values():
            player.await_start()
        self._fetching = [number for number in self._flows if number not in self._players]
        self.files = [replace(self._file, path=f"/{number}") for number in self._fetching]

    def run(self, span: Span) -> None:
        self._bodies = dict(zip(self._fetching, span.probe.bodies, strict=True))
        self._downloads: dict[int, Process] = {}
        span.open_now()
        for number, flow in sorted(self._flows.items(), key=lambda each: each[1].start_s):
            span.sleep_until(flow.start_s)
            if number in self._players:
                self._players[number].go_on()
            else:
                self._downloads[number] = self._download(number, flow)
                span.clients.append(self._downloads[number])
        span.sleep_until(self._end_s)
        span.close()
        for number, process in self._downloads.items():
            if process.wait(0) is not None:
                raise TrialFailed(f"flow {number} ended early: {''.join(process.last_lines(1))}")

    def _download(self, number: int, flow: Flow) -> Process:
        lab, name, server = self.lab, f"client{number}", f"server{number}"
        fetch = replace(
            lab.fetch(name, {self._file.path: self._bodies[number].pipe}),
            host=server,
            address=lab.network.addresses[server],
            protocol=flow.protocol,
            limit_s=self._end_s,
            shows_headers=True,  # a server logs a request only when it is over
        )
        curl = _CURL.build_for(MATCHED, flow.protocol, flow.server)
        client = lab.start(name, name, curl.command(lab.binary(curl.program), fetch))
        client.prioritise(Priority.LONG_TRIAL)  # like the servers, and below this thread
        return client

    def collect(self) -> None:
        for player in self._players.values():
            player.reaches_checkpoint(10)
        self._played = {number: player.finish() for number, player in self._players.items()}
        self._responses = {
            number: _CURL.shown_response(process.log.read_text(errors="replace")) or ("", 0)
            for number, process in self._downloads.items()
            if self._bodies[number].position  # one that the others starved has none
        }

    def checks(self, span: Span) -> Checks:
        return {
            "status": self._verify_statuses,
            "protocol": lambda: self._verify_protocols(span.probe),
            "length": self._verify_lengths,
            "sha256": self._verify_hashes,
        }

    def _verify_statuses(self) -> None:
        for number, (_, status) in self._responses.items():
            if status != 200:
                raise TrialFailed(f"flow {number} was answered with {status}")
        for result in self._played.values():
            video.verify_responses(result)

    def _verify_protocols(self, probe: Probe) -> None:
        for number, flow in self._flows.items():
            address = self.lab.network.addresses[f"client{number}"]
            for connection in (each for each in probe.connections if each.client[0] == address):
                if (connection.transport == "quic") != (flow.protocol == "h3"):
                    raise TrialFailed(f"flow {number} opened a {connection.transport} connection")
            if number in self._played:
                requests = self._played[number]["requests"]
                verify_browser_protocols(self.lab, requests, {flow.protocol}, f"server{number}")
            elif number in self._responses and self._responses[number][0] != flow.protocol:
                raise TrialFailed(f"flow {number} did not use {flow.protocol}")

    def _verify_lengths(self) -> None:
        for number, body in self._bodies.items():
            if body.position >= self._file.size_bytes:
                raise TrialFailed(f"flow {number} delivered more than the link can carry")
        for result in self._played.values():
            shown = video.find(self.trial.cell)
            video.verify_lengths(result, shown, self.lab.scenario)
            if any(e["media_s"] + e["length_s"] > shown.length_s - 0.1 for e in result["segments"]):
                raise Misplanned(
                    "a player had fetched its whole video before the end; give a longer one"
                )

    def _verify_hashes(self) -> None:
        path = self.lab.root / "file.txt"
        for number, body in self._bodies.items():
            if body.digest.hexdigest() != digest_of_start(path, body.position):
                raise TrialFailed(f"flow {number}'s bytes are not the file's")

    def progress(self, number: int, started_at: float) -> Series:
        """The bytes that a flow has delivered over time."""
        if number in self._bodies:
            return [(at - started_at, size) for at, size in self._bodies[number].progress]
        chunks = self._played[number]["chunks"]
        totals = itertools.accumulate(size for _, size in chunks)
        return [(at - started_at, total) for (at, _), total in zip(chunks, totals, strict=True)]

    def record(self, span: Span) -> None:
        trial, end_s = self.trial, self._end_s
        start_s = max(flow.start_s for flow in self._flows.values())
        progress = {number: self.progress(number, span.started_at) for number in self._flows}

        def during(series: Series) -> float:
            return delivered_by(series, end_s) - delivered_by(series, start_s)

        rates = {n: during(series) * 8e-6 / (end_s - start_s) for n, series in progress.items()}
        if not (total := sum(rates.values())):
            raise TrialFailed("no flow delivered anything while all were active")
        for number, series in progress.items():
            own = {"goodput_mbit": rates[number], "share_pct": 100 * rates[number] / total}
            trial.record(**{f"flow{number}_{name}": value for name, value in own.items()})
            whole = [*(e for e in series if e[0] < end_s), (end_s, delivered_by(series, end_s))]
            name = f"goodput {number}: {self._flows[number]}"
            trial.add_series(name, goodput_mbit(whole, _WINDOW_S))
        link = trial.outcome.series
        trial.record(
            jain_index=total**2 / (len(rates) * sum(rate**2 for rate in rates.values())),
            total_goodput_mbit=total,
            link_use_pct=100 * during(link["link bytes"]) / max(during(link["link capacity"]), 1),
            queue_delay_ms=statistics.median(ms for at, ms in link["queue delay"] if at >= start_s),
        )


def check(cell: Cell, options: Options) -> None:
    planning.check_network(cell, options)
    for flow in _flows(cell):
        if flow.protocol not in flow.server.protocols:
            raise Unsupported(f"the {flow.origin} server has no {flow.protocol}")
        if flow.protocol == "h3" and flow.cc not in flow.server.quic_ccs(MATCHED):
            raise Unsupported(f"{flow.origin}'s QUIC has no {flow.cc}")
    if max(flow.start_s for flow in _flows(cell)) > cell["duration_s"] - 1:
        raise BadInput(f"--flows {cell['flows']}: all have to be active for 1s; raise --duration")
    if _file_bytes(cell) > units.MAX_SIZE_BYTES:
        raise BadInput(
            "--duration: at this rate a flow could fetch over 2GiB, which a lane can't hold"
        )
    if has_video(cell):
        video.check_playing(cell)


def prepare(cell: Cell) -> dict[str, str]:
    return video.prepare(cell) if has_video(cell) else {}


def programs(cell: Cell) -> list[Program]:
    players = video.player_programs(cell) if has_video(cell) else []
    curls = [_CURL.build_for(MATCHED, flow.protocol, flow.server).program for flow in _flows(cell)]
    return [*planning.network_programs(cell), *curls, *players]


def cost(cell: Cell) -> Cost:
    flows, size_bytes, duration_s = _flows(cell), _file_bytes(cell), cell["duration_s"]
    players = sum(flow.workload == "video" for flow in flows)
    return Cost(
        measured_s=duration_s,
        measured_cpu_s=0.15 * size_bytes / 1e6 + 0.05 * players * duration_s,
        setup_cpu_s=0.2 + 0.2 * len(flows) + 2 * players,
        memory_bytes=100e6 + size_bytes * (1 + len(flows)) + 500e6 * players,
    )
