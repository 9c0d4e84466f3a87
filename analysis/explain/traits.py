"""How a sender behaves, from its packets alone. docs/implementations.md defines each trait."""

import itertools
from typing import Any

import numpy

from analysis.explain.delivery import Delivery
from analysis.explain.reading.quic.conversation import STREAM_SPAN
from analysis.explain.reading.segments import ETHERNET_BYTES
from analysis.explain.spans import Indexes

_LEAST_ROUND_TRIP_S = 0.01  # below it, flights can't be told apart
_LONG_PAUSE_S = 1.0
_BURST = 10  # losses, which some senders take more seriously than a lone one
_LEAST_WINDOW_PACKETS = 12  # below it, one packet is too large a share of the window


def traits(delivery: Delivery) -> dict[str, Any]:
    """Those that this connection shows."""
    connection = delivery.connection
    packets, data = connection.packets, connection.data
    arrived = numpy.sort(packets.size[data[~delivery.is_dropped]] - ETHERNET_BYTES)
    found: dict[str, Any] = {
        "key_exchange": connection.key_exchange,
        "offered_credit_bytes": connection.offered_credit,
        "uses_ecn": bool(packets.is_ecn_capable[data].any()) if len(data) else None,
        "turn_bytes": _turn_bytes(delivery),
        "probe_timeout_ms": _probe_timeout_ms(delivery),
        "restart_window_bytes": _restart_windows(delivery) or None,
        "credit_update_bytes": _credit_update_bytes(delivery),
    }
    if (began := _body_began(delivery)) is not None:
        found |= _first_flights(delivery, began)
        slow_downs = _slow_downs(delivery, began)
        found["slow_downs"] = [e for lost, e in slow_downs if lost == 1][:50] or None
        found["burst_slow_downs"] = [e for lost, e in slow_downs if lost >= _BURST][:50] or None
    if len(arrived) and delivery.new_bytes.sum() > 10_000:
        found["packet_bytes"], found["usual_packet_bytes"] = (
            int(arrived[-1]),
            _weighted_median(arrived),
        )
        found["most_in_flight_bytes"] = int(delivery.in_flight.max())
    return {name: value for name, value in found.items() if value is not None}


def _body_began(delivery: Delivery) -> float | None:
    starts = [
        delivery.cell_sent[delivery.cells_of(*each.chunks[0])].min(initial=numpy.inf)
        for each in delivery.connection.responses
        if each.chunks
    ]
    is_readable = starts and delivery.least_round_trip_s >= _LEAST_ROUND_TRIP_S
    return float(min(starts)) if is_readable else None


def _first_flights(delivery: Delivery, began: float) -> dict[str, Any]:
    """Only while nothing is lost, and while the first response has more to come."""
    connection, trip_s = delivery.connection, delivery.least_round_trip_s
    first = min((each for each in connection.responses if each.chunks), key=lambda e: e.heard)
    last_s = delivery.cell_sent[delivery.cells_of(*first.chunks[-1])].max(initial=0)
    sent = connection.packets.sent
    lost_s = sent[connection.packets.is_dropped].min(initial=numpy.inf)
    is_own = connection.is_forward(connection.packets) & (connection.counted_bytes > 0)
    is_own &= (first.heard - trip_s / 4 <= sent) & (sent < began + trip_s)
    if not is_own.any() or min(last_s, lost_s) < began + trip_s:
        return {}
    # What follows the flight's last data, such as a probe of the MTU, did not hold that back.
    start = sent[is_own].min()
    until = delivery.sent[delivery.sent < start + 0.95 * trip_s].max(initial=start)
    sizes = connection.counted_bytes[is_own & (sent <= until)].tolist()
    # TCP's window counts segments, however small. QUIC's counts bytes.
    full = numpy.median([size for size in sizes if size > 0.8 * max(sizes)])
    packets = len(sizes) if connection.transport == "tcp" else round(sum(sizes) / full, 1)
    found = {"initial_window": float(packets), "initial_window_bytes": round(packets * full)}

    third = delivery.sent[abs(delivery.sent - start - 2.48 * trip_s) < trip_s / 2]
    if len(third) >= 10 and min(last_s, lost_s) > began + 3 * trip_s:
        in_a_tenth = third.searchsorted(third + trip_s / 10) - numpy.arange(len(third))
        found["burst_pct"] = round(100 * int(in_a_tenth.max()) / len(third), 1)
    return found


