"""Gives each moment of a connection, or of a download, to one reason."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy

from analysis.explain import holdups, waits
from analysis.explain.columns import BUDGET
from analysis.explain.delivery import Delivery
from analysis.explain.holdups import Backhaul
from analysis.explain.reading.connection import Connection
from analysis.explain.reading.packets import Packets
from analysis.explain.spans import Spans, Timeline, numbers

_STUCK_S = 0.05  # of silence in a handshake; a delayed acknowledgement takes 40 ms
_STARVED_BYTES = 40_000  # a proxy that holds less has nothing to send but TLS's part-records


class Reason(IntEnum):
    """BUDGET's columns in their order, and then finer shades of them."""

    HANDSHAKE = 0
    LINK = 1
    WASTED = 2
    SLOW_START = 3
    CONGESTION = 4
    CREDIT = 5
    RECOVERY = 6
    PATH = 7
    SENDER = 8
    IDLE = 9  # no request is open
    OWN_LIMIT = 10
    RECEIVER = 11
    RETRY = 12  # these are the holdups of their names
    AMPLIFICATION = 13
    BACKHAUL = 14
    THINK = 15
    STREAMS = 16
    STREAM_CREDIT = 17
    EARLY_EXIT = 18


_SHADES = {
    **dict.fromkeys([Reason.RETRY, Reason.AMPLIFICATION, Reason.BACKHAUL], Reason.HANDSHAKE),
    **dict.fromkeys([Reason.OWN_LIMIT, Reason.STREAMS, Reason.STREAM_CREDIT], Reason.CREDIT),
    **dict.fromkeys([Reason.RECEIVER, Reason.THINK], Reason.SENDER),
    Reason.EARLY_EXIT: Reason.CONGESTION,
}
COLUMNS = [*BUDGET, "idle_s"]
COLUMN_OF = numpy.array([_SHADES.get(each, each) for each in Reason])
_WAITING = [
    Reason.SLOW_START,
    Reason.CONGESTION,
    Reason.EARLY_EXIT,
    Reason.OWN_LIMIT,
    Reason.SENDER,
]


@dataclass(frozen=True)
class Setting:
    """What the links and the audit know of a trial, beside its packets."""

    end_s: float
    access: Sequence[bool]  # for each link
    outages: Spans
    is_whole: bool = False  # the receiver had everything at the end
    is_cpu_bound: bool = False


