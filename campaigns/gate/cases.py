"""The gate's scenarios, and what is checked in each. docs/gate.md lists them."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from analysis.phases import MOST_PHASES
from campaigns import survey
from campaigns.catalogue import find
from campaigns.gate.checks import Check
from hosts.declared import Adapters
from quiclab.experiment import AUTO, Experiment
from quiclab.plan import PlannedCell, Request, make_plan
from quiclab.trial import Options
from testbed.workloads.congestion import SCENARIOS


def _trait(words: str, name: str, unit: str, scale: float = 1, margins: float = 1) -> Check:
    return Check(words, name, unit, margins=margins, scale=scale, is_trait=True)


_FIRST_RUNS = 2  # which show where to look first
_TIME = Check("time", "time_s", "s", "lower")
_GOODPUT = Check("goodput", "goodput_mbit", "Mbit/s", "higher")
_WORKS = Check("the transfer", "time_s", better="lower", is_yes_or_no=True)
_SURVIVES = Check(
    "keeping the connection", "migrated", better="lower", must_have=True, is_yes_or_no=True
)
_SLOW_DOWN = _trait("slow-down after a loss", "slow_downs", "%", 100)
_AFTER_A_BURST = _trait("slow-down after a burst of losses", "burst_slow_downs", "%", 100)
_FIRST_FLIGHTS = [
    _trait("initial window", "initial_window_bytes", "KB", 1e-3),
    _trait("share of a flight that is sent at once", "burst_pct", "%", margins=5),
    _trait("largest packet", "packet_bytes", "B", margins=0.4),
]
_RESENDING = Check("delay before lost data arrives", "resend_delay_ms", "ms", "lower", 3)
_PROBING = _trait("probe time-out", "probe_timeout_ms", "ms", margins=4)
_RESTART = _trait("window after idling", "restart_window_bytes", "KB", 1e-3, 4)
_CREDIT = _trait("credit update", "credit_update_bytes", "KB", 1e-3, 4)
_HELD = Check("waiting on flow control", "flow_control_s", "s", "lower", 2, floor=0.2)
_OF_A_PHASE = [
    Check("use of the link", "link_use_pct", "%", "higher", floor=5),
    Check("median queueing delay", "queue_delay_ms", "ms", "lower", 3, floor=30),
    Check("queueing delay at the 95th percentile", "queue_p95_ms", "ms", "lower", 3, floor=30),
    Check("packets dropped", "dropped_pct", "%", "lower", 4, floor=2),
    Check("share of the link", "share_pct", "%", None, 3),
    Check("convergence", "converge_s", "s", "lower", 4, floor=1, must_have=True),
]
_RECOVERY = Check(
    "use of the link at its worst once losses have ended",
    "least_use_pct",
    "%",
    "higher",
    2,
    floor=5,
)
_IN_SCENARIOS = {"start-up": _FIRST_FLIGHTS, "idle": [_RESTART], "loss-bouts": [_RECOVERY]}

_PATH = {"rate": "20", "delay": "20", "loss": "0", "jitter": "0.3"}
_LOSSY = _PATH | {"size": "4MB", "delay": "10"}
_BLACKOUT = _PATH | {"size": "300KB", "rate": "5", "queue": "1bdp", "schedule": "0.35s:outage=1.5s"}
# The queue is too long to overflow, so that only these short outages cost packets.
_BURSTS = _PATH | {"size": "3MB", "rate": "8", "delay": "15", "queue": "1s"}
_BURSTS["schedule-down"] = "+".join(f"{at_s}s:outage=0.025s" for at_s in (0.2, 0.7, 1.3, 1.9, 2.5))
_SHORTER = {
    "reload": {"size": "1MB", "rate": "5"},
    **{each: {"size": "600KB", "move-after": "200KB"} for each in ("move", "rebind", "workers")},
}


@dataclass(frozen=True)
class Case:
    name: str
    base: PlannedCell
    new: PlannedCell
    checks: Sequence[Check]
    is_optional: bool = False  # a feature that a program may lack


@dataclass(frozen=True)
class Builds:
    kind: str  # server or client
    base: str
    new: str
    adapters: Adapters
    options: Options

    def cells(self, request: Request) -> Iterator[tuple[PlannedCell, PlannedCell]]:
        """Each of the base, with its twin of the new build."""
        own = (
            dataclasses.replace(request, values={**request.values, self.kind: e}, runs=AUTO)
            for e in (self.base, self.new)
        )
        plans = (make_plan([each], self.options) for each in own)
        base, new = (
            [e for e in plan if e.factors[self.kind] in (self.base, self.new)] for plan in plans
        )
        for each in *base, *new:
            each.runs = _FIRST_RUNS
        return zip(base, new, strict=False)


def built_in(builds: Builds, settings: Mapping[str, str]) -> Iterator[Case]:
    def case(
        name: str,
        experiment: str | Experiment,
        flags: Mapping[str, str],
        *checks: Check,
        is_optional: bool = False,
    ) -> Case:
        if isinstance(experiment, str):
            experiment = find(experiment, declared=builds.adapters.declarations)
        own = {e.name for e in experiment.factors}
        values = {"protocol": "h3", **{k: v for k, v in settings.items() if k in own}, **flags}
        return Case(
            name, *next(builds.cells(Request(experiment, values=values))), checks, is_optional
        )

    is_server = builds.kind == "server"
    sender = {"client": "gtlsclient"} if is_server else {}
    for name in SCENARIOS if is_server else ():
        checks = [_GOODPUT, *_of_phases(), *_IN_SCENARIOS.get(name, ())]
        yield case(name, "congestion", {"scenario": name}, *checks)
    for size in "1KB", "100KB":
        yield case(f"short-{size.lower()}", "single_stream", _PATH | {"size": size}, _TIME)
    of_sender, of_receiver = [_SLOW_DOWN, _RESENDING], [_CREDIT, _HELD]
    down, up = (of_sender, of_receiver) if is_server else (of_receiver, of_sender)
    yield case("lossy", "single_stream", _LOSSY | {"loss-down": "0.4"}, _TIME, *down)
    if is_server:
        yield case("bursts", "single_stream", _BURSTS, _TIME, _AFTER_A_BURST, _RESENDING)
    yield case("blackout", "single_stream", _BLACKOUT, _TIME, *[_PROBING] * is_server)
    long = _PATH | {"size": "3MB", "rate": "50", "delay": "60"}
    yield case("long-path", "single_stream", long, _TIME, _HELD)
    yield case(
        "upload",
        "upload",
        long | sender | {"delay": "30"},
        _TIME,
        *of_receiver,
        *_FIRST_FLIGHTS * (not is_server),
        is_optional=True,
    )
    lossy = _LOSSY | sender | {"size": "1500KB" if is_server else "4MB", "loss-up": "0.4"}
    yield case("upload-lossy", "upload", lossy, _TIME, *up, is_optional=True)
    if not is_server:
        yield case("upload-blackout", "upload", _BLACKOUT, _TIME, _PROBING, is_optional=True)
    for name, checks in _surveyed(is_server=is_server).items():
        experiment, flags = survey.cell_of(name, builds.adapters)
        flags = {"jitter": "0.3", **sender, **flags, **_SHORTER.get(name, {})}
        yield case(name.replace(" ", "-"), experiment, flags, *checks, is_optional=True)


def _surveyed(*, is_server: bool) -> dict[str, list[Check]]:
    """The survey's cells whose traits no other scenario shows."""
    turns = _trait("bytes of a stream in one turn", "turn_bytes", "KB", 1e-3, 10)
    offer = _trait("first credit for a request", "offered_credit_bytes", "KB", 1e-3)
    if not is_server:
        return {"streams": [_TIME], "move": [_SURVIVES, _TIME], "rebind": [_SURVIVES, _TIME]}
    return {
        "streams": [_TIME, turns, offer],
        "urgent": [Check("time of the urgent stream", "foreground_s", "s", "lower", 2)],
        "long chain": [_TIME],
        "resumed": [_WORKS, _TIME],
        "move": [_SURVIVES, _TIME],
        "rebind": [_SURVIVES, _TIME],
        "workers": [_SURVIVES],
        "reload": [_WORKS],
    }


def _of_phases() -> Iterator[Check]:
    for number in range(1, MOST_PHASES + 1):
        for each in _OF_A_PHASE:
            yield dataclasses.replace(
                each, words=f"{each.words} in phase {number}", name=f"phase{number}_{each.name}"
            )


def of_sweeps(builds: Builds, requests: Sequence[Request]) -> Iterator[Case]:
    """Each cell of a user's [[sweep]] tables is a scenario."""
    for number, (base, new) in enumerate((e for each in requests for e in builds.cells(each)), 1):
        first, *others = base.experiment.metrics
        metrics = [first, *(each for each in others if each.column in base.experiment.compared)]
        checks = [Check(each.label, each.column, better=each.better) for each in metrics]
        yield Case(f"own-{number}", base, new, checks)
