"""Several flows through one bottleneck, each cut off at the same moment."""

import itertools
import statistics
import sys
import time
from collections.abc import Sequence

from hosts.client import Fetch
from hosts.clients import CLIENTS
from hosts.content.text import TextFile, digest_of_start
from quiclab import linux, units
from quiclab.errors import BadInput, LabError, TrialFailed
from quiclab.experiment import Metric
from quiclab.lane import SCRATCH
from quiclab.process import Priority, Process, folder_for, prioritise
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import planning, video
from testbed.audit import Audit
from testbed.browsing import Browsing
from testbed.flows import MAX_FLOWS, Flow, flows_in
from testbed.lab import Lab
from testbed.probe import Body, Probe
from testbed.scenario import Scenario
from testbed.series import Series, delivered_by, goodput_mbit
from testbed.threads import drop_priority

_CURL = CLIENTS["curl"]
_WINDOW_S = 1.0

METRICS = [
    Metric("jain_index", "Jain's index of the goodputs"),
    Metric("total_goodput_mbit", "All flows' goodput (Mbit/s)"),
    Metric("link_use_pct", "Use of the link's capacity (%)"),
    Metric("queue_delay_ms", "Median queueing delay (ms)"),
    *(
        metric
        for number in range(1, MAX_FLOWS + 1)
        for metric in (
            Metric(f"flow{number}_goodput_mbit", f"Flow {number}'s goodput (Mbit/s)"),
            Metric(f"flow{number}_share_pct", f"Flow {number}'s share (%)"),
        )
    ),
]


def has_video(cell: Cell) -> bool:
    return any(flow.workload == "video" for flow in flows_in(cell["flows"]))


def _file_bytes(cell: Cell) -> int:
    """More than one flow alone could fetch."""
    return int(Scenario.of(cell).down.peak_mbit * 125_000 * (cell["duration_s"] + 2))


def share_link(trial: Trial) -> None:
    """Records METRICS, for the span in which all flows are active."""
    cell, flows = trial.cell, flows_in(trial.cell["flows"])
    with Lab(trial) as lab:
        if has_video(cell):  # linked, since the file to download goes beside it
            (mounted := SCRATCH / "video").mkdir()
            linux.mount(video.find(cell).folder, mounted, flags=linux.MS_BIND)
            for entry in mounted.iterdir():
                (lab.root / entry.name).symlink_to(entry)
        progress = _run(lab, flows, lab.publish("file.txt", _file_bytes(cell)))

    start_s, end_s = max(flow.start_s for flow in flows), cell["duration_s"]

    def during(series: Series) -> float:
        return delivered_by(series, end_s) - delivered_by(series, start_s)

    rates = [during(series) * 8e-6 / (end_s - start_s) for series in progress]
    if not sum(rates):
        raise TrialFailed("no flow delivered anything while all were active")
    for number, (flow, rate, series) in enumerate(zip(flows, rates, progress, strict=True), 1):
        own = {"goodput_mbit": rate, "share_pct": 100 * rate / sum(rates)}
        trial.record(**{f"flow{number}_{name}": value for name, value in own.items()})
        whole = [
            *(point for point in series if point[0] < end_s),
            (end_s, delivered_by(series, end_s)),
        ]
        trial.add_series(f"goodput {number}: {flow}", goodput_mbit(whole, _WINDOW_S))
    link = trial.outcome.series
    trial.record(
        jain_index=sum(rates) ** 2 / (len(rates) * sum(rate**2 for rate in rates)),
        total_goodput_mbit=sum(rates),
        link_use_pct=100 * during(link["link bytes"]) / max(during(link["link capacity"]), 1),
        queue_delay_ms=statistics.median(ms for at, ms in link["queue delay"] if at >= start_s),
    )


