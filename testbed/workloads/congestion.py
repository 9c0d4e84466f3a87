"""One sender on a link that tests its congestion control, perhaps beside a rival."""

import dataclasses
import itertools
import statistics
from collections.abc import Iterator

import numpy

from hosts.declared import Adapters, server_of
from quiclab import units
from quiclab.errors import BadInput, TrialFailed
from quiclab.evidence import Evidence, Phase
from quiclab.experiment import Factor, Metric
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import factors, planning
from testbed.lab import Lab
from testbed.measure import Span, measure
from testbed.network import flows, links
from testbed.scenario import Scenario
from testbed.series import delivered_by
from testbed.workloads import fairness, requests
from topologies.link import Direction

# A little jitter keeps a run from hanging on one phase between a queue and its acknowledgements.
_USUAL = {
    "rate": "4",
    "delay": "30",
    "loss": "0",
    "jitter": "0.3",
    "queue": "1bdp",
    "duration": "6",
}
SCENARIOS = {
    "start-up": {"rate": "20", "delay": "40", "duration": "2"},
    "shallow": {"queue": "0.25bdp"},
    "deep": {"queue": "8bdp"},
    "step-up": {
        "rate": "0.8",
        "queue": "2bdp",
        "schedule-down": "4s:rate=8:queue=2bdp",
        "duration": "8",
    },
    "step-down": {"rate": "8", "schedule-down": "2.5s:rate=0.8", "duration": "8"},
    "policer": {"rate": "20", "policer-down": "3:60KB"},
    "aggregation": {
        "rate": "8",
        "delay": "10",
        "aggregate": "8ms",
        "queue": "2bdp",
        "duration": "3",
    },
    "reordering": {"jitter": "4", "jitter-reorders": "yes"},
    "outage": {"schedule": "2s:outage=1s"},
    "early-loss": {"rate": "6", "delay": "15", "schedule-down": "0.2s:loss=30+2s:loss=0"},
    "loss-bouts": {
        "rate": "10",
        "delay": "5",
        "queue": "2bdp",
        "aggregate": "10ms",
        "schedule-down": "+".join(
            f"{0.1 + 1.5 * bout:g}s:loss=30+{1.1 + 1.5 * bout:g}s:loss=0" for bout in range(6)
        ),
        "duration": "9.1",
    },
    "idle": {"rate": "10", "every": "4s", "size": "400KB", "duration": "12"},
    "on-off": {"every": "0.5s", "size": "150KB"},
    "late-flow": {"rival": "same:@3s", "duration": "10"},
    "unequal-rtt": {"rival": "same:45ms", "duration": "8"},
    "rival-cubic": {"rival": "h2:cubic", "duration": "8"},
    "rival-bbr": {"rival": "h2:bbr", "duration": "8"},
}
_SAME = "same"  # in a rival: as the flow under test
_START_TRIPS = 25  # that count as start-up, where nothing else divides a trial
_LEAST_PHASE_S = 0.1
_SERVING = ("server", "stack", "study", "cc", "server-config", "nginx-config", "server-directives")


def _rival(text: str) -> str:
    words = [each.strip().lower() for each in text.split(":")]
    if "+" in text or "video" in words:
        raise ValueError("a rival is one download, as in h2:bbr or same:@3s")
    flows.parse(":".join("h2" if each == _SAME else each for each in words))
    return ":".join(words)


def _has_pauses(cell: Cell) -> bool:
    return bool(cell["every_s"])


FACTORS = [
    Factor.among(
        "scenario",
        SCENARIOS,
        "all",
        "sets the link and what is sent, unless you give those too",
        everything=SCENARIOS,
        implies={name: _USUAL | own for name, own in SCENARIOS.items()},
        wording="the scenario “{}”",
    ),
    factors.PROTOCOL,
    *(each for each in factors.SERVING if each.name in _SERVING),
    Factor(
        "duration",
        "duration_s",
        units.limited(units.limit_s, 1, 3600, "a trial lasts 1s to 1h"),
        "6",
        "seconds",
    ),
    Factor(
        "rival", "rival", _rival, None, "a second flow, as in fairness; `same` is like the first"
    ),
    Factor(
        "every",
        "every_s",
        units.limit_s,
        None,
        "ask for --size so often, and not for one long file",
    ),
    dataclasses.replace(factors.SIZE, default="400KB", applies=_has_pauses, needs="--every"),
    *links.FACTORS,
]
METRICS = [
    Metric.gain("goodput_mbit", "Goodput of the flow under test (Mbit/s)"),
    Metric("sender_cc", "Sender's congestion control"),
]