class Budget:
    """One connection's. `timeline` runs over the whole trial."""

    def __init__(
        self,
        delivery: Delivery,
        setting: Setting,
        repeated_bytes: int = 0,
        backhaul: Backhaul | None = None,
    ) -> None:
        """The receiver had the first `repeated_bytes` already."""
        self.delivery, self._setting, connection = delivery, setting, delivery.connection
        ended_s = setting.end_s if setting.is_whole else None
        self.exchanges = [waits.Exchange.of(delivery, e, ended_s) for e in connection.responses]
        self.begun = min((each.begun for each in self.exchanges), default=math.inf)
        self.whole = max((each.whole for each in self.exchanges), default=math.inf)
        self.link_use = waits.link_use(
            connection.wire, setting.access, setting.end_s, client_sends=connection.client_sends
        )
        self.slowdowns = waits.slowdowns(delivery)
        self.idle_restarts = holdups.idle_restarts(delivery)
        spans = self._spans(repeated_bytes, backhaul)
        self.timeline = self._with_early_exit(self._paint(spans), spans["unsent"].merged())

    def _with_early_exit(self, timeline: Timeline, unsent: Spans) -> Timeline:
        is_slow_start, edges = timeline.labels == Reason.SLOW_START, timeline.edges
        waiting = Spans(edges[:-1][is_slow_start], edges[1:][is_slow_start])
        ended = holdups.early_exit(self.delivery, waiting, unsent)
        # A lost packet without data ends slow start too.
        wire = self.delivery.connection.wire
        lost = wire.sent[self.delivery.connection.is_forward(wire) & wire.is_dropped]
        was_lost = lost.min(initial=math.inf) < ended + 2 * self.delivery.round_trip_s
        reason = Reason.CONGESTION if was_lost else Reason.EARLY_EXIT
        timeline.labels[is_slow_start & (timeline.middles > ended)] = reason
        return timeline

    def _spans(self, repeated_bytes: int, backhaul: Backhaul | None) -> dict[str, Spans]:
        delivery, connection, exchanges = self.delivery, self.delivery.connection, self.exchanges
        signals = numpy.sort(numpy.concatenate(list(self.slowdowns.values())))
        unseen = [connection.opened] * connection.is_late  # its slow start was over by then
        trip_s = delivery.round_trip_s or _handshake_trip_s(connection.packets)
        wire = connection.wire
        everything = Packets.joined([wire, backhaul.packets]) if backhaul else wire
        timer, quiet = waits.silences(everything, trip_s)
        slack, empty = waits.sender_idle(delivery, signals)
        moves = waits.moves(delivery)
        heard, think_s = holdups.thinking(connection, exchanges, backhaul)
        begun = numbers([each.begun for each in exchanges])
        thought = begun if backhaul else numpy.minimum(heard + think_s, begun)
        unsent = {
            each.response.stream: (max(at, self.begun), each.all_sent)
            for each, at in zip(exchanges, thought, strict=True)
        }
        whole_credit: list[tuple[float, float]] = []
        stream_credit: list[tuple[float, float]] = []
        for limit in connection.limits:
            out = delivery.out_of(limit)
            if limit.stream is None:
                whole_credit += zip(out.starts, out.ends, strict=True)
            else:
                bounds = unsent[limit.stream]
                stream_credit += zip(out.starts.clip(*bounds), out.ends.clip(*bounds), strict=True)
        is_stuck = quiet.ends - quiet.starts > _STUCK_S
        first_drop = wire.gone[wire.is_dropped].min(initial=math.inf)
        return {
            "opening": Spans(connection.opened, self.begun if exchanges else _last(connection)),
            "asked": Spans.of((each.response.asked, each.whole) for each in exchanges),
            "answering": Spans.of((each.begun, each.whole) for each in exchanges),
            "unsent": Spans.of(unsent.values()),
            "last flight": Spans.of((each.last_left, each.whole) for each in exchanges),
            "slowed": waits.after_slowdown(numpy.append(unseen, signals), moves.ends),
            "thinking": Spans(heard, heard + think_s),
            "relayed": Spans.of((e.response.heard, e.begun) for e in exchanges if backhaul),
            "retry": holdups.retry(connection),
            "amplification": holdups.amplification(connection),
            "no stream": holdups.stream_limit(connection, exchanges),
            "own limit": waits.at_own_limit(delivery, signals),
            "slack": slack,
            "empty": empty,
            "no credit": Spans.of(whole_credit),
            "no stream credit": Spans.of(stream_credit),
            "unanswered": waits.receiver_idle(delivery),
            "lost": Spans(
                delivery.gone[delivery.is_dropped], delivery.repaired[delivery.is_dropped]
            ),
            "timer": timer,
            "quiet": quiet,
            "stuck": Spans(quiet.starts[is_stuck], quiet.ends[is_stuck]),
            "after a drop": Spans(first_drop, math.inf),
            "validation": Spans.of(connection.validations),
            "busy": self.link_use.busy,
            "wasted": waits.sending(self._wasted(repeated_bytes)),
            "move": moves,
            "outage": self._setting.outages,
        }

    def _wasted(self, repeated_bytes: int) -> Packets:
        delivery, is_wasted = self.delivery, self.delivery.is_wasted.copy()
        if repeated_bytes and self.exchanges:
            moments, totals = delivery.use_of(self.exchanges[0].response.chunks)
            until = moments[totals <= repeated_bytes].max(initial=-math.inf)
            is_wasted |= (self.begun <= delivery.sent) & (delivery.sent <= until)
        return delivery.connection.packets[delivery.connection.data[is_wasted]]

    def _paint(self, spans: dict[str, Spans]) -> Timeline:
        cuts = (edges for each in spans.values() for edges in (each.starts, each.ends))
        timeline = Timeline.across(self._setting.end_s, cuts, Reason.IDLE)
        middles = timeline.middles
        counts = {name: each.count(middles) for name, each in spans.items()}
        during = {name: count > 0 for name, count in counts.items()}
        unsent, answering, opening = during["unsent"], during["answering"], during["opening"]
        underway = unsent | answering
        is_heard = middles >= min((e.response.heard for e in self.exchanges), default=math.inf)
        no_credit = unsent & (
            during["no credit"] | (counts["no stream credit"] >= counts["unsent"])
        )
        # Where several hold, the last in this list decides.
        layers = [
            (Reason.HANDSHAKE, during["asked"]),
            (Reason.LINK, answering),  # all is sent, and on its way
            (Reason.SLOW_START, unsent),
            (Reason.CONGESTION, unsent & during["slowed"]),
            (Reason.OWN_LIMIT, unsent & during["own limit"] & ~during["no stream"]),
            (Reason.SENDER, unsent & during["slack"]),
            (Reason.SENDER, unsent & ~during["slowed"] & self._setting.is_cpu_bound),
            (Reason.CREDIT, no_credit),
            (Reason.STREAM_CREDIT, no_credit & ~during["no credit"]),
            (Reason.RECOVERY, answering & ~unsent & during["lost"]),
            (Reason.LINK, ~unsent & during["last flight"]),
            (Reason.BACKHAUL, ~unsent & during["relayed"]),
            (Reason.THINK, ~unsent & during["thinking"]),
            (Reason.RECOVERY, during["asked"] & during["timer"] & ~no_credit),
            (Reason.RECOVERY, underway & (during["timer"] | during["quiet"]) & during["lost"]),
            (Reason.SENDER, unsent & during["empty"] & ~no_credit),
            (Reason.STREAMS, during["no stream"] & ~unsent),
            (Reason.RECEIVER, underway & during["unanswered"]),
            (Reason.PATH, underway & during["validation"]),
            (Reason.LINK, underway & during["busy"]),
            (Reason.WASTED, underway & during["wasted"]),
            (Reason.HANDSHAKE, opening),
            (Reason.RETRY, opening & during["retry"]),
            (Reason.AMPLIFICATION, opening & during["amplification"]),
            (Reason.RECOVERY, opening & during["timer"]),
            (Reason.SENDER, opening & during["stuck"]),
            (Reason.BACKHAUL, opening & during["relayed"]),
            (Reason.THINK, opening & during["thinking"]),
            (Reason.RECOVERY, opening & during["stuck"] & during["after a drop"] & ~is_heard),
            (Reason.PATH, underway & during["move"]),
            (Reason.PATH, (opening | during["asked"]) & during["outage"]),
        ]
        for reason, holds in layers:
            timeline.labels[holds] = reason
        return timeline.runs()


