"""Many clients on one server with a CPU quota: the highest rate that holds a latency bound."""

import dataclasses
import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy

from hosts.load.adapter import CROWD, STEP_REPORT, crowd_flags
from quiclab import units
from quiclab.errors import BadInput, TrialFailed, Unsupported
from quiclab.experiment import Factor, Metric
from quiclab.process import Command
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import factors, planning
from testbed.gate import Gated
from testbed.instruments.cpu import Meter
from testbed.instruments.threads import private_bytes
from testbed.lab import Lab
from testbed.measure import Checks, Span, Workload, measure
from testbed.scenario import Scenario
from testbed.settings import Settings

_FIRST_BYTES_PER_S, _FIRST_PER_S, _MOST_PER_S = 1e6, 200, 100_000
_MOST_STEPS, _PATIENCE_S = 16, 5
_RESOLUTION, _LEAST_RISE, _MOST_RISE = 1.06, 2.0, 4.0  # as factors between two rates
_BUSY_PCT = 80

FACTORS = [
    factors.PROTOCOL,
    Factor(
        "clients",
        "clients",
        units.whole(1, 4000),
        "100",
        "each with its own connection",
        wording="{} clients",
    ),
    Factor(
        "latency",
        "latency_bound_ms",
        units.limited(units.delay_ms, 1, 2000, "a bound is between 1ms and 2s"),
        "100",
        "ms within which 99 % of the requests have to be answered",
        wording="a bound of {} ms",
    ),
    Factor(
        "size",
        "size_bytes",
        units.limited(units.size_bytes, 0, 10**7, "it is at most 10MB"),
        "1KB",
        "of each response's body",
    ),
    Factor(
        "duration",
        "duration_s",
        units.limited(units.limit_s, 0.5, 60, "it is 0.5s to 1m"),
        "3s",
        "for how long each rate is tried",
    ),
    *factors.NETWORK,
    *factors.SERVING,
]

METRICS = [
    Metric.gain("requests_per_s", "Highest rate that holds the bound (requests/s)"),
    Metric.gain("goodput_mbit", "Goodput at that rate (Mbit/s)"),
    Metric.cost("p50_ms", "Median latency at that rate (ms)"),
    Metric.cost("p99_ms", "Latency at the 99th percentile (ms)"),
    Metric.cost("max_ms", "Longest latency (ms)"),
    Metric.cost("server_cpu_ms_per_request", "Server's CPU time for a request (ms)"),
    Metric.cost("connection_bytes", "Server's memory for a connection (bytes)"),
    Metric.amount("server_use_pct", "Use of its quota at the rate that was too high (%)"),
    Metric.amount("client_use_pct", "The clients' use of a core at that rate (%)"),
    Metric.amount("link_use_pct", "Use of the link at that rate (%)"),
]


@dataclass(frozen=True)
class _Asked(Settings):
    protocol: str = "h3"
    clients: int = 1
    latency_bound_ms: float = 0
    size_bytes: int = 0
    duration_s: float = 0
    server_cpu_pct: float = 0


class _Request(NamedTuple):
    late_s: float  # by which the client started it
    latency_s: float
    status: int  # 0: it got no answer
    size_bytes: int
    error: str


@dataclass(frozen=True)
class Step:
    per_second: float
    holds: bool
    p50_ms: float
    p99_ms: float
    max_ms: float
    server_cpu_ms_per_request: float
    server_use_pct: float
    client_use_pct: float
    link_use_pct: float
    dropped: int  # by the link's queues
    late_ms: float  # the clients' starts, at the 99th percentile
    error: str


def next_rate(steps: list[Step]) -> float | None:
    """Up by what the server had to spare until one breaks the bound, and then by halves."""
    held = max((each.per_second for each in steps if each.holds), default=0)
    broken = min((each.per_second for each in steps if not each.holds), default=math.inf)
    if not held:
        return broken / _MOST_RISE if broken >= _MOST_RISE else None
    if broken == math.inf:
        spare = 100 / max(steps[-1].server_use_pct, 1)
        rate = held * min(max(spare, _LEAST_RISE), _MOST_RISE)
        return rate if rate <= _MOST_PER_S else None
    return math.sqrt(held * broken) if broken > _RESOLUTION * held else None


