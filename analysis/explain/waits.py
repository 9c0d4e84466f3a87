"""The reasons for which a connection may stand still, each as the time in which it held."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy

from analysis.explain.delivery import Delivery
from analysis.explain.reading.connection import Response
from analysis.explain.reading.packets import Packets
from analysis.explain.spans import Indexes, Mask, Numbers, Spans, numbers
from quiclab.record import Fate

_QUEUED_S = 0.002  # a frame that waits longer shows that its link is a bottleneck just then
_REACTION_S = 0.002  # that a program may take to answer an acknowledgement
LATE_ACK_S = 0.06  # QUIC's receivers promise 25 ms
_NEEDLESS_PROBES = 2  # after a late acknowledgement, for which Linux's TCP doesn't slow down
_CUBIC_LINGERS_S = 2.5  # within one packet, by RFC 9438's curve
_INITIAL_WINDOW_BYTES = 12_000
_LEAST_BUFFER_BYTES = 6000  # that any sender has
PATH_FATES = (Fate.LINK_DOWN, Fate.NAT)


@dataclass(frozen=True)
class Exchange:
    """A response's moments. Those that never came are infinite."""

    response: Response
    begun: float  # its first body byte left
    all_sent: float
    last_left: float  # the packet with which it became whole
    whole: float

    @classmethod
    def of(cls, delivery: Delivery, response: Response, ended_s: float | None) -> "Exchange":
        """`ended_s` is when the receiver is known to have had all of it."""
        moments = _moments(delivery, response, ended_s)
        return cls(response, *(min(float(each), response.cancelled) for each in moments))


def _moments(delivery: Delivery, response: Response, ended_s: float | None) -> list[float]:
    """An exchange's, had nobody cancelled it."""
    if not response.chunks:
        return [response.heard if response.is_finished else math.inf] * 4
    cells = delivery.cells_of(response.chunks[0][0], response.chunks[-1][1])
    sent, readable = delivery.cell_sent[cells], delivery.cell_readable[cells]
    begun = sent.min(initial=math.inf)
    if response.is_finished is None and ended_s is not None:  # what follows is TLS's farewell
        sent, readable = sent[readable <= ended_s], readable[readable <= ended_s]
    if response.is_finished is False or not len(sent):
        return [begun, math.inf, math.inf, math.inf]
    whole = readable.max()
    last_left = max(delivery.last_sent_of(whole), begun)
    all_sent = sent[numpy.isfinite(sent)].max(initial=begun)
    return [begun, all_sent, last_left if whole < math.inf else whole, whole]


@dataclass(frozen=True)
class LinkUse:
    busy: Spans  # as the sender's clock has it
    sending_s: dict[tuple[int, bool], float]  # by link, and whether towards the client


def link_use(wire: Packets, access: Sequence[bool], end_s: float, *, client_sends: bool) -> LinkUse:
    """The slowest link on the body's way always counts, and any other while frames wait for it."""
    # A link that has lost its far end still empties its queue, to no one's gain.
    is_useful, forward = ~numpy.isin(wire.fate, PATH_FATES), not client_sends  # as `is_down`
    tables = {}
    for link, is_down in itertools.product(range(len(access)), (False, True)):
        own = is_useful & (wire.is_down == is_down) & (wire.entered[:, link] < end_s)
        if (own := own & numpy.isfinite(wire.done[:, link])).any():
            passages = (each[own, link] for each in (wire.entered, wire.served, wire.done))
            tables[link, is_down] = wire.sent[own], *passages
    sending_s = {key: Spans(*table[2:]).total(0, end_s) for key, table in tables.items()}
    ahead = {link: each_s for (link, is_down), each_s in sending_s.items() if is_down == forward}
    access_s = sum(each_s for link, each_s in ahead.items() if access[link])
    slowest = max(ahead, key=lambda link: access_s if access[link] else ahead[link], default=0)
    starts, ends = [numbers([])], [numbers([])]
    for (link, is_down), (left, entered, served, sent) in tables.items():
        is_slowest = is_down == forward and (link == slowest or (access[link] and access[slowest]))
        counts = served - entered > _QUEUED_S
        counts |= is_slowest or sending_s[link, is_down] > 0.8 * end_s
        lead_s = (entered - left).min() if is_down == forward else 0
        starts.append(entered[counts] - lead_s)
        ends.append(sent[counts] - lead_s)
    return LinkUse(Spans(numpy.concatenate(starts), numpy.concatenate(ends)).merged(), sending_s)


def sending(packets: Packets) -> Spans:
    """The time that each took on its slowest link, as the sender's clock has it."""
    packets = packets[packets.done.shape[1] > numpy.isnan(packets.done).sum(axis=1)]
    if not len(packets):
        return Spans()
    slowest = numpy.arange(len(packets)), numpy.nanargmax(packets.done - packets.served, axis=1)
    lead_s = packets.entered[slowest] - numpy.nanmin(packets.entered, axis=1)
    return Spans(packets.served[slowest] - lead_s, packets.done[slowest] - lead_s)