def _slow_downs(delivery: Delivery, began: float) -> list[tuple[int, float]]:
    """For each lone bout of losses: their number, and the flight after it over the flight before.

    The first ends slow start, in which the window grows while the loss is on its way.
    """
    lost = numpy.flatnonzero(delivery.is_dropped & numpy.isfinite(delivery.given_up))
    sent, flights, found = delivery.sent, delivery.in_flight, []
    fresh_until = sent[delivery.new_bytes > 0].max(initial=began)
    trip_s = delivery.round_trip_s
    bouts = numpy.split(lost, 1 + numpy.flatnonzero(numpy.diff(sent[lost]) >= 2 * trip_s))
    for earlier, bout in itertools.pairwise(bouts):
        at, first_s = delivery.given_up[bout[0]], sent[bout[0]]
        is_lone = first_s - sent[earlier[-1]] >= 3 * trip_s and sent[bout[-1]] - first_s < trip_s
        if not is_lone or at + 3 * trip_s > fresh_until:
            continue
        before = flights[sent.searchsorted(at - trip_s / 2) : sent.searchsorted(at)]
        after = flights[sent.searchsorted(at + trip_s) : sent.searchsorted(at + 1.5 * trip_s)]
        full = delivery.sizes[bout[0]]
        if len(after) and len(before) and before.max() >= _LEAST_WINDOW_PACKETS * full:
            found.append((len(bout), round(float(after.max() / before.max()), 3)))
    return found


def _probe_timeout_ms(delivery: Delivery) -> float | None:
    """Its first silence after a dropped packet that no acknowledgement ended."""
    connection, packets, trip_s = (
        delivery.connection,
        delivery.connection.packets,
        delivery.least_round_trip_s,
    )
    is_forward = connection.is_forward(packets)
    own = packets[is_forward & (connection.counted_bytes > 0)]
    own = own[own.sent.argsort(kind="stable")]
    heard, gaps_s = numpy.sort(packets.arrived[~is_forward]), numpy.diff(own.sent)
    is_unasked = heard.searchsorted(own.sent[1:] - trip_s / 8) == heard.searchsorted(
        own.sent[1:], "right"
    )
    timed_s = gaps_s[is_unasked & own.is_dropped[:-1] & (gaps_s > trip_s)]
    return round(1000 * float(timed_s[0]), 1) if len(timed_s) and trip_s else None


def _restart_windows(delivery: Delivery) -> list[int]:
    """What it had in flight in the first round trip after each long pause."""
    sent, trip_s = delivery.sent, delivery.least_round_trip_s
    idle_s = sent[1:] - numpy.maximum.accumulate(delivery.landed)[:-1]
    starts = 1 + numpy.flatnonzero((idle_s > _LONG_PAUSE_S) & (delivery.new_bytes[1:] > 0))
    ends = sent.searchsorted(sent[starts] + 0.9 * trip_s, "right")
    return [int(delivery.in_flight[a:b].max()) for a, b in zip(starts[:20], ends, strict=False)]


def _credit_update_bytes(delivery: Delivery) -> int | None:
    """By how much a QUIC receiver typically raises the limit that it raises in the least steps."""
    limits = delivery.connection.limits if delivery.connection.transport == "quic" else []
    steps = (numpy.diff(numpy.unique(each.total_bytes)) for each in limits[-2:])
    return min((int(numpy.median(each)) for each in steps if len(each)), default=None)


def _turn_bytes(delivery: Delivery) -> int | None:
    """How much of one response it typically sends before it turns to another."""
    connection = delivery.connection
    if len(connection.responses) < 2 or connection.protocol == "h1":
        return None
    if connection.transport == "tcp":
        chunks = sorted((*chunk, e.stream) for e in connection.responses for chunk in e.chunks)
        starts, ends, streams = numpy.array(chunks, numpy.int64).reshape(-1, 3).T
    else:
        pieces = connection.pieces
        is_new = (delivery.new_bytes[pieces.packet] > 0) & (pieces.start // STREAM_SPAN % 4 == 0)
        _, starts, ends = pieces.at(is_new)
        streams = starts // STREAM_SPAN
    if not len(streams):
        return None
    turns = numpy.add.reduceat(ends - starts, numpy.flatnonzero(numpy.diff(streams, prepend=-1)))
    return _weighted_median(numpy.sort(turns))


def _weighted_median(sizes: Indexes) -> int:
    """Of sorted sizes, by their bytes, so that those with nothing but headers don't count."""
    reached = sizes.cumsum()
    return int(sizes[reached.searchsorted(reached[-1] / 2)])