def find_capacity(trial: Trial) -> None:
    with Lab(trial) as lab:
        if not trial.options.capture:  # no column comes from its packets
            trial.packets = None
        measure(_Crowding(lab))


class _Crowding(Workload):
    is_warm = True

    def prepare(self) -> None:
        lab, asked = self.lab, _Asked.of(self.trial.cell)
        self._asked, self._steps, self._answers = asked, list[Step](), set[tuple[int, int]]()
        path = lab.publish("answer.txt", asked.size_bytes).path
        flags = crowd_flags(lab.fetch("client", {}), path, asked.clients, _PATIENCE_S)
        self._crowd = Gated(lab, "client", Command([lab.binary(CROWD), *flags]), "the clients")
        alone_bytes = self._settled_bytes()
        self._crowd.go_on("\n")
        self._connection_bytes = max(self._settled_bytes() - alone_bytes, 0) / asked.clients

    def _settled_bytes(self) -> int:
        self._crowd.await_checkpoint(self.trial.options.timeout_s)
        self.lab.wait([], 2 * self.lab.scenario.round_trip_s + 0.1)  # for the last acknowledgements
        return private_bytes(self.lab.servers[self.lab.scenario.front_name].members())

    def run(self, span: Span) -> None:
        span.clients = [self._crowd.process]
        span.open_now()
        rate: float | None = min(_FIRST_PER_S, _FIRST_BYTES_PER_S / max(self._asked.size_bytes, 1))
        while rate and len(self._steps) < _MOST_STEPS:
            self._steps.append(self._try(rate))
            rate = next_rate(self._steps)

    def _try(self, per_second: float) -> Step:
        lab, asked, link = self.lab, self._asked, self.lab.network.access_links[0]
        meters = lab.server_meter, Meter(lab.network.client, [self._crowd.process])
        before_s, before, began = [e.used_s() for e in meters], link.counters(), time.monotonic()
        count = max(round(per_second * asked.duration_s), 1)
        self._crowd.go_on(f"{count} {per_second}\n")
        lab.wait([], asked.duration_s)  # the uses are of this time, and not of the stragglers'
        lasted_s, after = time.monotonic() - began, link.counters()
        server_s, client_s = (e.used_s() - was for e, was in zip(meters, before_s, strict=True))
        self._crowd.await_checkpoint(2 * _PATIENCE_S)

        requests = [_Request(*each) for each in self._crowd.process.report(STEP_REPORT)]
        self._answers |= {(each.status, each.size_bytes) for each in requests if each.status}
        latencies_ms = [1000 * (e.latency_s if e.status else _PATIENCE_S) for e in requests]
        p50, p99, most = numpy.quantile(
            latencies_ms, [0.5, 0.99, 1], method="inverted_cdf"
        ).tolist()
        carried = (
            (after[way].sent_bytes - before[way].sent_bytes) / (125_000 * shape.peak_mbit)
            for way, shape in (("up", lab.scenario.up), ("down", lab.scenario.down))
        )
        return Step(
            per_second=per_second,
            holds=p99 <= asked.latency_bound_ms,
            p50_ms=p50,
            p99_ms=p99,
            max_ms=most,
            server_cpu_ms_per_request=1000 * server_s / count,
            server_use_pct=100 * server_s / lasted_s / (asked.server_cpu_pct / 100),
            client_use_pct=100 * client_s / lasted_s,
            link_use_pct=100 * max(carried) / lasted_s,
            dropped=sum(after[way].dropped - before[way].dropped for way in after),
            late_ms=1000 * float(numpy.quantile([each.late_s for each in requests], 0.99)),
            error=next((each.error for each in requests if each.error), ""),
        )

    def keep(self, span: Span) -> None:
        self.trial.attach("steps", list(map(dataclasses.asdict, self._steps)))

    def checks(self, span: Span) -> Checks:
        return {
            "status": self._verify_statuses,
            "protocol": self._verify_protocol,
            "length": self._verify_lengths,
            "limit": self._verify_limit,
        }

    def _verify_statuses(self) -> None:
        if others := {status for status, _ in self._answers} - {200}:
            raise TrialFailed(f"a request was answered with {min(others)}, not 200")

    def _verify_protocol(self) -> None:
        """The clients speak only one, so this is about what the server took it for."""
        scenario, protocol = self.lab.scenario, self._asked.protocol
        logged = self.lab.logged(scenario.front_name) if scenario.front.has_log else []
        if others := {each.protocol for each in logged} - {protocol}:
            raise TrialFailed(f"a request went over {others.pop()}, not {protocol}")

    def _verify_lengths(self) -> None:
        if others := {size for _, size in self._answers} - {self._asked.size_bytes}:
            raise TrialFailed(f"a response has {min(others)} bytes, not {self._asked.size_bytes}")

    def _verify_limit(self) -> None:
        broken = [each for each in self._steps if not each.holds]
        if not broken:
            raise TrialFailed("no rate that was tried broke the bound; lower --server-cpu")
        step = self._too_high = min(broken, key=lambda each: each.per_second)
        at = f"at {step.per_second:.0f} requests a second"
        if step.link_use_pct > _BUSY_PCT or step.dropped:
            raise TrialFailed(f"{at} the link was the limit; raise --rate or lower --server-cpu")
        if step.client_use_pct > _BUSY_PCT or step.late_ms > self._asked.latency_bound_ms / 4:
            raise TrialFailed(f"{at} our clients were the limit; lower --server-cpu")
        if step.server_use_pct < _BUSY_PCT:
            raise TrialFailed(
                f"{at} the bound broke while the server used only {step.server_use_pct:.0f} % of "
                f"its quota: {step.error or f'the 99th percentile was {step.p99_ms:.0f} ms'}"
            )
        if len(broken) == len(self._steps):
            raise TrialFailed(f"even {at} the bound broke")

    def record(self, span: Span) -> None:
        best = max((e for e in self._steps if e.holds), key=lambda each: each.per_second)
        self.trial.record(
            requests_per_s=best.per_second,
            goodput_mbit=best.per_second * self._asked.size_bytes * 8e-6,
            p50_ms=best.p50_ms,
            p99_ms=best.p99_ms,
            max_ms=best.max_ms,
            server_cpu_ms_per_request=best.server_cpu_ms_per_request,
            connection_bytes=round(self._connection_bytes),
            server_use_pct=self._too_high.server_use_pct,
            client_use_pct=self._too_high.client_use_pct,
            link_use_pct=self._too_high.link_use_pct,
        )


def check(cell: Cell, options: Options) -> None:
    asked, scenario = _Asked.of(cell), Scenario.of(cell)
    if asked.latency_bound_ms <= 1000 * scenario.round_trip_s:
        raise BadInput(f"--latency {asked.latency_bound_ms:g}: no answer can beat the round trip")
    if scenario.settings.topology != "baseline":
        raise Unsupported("capacity needs the server on the clients' own link")
    planning.check_network(cell, options)
    planning.check_sender(cell)


def programs(cell: Cell) -> list[Program]:
    return [*planning.network_programs(cell), CROWD]


def lasts_s(cell: Cell) -> float:
    return _MOST_STEPS * (_Asked.of(cell).duration_s + _PATIENCE_S)


def cost(cell: Cell) -> Cost:
    measured_s = 9 * _Asked.of(cell).duration_s
    return Cost(measured_s, measured_cpu_s=0.6 * measured_s, setup_cpu_s=1, memory_bytes=500e6)
