"""How a sender used the link in each phase of a trial, from its packets. See docs/congestion.md."""

from collections.abc import Sequence
from typing import Any

import numpy

from analysis.explain.reading.packets import Packets
from analysis.explain.reading.traffic import Traffic
from analysis.explain.spans import Numbers, numbers
from quiclab.evidence import Phase
from quiclab.experiment import Metric
from quiclab.trial import Trial

MOST_PHASES = 3  # that have columns; the attachment `phases` has all
OF_A_PHASE = [
    Metric.gain("link_use_pct", "Use of the link's capacity (%)"),
    Metric.cost("queue_delay_ms", "Median queueing delay (ms)"),
    Metric.cost("queue_p95_ms", "Queueing delay at the 95th percentile (ms)"),
    Metric.cost("dropped_pct", "Packets that were dropped (%)"),
    Metric.amount("share_pct", "The flow's share of the traffic (%)", 100),
]
CONVERGING = Metric.cost("converge_s", "Time to converge (s)")
METRICS = [
    *OF_A_PHASE,
    Metric.gain("least_use_pct", "Use of the link in the worst calm phase after the first (%)"),
    *(
        Metric(
            f"phase{number}_{e.column}",
            f"{e.label}, phase {number}",
            better=e.better,
            bounds=e.bounds,
        )
        for number in range(1, MOST_PHASES + 1)
        for e in (*OF_A_PHASE, CONVERGING)
    ),
]
_NEAR, _MOST_DROPPED = 0.2, 0.05  # to its fair share, and of its packets, for it to have converged
_WINDOW_TRIPS, _LEAST_WINDOW_S = 4, 0.4
_POINTS, _LEAST_STEP_S = 150, 0.1


class _Link:
    """The packets that entered the access link towards the client."""

    def __init__(self, traffic: Traffic, link: int) -> None:
        def ahead(parts: Sequence[Packets]) -> Packets:
            packets = Packets.joined(parts)
            return packets[packets.is_down & numpy.isfinite(packets.entered[:, link])]

        first = min(each.clients[0][:-2] for each in traffic.clients)
        self.own = ahead([e.packets for e in traffic.clients if e.clients[0][:-2] == first])
        self.all, self._link = ahead([each.packets for each in traffic.clients]), link

    def carried(self, packets: Packets, moments: Numbers) -> Numbers:
        """The bytes by each moment."""
        done = numpy.nan_to_num(packets.done[:, self._link], nan=numpy.inf)
        order = done.argsort()
        return numbers(
            numpy.append(0, packets.size[order].cumsum())[done[order].searchsorted(moments)]
        )

    def figures(self, phases: Sequence[Phase]) -> dict[str, float | None]:
        edges, entered = (
            numbers([(e.start_s, e.end_s) for e in phases]).T,
            self.own.entered[:, self._link],
        )
        own, total = (
            (self.carried(e, edges[1]) - self.carried(e, edges[0])).sum()
            for e in (self.own, self.all)
        )
        is_inside = edges[0].searchsorted(entered, "right") > edges[1].searchsorted(
            entered, "right"
        )
        waits_ms = 1000 * (self.own.served[:, self._link] - entered)[is_inside]
        waits_ms = waits_ms[numpy.isfinite(waits_ms)]
        usual, high = (
            numpy.quantile(waits_ms, [0.5, 0.95]).tolist() if len(waits_ms) else (None, None)
        )
        return {
            "link_use_pct": float(
                100 * total / max(sum(each.capacity_bytes for each in phases), 1)
            ),
            "queue_delay_ms": usual,
            "queue_p95_ms": high,
            "dropped_pct": float(100 * self.own.is_dropped[is_inside].mean())
            if is_inside.any()
            else None,
            "share_pct": float(100 * own / total) if total and phases[-1].flows > 1 else None,
        }

    def converge_s(self, phase: Phase, trip_s: float) -> float | None:
        """None if it never did, or had nothing to send for part of the time."""
        window_s, length_s = (
            max(_WINDOW_TRIPS * trip_s, _LEAST_WINDOW_S),
            phase.end_s - phase.start_s,
        )
        if not phase.flows:
            return None
        starts = numpy.arange(phase.start_s, phase.end_s - window_s, window_s / 20)
        fair_bytes = phase.capacity_bytes / phase.flows * window_s / length_s
        share = (self.carried(self.own, starts + window_s) - self.carried(self.own, starts)) / max(
            fair_bytes, 1
        )

        def counts(moments: Numbers) -> Numbers:
            moments = numpy.sort(moments)
            return numbers(moments.searchsorted(starts + window_s) - moments.searchsorted(starts))

        is_calm = counts(self.own.sent[self.own.is_dropped]) <= _MOST_DROPPED * counts(
            self.own.sent
        )
        is_near = (share >= 1 - _NEAR) & ((share <= 1 + _NEAR) | (phase.flows == 1))
        return next((float(each - phase.start_s) for each in starts[is_calm & is_near]), None)


def record_phases(trial: Trial, traffic: Traffic, access_link: int) -> None:
    evidence, link = trial.outcome.evidence, _Link(traffic, access_link)
    trip_s = float((link.own.gone - link.own.sent)[~link.own.is_dropped].min(initial=1)) * 2
    rows: list[dict[str, Any]] = []
    for number, phase in enumerate(evidence.phases, 1):
        found = link.figures([phase]) | {CONVERGING.column: link.converge_s(phase, trip_s)}
        rows.append(
            {"phase": number, "name": phase.name, "start_s": phase.start_s, "end_s": phase.end_s}
            | found
        )
        if number <= MOST_PHASES:
            trial.record(**{f"phase{number}_{name}": value for name, value in found.items()})
    trial.attach("phases", rows)
    trial.record(**link.figures(evidence.phases))
    calm = (e for e in rows[1:] if (e["dropped_pct"] or 0) <= 100 * _MOST_DROPPED)
    trial.record(least_use_pct=min((each["link_use_pct"] for each in calm), default=None))

    end_s = evidence.phases[-1].end_s
    edges = numpy.linspace(
        0, end_s, 1 + min(_POINTS, round(end_s / max(_LEAST_STEP_S, 2 * trip_s)) or 1)
    )
    own, total = (
        numpy.diff(link.carried(e, edges)) / edges[1] / 125_000 for e in (link.own, link.all)
    )
    trial.add_series("rate of the flow", zip(edges[1:], own, strict=True))
    if any(each.flows > 1 for each in evidence.phases):
        trial.add_series("rate of its rival", zip(edges[1:], total - own, strict=True))
