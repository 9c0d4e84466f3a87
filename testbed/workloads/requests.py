"""Small requests on an open loop: each is timed from the moment at which it was due."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hosts.declared import server_of
from hosts.load.adapter import LOAD, LOAD_ON_OPENSSL, REPORT, Exchange, load_flags
from hosts.server import POSTS
from hosts.stacks import KEY_EXCHANGES
from quiclab import units
from quiclab.errors import BadInput, TrialFailed, Unsupported
from quiclab.evidence import Evidence
from quiclab.experiment import Factor, Metric
from quiclab.process import Command, Word
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import factors, planning
from testbed.gate import Gated
from testbed.lab import Lab
from testbed.measure import Checks, Span, Workload, measure
from testbed.scenario import Scenario
from testbed.settings import Settings

_MOST_REQUESTS = {"warm": 200_000, "fresh": 20_000, "resumed": 2000}  # in one trial
_PATIENCE_S = 30  # after the last request was due, unless --timeout is shorter
_LEAST_RESUMED = 0.9  # a ticket can be lost
_PERCENTILES = (95, 50, 99)
_BESIDE = {
    "none": "nothing beside them",
    "download": "a download beside them",
    "upload": "an upload beside them",
}
_BOUNDS = "A percentile that fell on a request without an answer is only a lower bound."

FACTORS = [
    factors.PROTOCOL,
    Factor(
        "per-second",
        "per_second",
        units.limited(units.number, 0.001, 20_000, "expected 0.001 to 20000 requests a second"),
        "50",
        "requests, evenly spaced",
        wording="{} requests a second",
    ),
    Factor("duration", "duration_s", units.limit_s, "10s", "for how long requests are made"),
    Factor("size", "size_bytes", units.size_bytes, "1KB", "of each response's body"),
    Factor("request-size", "request_size_bytes", units.size_bytes, "0", "above 0, it is posted"),
    Factor.among(
        "connection",
        _MOST_REQUESTS,
        "warm",
        "one that is open already, or a new one each time, without or with an earlier TLS session",
        wording="{} connections",
    ),
    Factor.among(
        "beside", _BESIDE, "none", "a bulk transfer on the same connection", wording=_BESIDE
    ),
    *factors.NETWORK,
    *factors.SERVING,
]

METRICS = [
    Metric.cost("p95_ms", "Latency at the 95th percentile (ms)"),
    Metric.cost("p50_ms", "Median latency (ms)"),
    Metric.cost("p99_ms", "Latency at the 99th percentile (ms)"),
    Metric.gain("answered", "Requests that were answered"),
    Metric.amount("requests", "Requests"),
    Metric("lower_bounds", "Percentiles that fell on an unanswered request"),
    Metric.amount("connections", "Connections opened"),
    Metric.amount("resumed_pct", "Requests with a resumed session (%)", 100),
    Metric.amount("early_data_pct", "Requests in 0-RTT (%)", 100),
    Metric.gain("beside_mbit", "Goodput of the download beside them (Mbit/s)"),
    Metric("sender_cc", "Server's congestion control"),
    *(
        Metric.cost(f"{end}_cpu_ms_per_{unit}", f"{end.title()}'s CPU time for a {unit} (ms)")
        for unit in ("request", "handshake")
        for end in ("server", "client")
    ),
]


@dataclass(frozen=True)
class _Asked(Settings):
    protocol: str = "h3"
    per_second: float = 50
    duration_s: float = 10
    size_bytes: int = 0
    request_size_bytes: int = 0
    connection: str = "warm"
    beside: str = "none"

    @property
    def count(self) -> int:
        return max(round(self.per_second * self.duration_s), 1)

    def bulk_bytes(self, scenario: Scenario) -> int:
        """More than the link can carry while requests are made."""
        lasts_s = self.duration_s + 1
        return round(scenario.down.peak_mbit * 125_000 * lasts_s) + scenario.path_bytes


def implied(cell: Cell) -> Cell:
    posts = bool(cell.get("request_size_bytes")) or cell.get("beside") == "upload"
    is_direct = cell.get("protocol") == "h3" and cell.get("topology") != "proxy"
    is_plain = is_direct and cell.get("connection") == "fresh" and server_of(cell).needs_plain_hello
    return {"client": "curl-openssl" if is_plain else "curl-ngtcp2", "takes_bodies": posts}


def _load_client(scenario: Scenario) -> Program:
    return LOAD if scenario.client.shuffles_hello else LOAD_ON_OPENSSL


def send_requests(trial: Trial) -> None:
    """Records METRICS, and attaches a row for each request."""
    with Lab(trial) as lab:
        measure(Requesting(lab))


class Requesting(Workload):
    is_warm = True

    def prepare(self) -> None:
        self._asked = _Asked.of(self.trial.cell)
        self._patience_s = min(self.trial.options.timeout_s, _PATIENCE_S)
        self.trial.attest(Evidence(measures="requests"))
        self._client = Gated(self.lab, "client", self._command(), "the load client")
        self._client.await_checkpoint(self.trial.options.timeout_s)
        # The warm-up's last acknowledgements are not to wait for the first request.
        self.lab.wait([], 2 * self.lab.scenario.round_trip_s + 0.05)

    def _command(self) -> Command:
        lab, asked = self.lab, self._asked
        path, body = lab.publish("answer.txt", asked.size_bytes).path, None
        if asked.request_size_bytes:
            sent = lab.publish("request.txt", asked.request_size_bytes)
            path, body = POSTS + path, lab.root / Path(sent.path).name
        first = lab.publish("warm-up.txt", 0).path
        fetch = dataclasses.replace(
            lab.fetch("client", {}), body=body, first_visit=first, limit_s=self._patience_s
        )
        is_clash = lab.scenario.client.shuffles_hello and lab.scenario.front.needs_plain_hello
        if is_clash and not (fetch.group or lab.scenario.settings.chooses_own_groups):
            # The warm-up's handshake is not timed, and a hello of one packet gets through.
            fetch = dataclasses.replace(fetch, group=KEY_EXCHANGES["x25519"])
        flags: list[Word] = ["--count", asked.count, "--per-second", str(asked.per_second)]
        if asked.beside == "download":
            with (lab.root / "bulk.txt").open("wb") as bulk:
                bulk.truncate(asked.bulk_bytes(lab.scenario))
            flags += ["--beside-download", fetch.url("/bulk.txt")]
        elif asked.beside == "upload":
            flags += ["--beside-upload", fetch.url(f"{POSTS}/bulk.txt")]
        return Command(
            [
                lab.binary(_load_client(lab.scenario)),
                *load_flags(fetch, path, asked.connection),
                *flags,
            ]
        )

    def run(self, span: Span) -> None:
        span.clients = [self._client.process]
        span.open_now()
        self._client.go_on()
        self._client.await_checkpoint(self._asked.duration_s + self._patience_s + 5)

    def collect(self) -> None:
        report = self._client.process.report(REPORT)
        self._stopped: float = report["stopped"]
        self._beside = Exchange(**report["beside"])
        self._all = [Exchange(**each) for each in report["requests"]]
        self._answered = [each for each in self._all if each.is_answered]
        self.trial.attach("requests", [self._row(each) for each in self._all])
        error = next((f": {each.error}" for each in self._all if each.error), "")
        # Behind a download they may all starve, which is a result as long as that flows.
        self._shown = self._answered or [self._beside] * bool(self._beside.received and not error)
        if not self._shown:
            raise TrialFailed(f"no request was answered{error}")

    def _row(self, request: Exchange) -> dict[str, float | bool]:
        """For one without an answer, the latency is how long it was waited for."""
        ended = request.ended if request.is_answered else self._stopped
        return {
            "due_s": round(request.due - self._all[0].due, 4),
            "latency_ms": round(1000 * (ended - request.due), 2),
            "answered": request.is_answered,
        }

    def checks(self, span: Span) -> Checks:
        checks = {
            "status": self._verify_statuses,
            "protocol": self._verify_protocols,
            "length": self._verify_lengths,
            "connections": lambda: self._verify_connections(len(span.probe.connections)),
        }
        return checks | ({"beside": self._verify_beside} if self._asked.beside != "none" else {})

    def _verify_statuses(self) -> None:
        if other := next((each for each in self._shown if each.status != 200), None):
            raise TrialFailed(f"a request was answered with {other.status}, not 200")

    def _verify_protocols(self) -> None:
        scenario, protocol = self.lab.scenario, self._asked.protocol
        logged = self.lab.logged(scenario.front_name) if scenario.front.has_log else []
        used = {each.protocol for each in self._shown} | {each.protocol for each in logged}
        if others := used - {protocol}:
            raise TrialFailed(f"a request went over {others.pop()}, not {protocol}")

    def _verify_lengths(self) -> None:
        asked = self._asked
        for each in self._answered:
            if each.received != asked.size_bytes:
                raise TrialFailed(f"a response has {each.received} bytes, not {asked.size_bytes}")
            if each.echoed != asked.request_size_bytes:
                raise TrialFailed(
                    f"the server got {each.echoed} bytes, not {asked.request_size_bytes}"
                )

    def _verify_connections(self, opened: int) -> None:
        kind, answered = self._asked.connection, len(self._answered)
        has_errors = any(each.error for each in self._all)  # after which a client does reconnect
        if kind == "warm" and opened and self._asked.protocol != "h1" and not has_errors:
            raise TrialFailed("the warm connection was not kept, and the client opened another")
        if kind != "warm" and opened < answered:
            raise TrialFailed(f"{answered} requests took only {opened} connections")
        resumed = sum(each.is_resumed for each in self._answered)
        if kind == "resumed" and resumed < _LEAST_RESUMED * answered:
            raise TrialFailed(f"the server resumed only {resumed} of {answered} sessions")

    def _verify_beside(self) -> None:
        beside, name = self._beside, self._asked.beside
        if beside.ended and beside.ended < self._all[-1].due:
            why = beside.error or f"status {beside.status}"
            raise TrialFailed(f"the {name} beside the requests ended before them: {why}")

    def record(self, span: Span) -> None:
        asked, answered = self._asked, self._answered
        ranked = _ranked(self.trial.outcome.attachments["requests"])
        ranks = {f"p{each}": math.ceil(each * len(ranked) / 100) for each in _PERCENTILES}
        self.trial.record(
            **{f"{name}_ms": ranked[rank - 1] for name, rank in ranks.items()},
            answered=len(answered),
            requests=len(ranked),
            lower_bounds=" ".join(e for e in sorted(ranks) if ranks[e] > len(answered)) or None,
            connections=len(span.probe.connections),
            sender_cc=self.lab.scenario.sender_cc(asked.protocol),
        )
        if asked.beside == "none" and len(answered) == len(ranked):  # or other work is in it
            unit = "ms_per_request" if asked.connection == "warm" else "ms_per_handshake"
            self.trial.record(**span.cpu_costs(unit, len(answered) / 1000))
        if max(ranks.values()) > len(answered):
            self.trial.warn("bounds", _BOUNDS)
        if asked.connection == "resumed":
            self.trial.record(
                resumed_pct=100 * sum(each.is_resumed for each in answered) / len(answered),
                early_data_pct=100 * sum(each.is_early for each in answered) / len(answered),
            )
        if asked.beside == "download":
            lasted_s = (self._beside.ended or self._stopped) - self._beside.due
            self.trial.record(beside_mbit=self._beside.received * 8e-6 / lasted_s)


def _ranked(rows: Sequence[dict[str, float]]) -> list[float]:
    """An unanswered request is slower than any that was answered."""
    answered = sorted(each["latency_ms"] for each in rows if each["answered"])
    waited = (max([each["latency_ms"], *answered[-1:]]) for each in rows if not each["answered"])
    return answered + sorted(waited)


def check(cell: Cell, options: Options) -> None:
    asked, scenario = _Asked.of(cell), Scenario.of(cell)
    if asked.count > (most := _MOST_REQUESTS[asked.connection]):
        raise BadInput(
            f"--per-second times --duration is {asked.count:,} requests, and a trial takes at "
            f"most {most:,} with --connection {asked.connection}"
        )
    if asked.beside == "download" and asked.bulk_bytes(scenario) > units.MAX_SIZE_BYTES:
        raise BadInput("--beside download: at this --rate and --duration it would exceed 2GiB")
    if asked.beside != "none" and (asked.protocol == "h1" or asked.connection != "warm"):
        raise Unsupported("only a warm h2 or h3 connection can carry a transfer beside requests")
    planning.check_network(cell, options)
    planning.check_sender(cell)
    if scenario.takes_bodies:
        planning.check_receiver(cell)


def programs(cell: Cell) -> list[Program]:
    return [*planning.network_programs(cell), _load_client(Scenario.of(cell))]


def cost(cell: Cell) -> Cost:
    asked = _Asked.of(cell)
    moved = asked.count * (asked.size_bytes + asked.request_size_bytes)
    if asked.beside != "none":
        moved += asked.bulk_bytes(Scenario.of(cell))
    bulk = planning.download_cost({**cell, "size_bytes": moved})
    each_s = 0.0005 if asked.connection == "warm" else 0.004
    return dataclasses.replace(
        bulk, measured_s=asked.duration_s, measured_cpu_s=bulk.measured_cpu_s + each_s * asked.count
    )