def silences(wire: Packets, round_trip_s: float) -> tuple[Spans, Spans]:
    """When nothing was on its way in either direction: soon after a drop, and otherwise."""
    starts, ends = Spans(wire.sent, numpy.maximum(wire.gone, wire.sent + 1e-9)).gaps()
    drops = numpy.sort(wire.gone[wire.is_dropped])
    latest = numpy.append(-math.inf, drops)[drops.searchsorted(starts + 1e-6, "right")]
    follows_drop = starts - latest <= 2 * round_trip_s + _REACTION_S
    after_drops = Spans(starts[follows_drop], ends[follows_drop])
    return after_drops, Spans(starts[~follows_drop], ends[~follows_drop])


def moves(delivery: Delivery) -> Spans:
    """From the last data over one path, until data leaves that will arrive over the next."""
    connection, sent = delivery.connection, delivery.sent
    arriving = numpy.flatnonzero(delivery.arrived < math.inf)
    changes = numpy.flatnonzero(numpy.diff(connection.paths[connection.data[arriving]]))
    paths: list[Indexes] = numpy.split(arriving, changes + 1) if len(arriving) else []
    is_cut_off, gaps = numpy.isin(delivery.fates, PATH_FATES), []
    for old, new in itertools.zip_longest(paths, paths[1:]):
        resumed = math.inf if new is None else sent[new[0]]
        in_vain = connection.data[is_cut_off & (sent[old[-1]] < sent) & (sent < resumed)]
        if new is not None or len(in_vain):
            ended = delivery.arrived[old].max()
            gaps.append((sending(connection.packets[in_vain]).starts.min(initial=ended), resumed))
    return Spans.of(gaps)


def slowdowns(delivery: Delivery) -> dict[str, Numbers]:
    """When the sender learnt of what makes it slow down, by what had really happened."""
    connection, packets = delivery.connection, delivery.connection.packets
    is_resent = numpy.isfinite(delivery.resent_at)
    # Linux's TCP learns to tolerate reordering, so only its resending shows what it took for lost.
    known = delivery.resent_at if connection.transport == "tcp" else delivery.given_up
    is_lost = delivery.is_dropped & ~numpy.isin(delivery.fates, PATH_FATES)
    is_marked = packets.is_marked[connection.data]
    found = {
        "loss": delivery.given_up[is_lost],
        "reordering": known[is_resent & delivery.is_reordered],
        "timer": known[is_resent & ~delivery.is_dropped & ~delivery.is_reordered],
        "mark": delivery.acknowledged[is_marked],
    }
    if connection.transport == "tcp" and len(found["timer"]) <= _NEEDLESS_PROBES:
        found["timer"] = found["timer"][:0]
    if has_cut_window(delivery):
        first = connection.handshake_resends[0]
        was_lost = (packets.is_down & packets.is_dropped & (packets.sent < first)).any()
        kind = "loss" if was_lost else "timer"
        found[kind] = numpy.append(found[kind], first)
    if (wire := connection.wire) is not packets:  # its tunnel slows down for its own losses
        is_lost = connection.is_forward(wire) & wire.is_dropped & ~numpy.isin(wire.fate, PATH_FATES)
        found["loss"] = numpy.append(found["loss"], wire.gone[is_lost])
    return {kind: numpy.sort(each[numpy.isfinite(each)]) for kind, each in found.items()}


def has_cut_window(delivery: Delivery) -> bool:
    """Whether it lacked an initial window. Only some servers cut that for a resent handshake."""
    if not delivery.connection.handshake_resends:
        return False
    is_early = delivery.sizes.cumsum() <= 2 * _INITIAL_WINDOW_BYTES
    return (
        not is_early.all()
        and delivery.in_flight[is_early].max(initial=0) < 0.85 * _INITIAL_WINDOW_BYTES
    )


def after_slowdown(signals: Numbers, fresh_starts: Numbers) -> Spans:
    """A new path begins with a new slow start."""
    bounds = numpy.concatenate([[-math.inf], fresh_starts, [math.inf]])
    return Spans(numpy.append(signals, math.inf)[signals.searchsorted(bounds[:-1])], bounds[1:])


