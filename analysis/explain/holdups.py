"""Waits that have a name of their own within their column. docs/causes.md lists them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy

from analysis.explain.delivery import Delivery
from analysis.explain.reading.connection import Connection
from analysis.explain.reading.packets import Packets
from analysis.explain.reading.quic.frames import Crypto, Part
from analysis.explain.spans import Numbers, Spans, numbers
from analysis.explain.waits import Exchange

_AMPLIFICATION, _LEAST_DATAGRAM_BYTES = 3, 1200  # RFC 9000, sections 8.1 and 14.1
_LEAST_THINK_S = 0.01  # a shorter time is that of any server
_AT_ONCE_S = 0.005
_BULK_BYTES = 1050  # more than tickets and settings take
_STALLED_ROUNDS, _LEAST_GROWTH = 4, 2  # slow start would give 8 times as much, or 3 at the least
_LEAST_IDLE_S = 0.2  # Linux's shortest resend timer
_MOST_ROUNDS, _LEAST_ROUND_S = 100_000, 0.001
_FIRST_PACKETS = 50  # that hold any handshake


class Backhaul(NamedTuple):
    """What a proxy and its origin exchanged."""

    packets: Packets
    is_tcp: bool


def retry(connection: Connection) -> Spans:
    rows = [row for row, parts in connection.handshake() if parts[0].kind == "retry"]
    arrived = connection.packets[numpy.array(rows, int)].arrived.min(initial=math.inf)
    return Spans(connection.opened, arrived) if arrived < math.inf else Spans()


class _Datagram(NamedTuple):
    is_down: bool
    sent: float
    arrived: float
    size: int
    handshake: list[Part]


def _first_datagrams(connection: Connection) -> list[_Datagram]:
    rows = numpy.arange(min(len(connection.packets), _FIRST_PACKETS))
    first = connection.packets[rows]
    columns = first.is_down, first.sent, first.arrived, connection.payload_bytes[rows]
    parts = (
        [e for e in connection.parts.get(row, ()) if e.kind == "handshake"] for row in rows.tolist()
    )
    return sorted(map(_Datagram, *(each.tolist() for each in columns), parts), key=lambda e: e.sent)


def _handshake_reach(datagram: _Datagram) -> int:
    frames = (frame for part in datagram.handshake for frame in part.frames)
    return max((e.offset + len(e.data) for e in frames if isinstance(e, Crypto)), default=0)


def amplification(connection: Connection) -> Spans:
    """The server stopped in mid-handshake, with three times as much sent as it had received."""
    reached, sent_bytes, stopped, spans = 0, 0, math.inf, []
    first = _first_datagrams(connection) if connection.parts else []
    for own in (each for each in first if each.is_down):
        if _handshake_reach(own) > reached:
            reached = _handshake_reach(own)
            spans += [(stopped, own.sent)] if own.sent - stopped > _AT_ONCE_S else []
            stopped = math.inf
        sent_bytes += own.size
        heard = [each for each in first if not each.is_down and each.arrived <= own.sent]
        room_bytes = _AMPLIFICATION * sum(each.size for each in heard) - sent_bytes
        if not any(each.handshake for each in heard) and room_bytes < _LEAST_DATAGRAM_BYTES:
            stopped = min(stopped, own.sent)
    return Spans.of(spans)


def thinking(
    connection: Connection, exchanges: Sequence[Exchange], backhaul: Backhaul | None
) -> tuple[Numbers, float]:
    """When the origin could begin on each request, and how long it took at the least.

    A request that took longer may have waited its turn.
    """
    heard = numbers([each.response.heard for each in exchanges])
    answered = numbers([each.begun if each.response.chunks else math.inf for each in exchanges])
    # A server can't read a request before the client's last handshake message, except in 0-RTT.
    finishes = (
        e.arrived for e in _first_datagrams(connection) if not e.is_down and _handshake_reach(e)
    )
    ready = min(finishes, default=connection.early_data_ended)
    heard = numpy.where(ready < answered, numpy.maximum(heard, ready), heard)
    if backhaul:
        heard, answered = _at_origin(heard, answered, backhaul)
    is_known = numpy.isfinite(answered) & numpy.isfinite(heard)
    least_s = (answered[is_known] - heard[is_known]).min(initial=math.inf)
    has_thought = _LEAST_THINK_S <= least_s < math.inf and not connection.client_sends
    return heard, float(least_s) if has_thought else 0.0


def _at_origin(heard: Numbers, answered: Numbers, backhaul: Backhaul) -> tuple[Numbers, Numbers]:
    """From those moments at a proxy, whose own connection has no keys in the record."""
    packets = backhaul.packets
    way_s = (packets.gone - packets.sent)[:_FIRST_PACKETS].min()
    heard = numpy.maximum(heard + way_s, packets.sent[0] + (5 if backhaul.is_tcp else 3) * way_s)
    # A proxy passes nothing on before it has a whole TLS record, which can take round trips.
    bulk = numpy.sort(packets.sent[packets.is_down & (packets.size > _BULK_BYTES)])
    begun = numpy.append(bulk, math.inf)[bulk.searchsorted(heard)]
    return heard, numpy.minimum(answered - way_s, begun)


def stream_limit(connection: Connection, exchanges: Sequence[Exchange]) -> Spans:
    """When the client could open no stream, and did so as soon as it could."""
    asked = numpy.sort(numbers([each.asked for each in connection.responses]))
    allowed = numpy.full(len(asked) + 1, -math.inf)  # from when on each could be opened
    if most := connection.most_streams:
        freed = numpy.sort(numbers([each.whole for each in exchanges]))
        allowed[most:] = freed[: max(len(allowed) - most, 0)]
    elif connection.stream_limits:
        moments, limits = numbers(sorted(connection.stream_limits)).T
        rows = numpy.maximum.accumulate(limits).searchsorted(numpy.arange(len(allowed)), "right")
        allowed = numpy.append(moments, -math.inf)[rows]
    # A client may keep one stream in reserve.
    has_waited = numpy.minimum(abs(asked - allowed[:-1]), abs(asked - allowed[1:]))[1:] < _AT_ONCE_S
    return Spans(asked[:-1][has_waited], asked[1:][has_waited])


def early_exit(delivery: Delivery, waiting: Spans, unsent: Spans) -> float:
    """When the flight stopped doubling, with data `unsent` and `waiting` on its window, if ever."""
    trip_s, sent = delivery.round_trip_s, delivery.sent
    if not trip_s or not len(sent):
        return math.inf
    trip_s = max(trip_s, _LEAST_ROUND_S)
    end = min(sent[-1], sent[0] + _MOST_ROUNDS * trip_s, waiting.ends.max(initial=sent[0]))
    edges = numpy.arange(sent[0], end, trip_s)
    if len(edges) <= _STALLED_ROUNDS:
        return math.inf
    peaks = numpy.zeros(len(edges))
    numpy.maximum.at(peaks, edges.searchsorted(sent, "right") - 1, delivery.in_flight)
    waited_s, unsent_s = (numpy.diff(each.held_by(edges)) for each in (waiting, unsent))
    is_held = (waited_s > 0.2 * trip_s) & (unsent_s > 0.95 * trip_s)
    stayed = numpy.convolve(is_held, numpy.ones(_STALLED_ROUNDS), "valid") == _STALLED_ROUNDS
    first, last = peaks[: len(stayed)], peaks[_STALLED_ROUNDS - 1 : -1]
    stalled = edges[: len(stayed)][stayed & (last > 0) & (last < _LEAST_GROWTH * first)]
    return float(stalled.min(initial=math.inf))


def idle_restarts(delivery: Delivery) -> Numbers:
    """When sending began again with under half the flight of before, and more was to come."""
    sent, flights, trip_s = delivery.sent, delivery.in_flight, delivery.least_round_trip_s
    idle_s = sent[1:] - numpy.maximum.accumulate(delivery.landed)[:-1]
    found = []
    for at in 1 + numpy.flatnonzero((idle_s > _LEAST_IDLE_S) & (delivery.new_bytes[1:] > 0)):
        before = flights[sent.searchsorted(sent[at - 1] - 2 * trip_s) : at].max()
        first, second = sent.searchsorted(sent[at] + trip_s * numpy.array([0.9, 1.9]))
        window = flights[at:first].max(initial=math.inf if first == at else 0)
        if 2 * window < before and flights[first:second].max(initial=0) > 1.4 * window:
            found.append(sent[at])
    return numbers(found)