def implied(cell: Cell) -> Cell:
    """The columns of the workload that it builds on. Declared programs are not known yet."""
    if "every_s" not in cell:
        return {}
    if cell["every_s"]:
        return {"client": "curl-ngtcp2", "connection": "warm", "per_second": 1 / cell["every_s"]}
    own = ":".join(filter(None, [cell["protocol"], cell["cc"], cell["server"]]))
    rival = (
        [":".join(own if e == _SAME else e for e in cell["rival"].split(":"))]
        if cell["rival"]
        else []
    )
    return {"flows": "+".join([own, *rival])}


def run(trial: Trial) -> None:
    """Records METRICS, and leaves the phases for the reader of its packets."""
    has_pauses = _has_pauses(trial.cell)
    with Lab(trial, serve_origin=has_pauses) as lab:
        trial.attest(Evidence(phases=tuple(_phases(lab.scenario, trial.cell["duration_s"]))))
        measure(_Pausing(lab) if has_pauses else _Steady(lab))


class _Steady(fairness.Sharing):
    def record(self, span: Span) -> None:
        end_s = self.trial.cell["duration_s"]
        if not (size_bytes := delivered_by(self.progress(1, span.started_at), end_s)):
            raise TrialFailed("nothing was delivered")
        self.trial.record(
            goodput_mbit=size_bytes * 8e-6 / end_s, sender_cc=self.lab.scenario.flows[0].cc
        )


class _Pausing(requests.Requesting):
    def record(self, span: Span) -> None:
        cell, rows = self.trial.cell, self.trial.outcome.attachments["requests"]
        if not all(each["answered"] for each in rows):
            raise TrialFailed("a request was never answered")
        self.trial.record(
            goodput_mbit=cell["size_bytes"]
            * 8e-3
            / statistics.fmean(e["latency_ms"] for e in rows),
            sender_cc=self.lab.scenario.sender_cc(cell["protocol"]),
        )


def _phases(scenario: Scenario, end_s: float) -> Iterator[Phase]:
    """A change of the link or a rival's start begins a new one. An outage is none."""
    names: dict[float, str | None] = {0.0: "at first"}
    for at_s, setting, value in scenario.down.schedule:
        if setting == "outage":
            names |= {at_s: None, at_s + value: "after the outage"}
        elif setting != "queue" or at_s not in names:
            unit = {"rate": " Mbit/s", "delay": " ms", "loss": " %"}.get(setting, "")
            names[at_s] = f"with {setting} {f'{value:g}' if unit else value}{unit}"
    names |= {each.start_s: "beside the second flow" for each in scenario.flows if each.start_s}
    start_up_s = _START_TRIPS * scenario.round_trip_s
    if len(names) == 1 and 0 < 2 * start_up_s < end_s and scenario.flows:
        names[start_up_s] = "later"
    for start_s, until_s in itertools.pairwise([*sorted(e for e in names if e < end_s), end_s]):
        if (name := names[start_s]) and until_s - start_s > _LEAST_PHASE_S:
            count = sum(each.start_s <= start_s for each in scenario.flows)
            yield Phase(
                name, start_s, until_s, _capacity_bytes(scenario.down, start_s, until_s), count
            )


def _capacity_bytes(way: Direction, start_s: float, end_s: float) -> float:
    first, last = way.capacity.bytes_by(numpy.array([start_s, end_s]) + way.trace_offset_s)
    if not way.policer:
        return float(last - first)
    policed = way.policer.rate_mbit * 125_000 * (end_s - start_s)
    return float(min(last - first, policed + way.policer.bucket_bytes * (not start_s)))


def check(cell: Cell, options: Options) -> None:
    if _has_pauses(cell) and cell["rival"]:
        raise BadInput("--rival needs a steady download, so it doesn't go with --every")
    if _has_pauses(cell):
        requests.check(cell, options)
        return
    if cell["protocol"] not in server_of(cell).protocols:
        planning.check_network({**cell, "flows": None}, options)
    try:
        flows.flows_in(cell["flows"], Adapters.of(cell).servers)
    except ValueError as error:
        raise BadInput(f"--cc or --rival: {error}") from None
    fairness.check(cell, options)


def programs(cell: Cell) -> list[Program]:
    return (requests.programs if _has_pauses(cell) else fairness.programs)(cell)


def cost(cell: Cell) -> Cost:
    return (requests.cost if _has_pauses(cell) else fairness.cost)(cell)