def at_own_limit(delivery: Delivery, signals: Numbers) -> Spans:
    """No packet tells of a sender's buffer. It shows as a ceiling on what is unacknowledged.

    A congestion window would double in each round trip, or at least gain a packet in two.
    """
    trip_s, buffered = delivery.round_trip_s, delivery.buffered
    if not trip_s or len(buffered) < 20 or buffered.max() < _LEAST_BUFFER_BYTES:
        return Spans()
    packet_bytes = delivery.sizes.max()
    # The kernel counts its buffer in memory, and has it refilled in pieces, so TCP's is rough.
    is_rough = delivery.connection.transport == "tcp" and not len(signals)
    ceiling = buffered.max() if len(signals) else _lasting_peak(delivery)
    if is_rough and len(delivery.connection.responses) == 1:  # its first fill can be far larger
        ceiling = _usual_peak(delivery, numpy.arange(len(buffered)) >= len(buffered) // 2)
    margin = max(1.1 * packet_bytes, 0.3 * ceiling if is_rough else 0)
    touches = delivery.sent[buffered >= ceiling - margin]
    rounds = len(numpy.unique((touches - touches[0]) // trip_s))
    spanned = (touches[-1] - touches[0]) / trip_s + 1
    has_slowed = signals.min(initial=math.inf) < touches[-1]
    if rounds < (7 if has_slowed else 3) or rounds < 0.4 * spanned:
        return Spans()
    if signals.min(initial=math.inf) < touches[0] and _may_be_cubic(touches, signals, trip_s):
        return Spans()
    if is_rough and not _is_level(delivery, touches[0]):
        return Spans()
    until = numpy.append(signals, math.inf)[signals.searchsorted(touches)]
    return Spans(touches, numpy.maximum(until, touches + 2 * trip_s)).merged()


def _may_be_cubic(touches: Numbers, signals: Numbers, trip_s: float) -> bool:
    """Its window lingers near its last peak, but not for long, and not through a further loss."""
    later = signals[signals > touches[0]]
    soon_after = touches.searchsorted(later + 3 * trip_s) > touches.searchsorted(later + 2 * trip_s)
    stretches = numpy.split(touches, touches.searchsorted(later))
    longest_s = max(each[-1] - each[0] for each in stretches if len(each))
    return not soon_after.any() and longest_s < _CUBIC_LINGERS_S


def _lasting_peak(delivery: Delivery) -> float:
    """The highest, unless only one early round trip had it: a capture may misdate a few packets."""
    peaks = _peaks(delivery, delivery.sent >= delivery.sent[0])
    is_early = len(peaks) >= 10 and peaks.argmax() < len(peaks) / 2
    return float(numpy.sort(peaks)[-2] if is_early else peaks.max())


def _peaks(delivery: Delivery, chosen: Mask) -> Numbers:
    """Of what is unacknowledged, in each of these packets' round trips."""
    sent, buffered = delivery.sent[chosen], delivery.buffered[chosen]
    _, firsts = numpy.unique((sent - sent[0]) // delivery.round_trip_s, return_index=True)
    return numpy.asarray(numpy.maximum.reduceat(buffered, firsts))


def _usual_peak(delivery: Delivery, chosen: Mask) -> float:
    """Now and then the kernel overfills its buffer for one round trip."""
    return float(numpy.quantile(_peaks(delivery, chosen), 0.8, method="higher"))


def _is_level(delivery: Delivery, since: float) -> bool:
    """Whether the second half of the time from then on peaks no higher than the first."""
    is_late = delivery.sent > (since + delivery.sent[-1]) / 2
    early_peak = delivery.buffered[(delivery.sent >= since) & ~is_late].max()
    return bool(_usual_peak(delivery, is_late) <= early_peak + delivery.sizes.max())


def sender_idle(delivery: Delivery, signals: Numbers) -> tuple[Spans, Spans]:
    """When acknowledgements made room and the sender sent nothing: some room, and all there is."""
    sent, trip_s = delivery.sent, delivery.least_round_trip_s
    next_sent = numpy.append(sent[1:], math.inf)
    acks = numpy.append(numpy.sort(delivery.acknowledged), math.inf)
    first_ack = acks[acks[:-1].searchsorted(sent, "right")]
    has_slowed = signals.min(initial=math.inf) < next_sent
    # A pacer spreads a window over a round trip, and after losses that may be a packet or two.
    patience_s = numpy.maximum(_REACTION_S, numpy.where(has_slowed, trip_s, trip_s / 10))
    with numpy.errstate(invalid="ignore"):
        is_slack = (next_sent - delivery.drained_to(0.25) > patience_s) & ~has_slowed
        is_empty = next_sent - numpy.maximum.accumulate(delivery.landed) > patience_s
    slack = Spans(first_ack[is_slack], next_sent[is_slack])
    return slack, Spans(first_ack[is_empty], next_sent[is_empty])


def receiver_idle(delivery: Delivery) -> Spans:
    """When data had arrived and the receiver's QUIC did not answer. TCP's is the kernel's job."""
    if delivery.connection.transport == "tcp":
        return Spans()
    packets = delivery.connection.packets
    answers = numpy.sort(packets.sent[~delivery.connection.is_forward(packets)])
    arrivals = delivery.arrived[numpy.isfinite(delivery.arrived)]
    answered = numpy.append(answers, math.inf)[answers.searchsorted(arrivals)]
    is_late = answered - arrivals > LATE_ACK_S
    return Spans(arrivals[is_late], answered[is_late]).merged()