def _last(connection: Connection) -> float:
    """For a connection without requests: the end of its handshake, if it got a real answer."""
    arrived = connection.packets.arrived
    is_answer = connection.packets.is_down & (arrived < math.inf)
    if connection.transport == "quic":
        is_answer &= connection.numbers >= 0
        for row, parts in connection.handshake():
            is_answer[row] = is_answer[row] and any(each.kind != "initial" for each in parts)
    return float(arrived[is_answer][:2][-1]) if is_answer.any() else math.inf


def _handshake_trip_s(packets: Packets) -> float:
    ways = (packets.is_down, ~packets.is_down)
    trip_s = float(sum((packets.arrived - packets.sent)[e].min(initial=math.inf) for e in ways))
    return trip_s if trip_s < math.inf else 0.0


def of_download(
    budgets: Sequence[Budget], end_s: float, *, has_restarts: bool, upstream: Budget | None
) -> Timeline:
    """From its first packet to its last byte, over one connection or several."""
    pieces = [*budgets, *([upstream] if upstream else [])]
    main = budgets[-1] if has_restarts else max(budgets, key=lambda each: each.whole)
    proxy_receives = main.delivery.connection.client_sends
    starved = _starved(main, upstream) if upstream and not proxy_receives else Spans()
    ends = [_last_use(*pair) for pair in itertools.pairwise(budgets)]
    cuts = [*(each.timeline.edges for each in pieces), starved.starts, starved.ends, numbers(ends)]
    timeline = Timeline.across(end_s, cuts, Reason.HANDSHAKE)
    middles = timeline.middles
    labels = main.timeline.at(middles)
    if has_restarts:
        for earlier, later, end in reversed(list(zip(budgets, budgets[1:], ends, strict=False))):
            labels[middles < later.begun] = Reason.PATH
            labels = numpy.where(middles < end, earlier.timeline.at(middles), labels)
    else:
        for other in budgets:
            labels[other.timeline.at(middles) == Reason.LINK] = Reason.LINK
    if upstream:
        if proxy_receives:  # if it can't pass it on, it withholds credit or has the last of it
            is_waiting = (COLUMN_OF[labels] == Reason.CREDIT) | (middles > main.whole)
        else:  # with nothing to send, it waits for whatever holds the origin back
            is_waiting = numpy.isin(labels, _WAITING) & (starved.count(middles) > 0)
        beyond = upstream.timeline.at(middles)
        labels = numpy.where(is_waiting & (beyond != Reason.IDLE), beyond, labels)
    # Before the first connection a tunnel is set up, and after the last byte the receiver works.
    is_idle = labels == Reason.IDLE
    labels[is_idle] = numpy.where(middles[is_idle] < main.begun, Reason.HANDSHAKE, Reason.RECEIVER)
    return Timeline(timeline.edges, labels).runs()


def _last_use(earlier: Budget, later: Budget) -> float:
    arrivals, opened = earlier.delivery.arrived, later.delivery.connection.opened
    return float(arrivals[arrivals < opened].max(initial=earlier.delivery.connection.opened))


def _starved(front: Budget, upstream: Budget) -> Spans:
    """When a proxy had passed on all that it had got."""
    got, passed = upstream.delivery, front.delivery
    if not len(got.sent) or not len(passed.sent):
        return Spans()
    # The two frame their bytes differently.
    scale = got.new_bytes.sum() / passed.new_bytes.sum() if front.whole < math.inf else 1.0
    had = got.edges[got.cell_readable.searchsorted(passed.sent, "right")]
    is_starved = had - scale * passed.new_bytes.cumsum() < _STARVED_BYTES
    next_sent = numpy.append(passed.sent[1:], math.inf)
    return Spans(passed.sent[is_starved], next_sent[is_starved]).merged()