def _run(lab: Lab, flows: Sequence[Flow], file: TextFile) -> list[Series]:
    """For each flow, the bytes that it has delivered over time."""
    trial, duration_s = lab.trial, lab.trial.cell["duration_s"]
    players = {
        number: video.start_player(
            lab,
            flow.protocol,
            f"server{number}",
            f"client{number}",
            wall_s=duration_s - flow.start_s,
        )
        for number, flow in enumerate(flows, 1)
        if flow.workload == "video"
    }
    for player in players.values():
        player.await_start()
    numbers = [number for number in range(1, len(flows) + 1) if number not in players]
    copies = [TextFile(f"/{number}", file.size_bytes, file.sha256) for number in numbers]
    downloads: dict[int, Process] = {}
    sys.setswitchinterval(0.0002)  # how long this thread may keep the probe waiting
    with Probe(lab.network, copies) as probe:
        bodies = dict(zip(numbers, probe.bodies, strict=True))
        audit = Audit(trial, lab.network, has_browser=bool(players))
        try:
            started_at = audit.open_now(Priority.LONG_TRIAL)
            trial.begin()
            for number, flow in sorted(enumerate(flows, 1), key=lambda each: each[1].start_s):
                time.sleep(max(0, started_at + flow.start_s - time.monotonic()))
                if number in players:
                    players[number].go_on()
                else:
                    downloads[number] = _download(lab, number, flow, file, bodies[number])
            prioritise(0, Priority.YOUNG_TRIAL)
            time.sleep(max(0, started_at + duration_s - time.monotonic()))
        finally:
            audit.report()
        for number, process in downloads.items():
            if process.wait(0) is not None:
                raise TrialFailed(f"flow {number} ended early: {''.join(process.last_lines(1))}")
            process.stop()
    drop_priority()

    progress: list[Series] = []
    for number, flow in enumerate(flows, 1):
        _verify_wire(lab, probe, number, flow)
        if number in players:
            progress.append(
                _received_by_player(
                    players[number], flow, started_at, video.find(trial.cell).length_s
                )
            )
            continue
        body = bodies[number]
        if body.digest.hexdigest() != digest_of_start(lab.root / "file.txt", body.position):
            raise TrialFailed(f"flow {number}'s bytes are not the file's")
        if body.position and f"HTTP/{flow.protocol[1]}" not in downloads[number].log.read_text():
            raise TrialFailed(f"flow {number} did not use {flow.protocol}")
        progress.append([(at - started_at, size) for at, size in body.progress])
    return progress


def _download(lab: Lab, number: int, flow: Flow, file: TextFile, body: Body) -> Process:
    name, server = f"client{number}", f"server{number}"
    fetch = Fetch(
        host=server,
        address=lab.network.addresses[server],
        protocol=flow.protocol,
        outputs={file.path: body.pipe},
        certificates=lab.certificates,
        folder=folder_for(name),
        window_bytes=lab.scenario.buffer_bytes,
        limit_s=lab.trial.cell["duration_s"],
        shows_headers=True,  # a server logs a request only when it is over
    )
    return lab.start(name, name, _CURL.command(lab.binary(_CURL.program), fetch))


def _verify_wire(lab: Lab, probe: Probe, number: int, flow: Flow) -> None:
    address = lab.network.addresses[f"client{number}"]
    for connection in (each for each in probe.connections if each.client[0] == address):
        if (connection.transport == "quic") != (flow.protocol == "h3"):
            raise TrialFailed(f"flow {number} opened a {connection.transport} connection")
        if connection.sender_cc not in (None, flow.cc):
            raise LabError(f"flow {number}'s sender used {connection.sender_cc}, not {flow.cc}")


def _received_by_player(player: Browsing, flow: Flow, started_at: float, length_s: float) -> Series:
    player.reaches_checkpoint(10)
    player.go_on()
    result = player.result()
    video.verify_responses(result)
    used = {
        each["protocol"].replace("http/1.1", "h1")
        for each in result["requests"]
        if "protocol" in each
    }
    if used - {flow.protocol}:
        raise TrialFailed(f"a video flow used {min(used - {flow.protocol})}, not {flow.protocol}")
    if any(each["media_s"] + each["length_s"] > length_s - 0.1 for each in result["segments"]):
        raise TrialFailed("a player had fetched its whole video before the end; give a longer one")
    totals = itertools.accumulate(size for _, size in result["chunks"])
    return [
        (at - started_at, total) for (at, _), total in zip(result["chunks"], totals, strict=True)
    ]


def check(cell: Cell, options: Options) -> None:
    planning.check_network(cell)
    if max(flow.start_s for flow in flows_in(cell["flows"])) > cell["duration_s"] - 1:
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
    scenario = Scenario.of(cell)
    servers = [flow.server.program(scenario.stack) for flow in scenario.flows]
    players = video.player_programs(cell) if has_video(cell) else []
    return [*planning.network_programs(cell), *servers, _CURL.program, *players]


def cost(cell: Cell) -> Cost:
    flows, size_bytes = flows_in(cell["flows"]), _file_bytes(cell)
    players = sum(flow.workload == "video" for flow in flows)
    return Cost(
        measured_s=cell["duration_s"],
        measured_cpu_s=0.15 * size_bytes / 1e6 + 0.05 * players * cell["duration_s"],
        setup_cpu_s=0.2 + 0.2 * len(flows) + 2 * players,
        memory_bytes=100e6 + size_bytes * (1 + len(flows)) + 500e6 * players,
    )
