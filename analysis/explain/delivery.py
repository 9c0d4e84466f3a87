"""What became of each byte that the sender sent, and what it knew of it when.

The axis of bytes is cut into *cells* wherever any packet's data begins or ends, so that a resent
packet need not have the same bounds as the lost one.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy
import numpy.ma  # which numpy.unique would load anew in each lane

from analysis.explain.reading.connection import Connection, Limit, Response
from analysis.explain.reading.quic.conversation import STREAM_SPAN
from analysis.explain.reading.streams import Range
from analysis.explain.spans import Indexes, Mask, Numbers, Spans, numbers
from quiclab.record import Fate

# After so many later packets, or so many round trips, a sender gives one up (RFC 9002, and RACK).
_PACKET_THRESHOLD, _TIME_THRESHOLD = 3, 9 / 8
_NEVER = numpy.inf


def _least(count: int, places: Indexes, values: Any) -> Numbers:
    found = numpy.full(count, _NEVER)
    numpy.minimum.at(found, places, numbers(values))
    return found


class Delivery:
    """Arrays have an entry for each packet with data, unless their names say `cell` or `copy`."""

    def __init__(self, connection: Connection) -> None:
        self.connection, packets, rows = connection, connection.packets, connection.data
        self.sent, self.arrived = packets.sent[rows], packets.arrived[rows]
        self.gone, self.fates = packets.gone[rows], packets.fate[rows]
        self.is_dropped: Mask = self.fates > Fate.DELIVERED
        self.sizes = numbers(connection.counted_bytes[rows])
        self.acknowledged = numpy.maximum(connection.acknowledged, self.sent)
        self._cut_into_cells()
        self._find_resends()
        self._follow_flight()

    def _cut_into_cells(self) -> None:
        packets, starts, ends = self.connection.pieces
        self.last_ends: Indexes = numpy.zeros(len(self.sent), numpy.int64)
        self.last_ends[packets] = ends
        self.edges: Indexes = numpy.unique(numpy.concatenate([starts, ends]))
        firsts, counts = self.edges.searchsorted(starts), self.edges.searchsorted(ends)
        counts -= firsts
        steps = numpy.arange(counts.sum()) - numpy.repeat(counts.cumsum() - counts, counts)
        cells, carriers = numpy.repeat(firsts, counts) + steps, numpy.repeat(packets, counts)
        order = numpy.lexsort((carriers, cells))
        self._copy_cell, self._copy_packet = cells[order], carriers[order]
        self._copy_bytes = numbers(numpy.diff(self.edges)[self._copy_cell])
        self.cell_sent = self._least_by_cell(self.sent)
        self.cell_arrived = self._least_by_cell(self.arrived)

    def _least_by_cell(self, values: Numbers) -> Numbers:
        return _least(max(len(self.edges) - 1, 0), self._copy_cell, values[self._copy_packet])

    def _sum_by_packet(self, copies: Mask) -> Numbers:
        weights = self._copy_bytes * copies
        return numbers(numpy.bincount(self._copy_packet, weights, len(self.sent)))

    def _find_resends(self) -> None:
        cells, packets, count = self._copy_cell, self._copy_packet, len(self.sent)
        is_repeat = numpy.diff(cells, prepend=-1) == 0
        delivered = numpy.where(numpy.isfinite(self.arrived), numpy.arange(count), _NEVER)
        is_needless = packets > self._least_by_cell(delivered)[cells]
        self.new_bytes, self.resent_bytes = map(self._sum_by_packet, (~is_repeat, is_repeat))
        self.spurious_bytes = self._sum_by_packet(is_needless)
        self.is_wasted: Mask = self.spurious_bytes == self.new_bytes + self.resent_bytes
        repeats = numpy.flatnonzero(is_repeat)
        self._originals, self._resends = packets[repeats - 1], packets[repeats]
        self.resent_at = _least(count, self._originals, self.sent[self._resends])
        missed = self.is_dropped[packets] & ~is_needless & ~self._abandoned_cells()[cells]
        # For a dropped packet, when the last of its data had arrived after all.
        self.repaired = -_least(count, packets[missed], -self.cell_arrived[cells[missed]])

    def _abandoned_cells(self) -> Mask:
        is_cancelled = numpy.zeros(len(self.cell_arrived), bool)
        for response in self.connection.responses:
            if response.cancelled < _NEVER:
                start = response.stream * STREAM_SPAN
                is_cancelled[self.cells_of(start, start + STREAM_SPAN)] = True
        is_cancelled &= self.cell_arrived == _NEVER
        return is_cancelled

    def _follow_flight(self) -> None:
        is_proof = self.arrived <= self.acknowledged  # and not another copy of its data
        trips = (self.acknowledged - self.sent)[is_proof & numpy.isfinite(self.acknowledged)]
        self.round_trips = numpy.where(is_proof, self.acknowledged - self.sent, _NEVER)
        self.round_trip_s = float(numpy.median(trips)) if len(trips) else 0.0
        self.least_round_trip_s = float(trips.min()) if len(trips) else 0.0
        proofs = numpy.append(numpy.where(is_proof, self.acknowledged, _NEVER), [_NEVER] * 3)
        onwards = numpy.minimum.accumulate(proofs[::-1])[::-1]
        overtaken, outrun = (onwards[by : by + len(self.sent)] for by in (1, _PACKET_THRESHOLD))
        overdue = numpy.maximum(overtaken, self.sent + _TIME_THRESHOLD * self.round_trip_s)
        given_up = numpy.minimum(numpy.minimum(outrun, overdue), self.resent_at)
        is_given_up = self.is_dropped | numpy.isfinite(self.resent_at)
        self.given_up: Numbers = numpy.where(is_given_up, given_up, _NEVER)
        self.landed: Numbers = numpy.minimum(self.acknowledged, self.given_up)  # out of flight
        self.by_timer: Mask = numpy.zeros(len(self.sent), bool)  # resent with no sign of a loss
        self.by_timer[self._resends] = overtaken[self._originals] > self.sent[self._resends]
        self._landings = numpy.sort(self.landed)
        self._landed_bytes = numpy.append(0, self.sizes[self.landed.argsort()].cumsum())
        self.in_flight = self.in_flight_at(self.sent)

    def in_flight_at(self, moments: Numbers) -> Numbers:
        sent = numpy.append(0, self.sizes.cumsum())[self.sent.searchsorted(moments, "right")]
        return numbers(sent - self._landed_bytes[self._landings.searchsorted(moments, "right")])

    def drained_to(self, share: float) -> Numbers:
        """After each packet, when this share of the flight would be left if no more were sent."""
        landed = self.sizes.cumsum() - share * self.in_flight
        rows = self._landed_bytes[1:].searchsorted(landed - 0.5).clip(0, len(self.sent) - 1)
        return numbers(self._landings[rows])

    @functools.cached_property
    def buffered(self) -> Numbers:
        """The bytes that the sender has sent and has to keep, after each packet."""
        released = self._least_by_cell(numbers(self.connection.released))
        sizes = numpy.where(numpy.isfinite(self.cell_sent), numpy.diff(self.edges), 0)
        order = released.argsort()
        freed = numpy.append(0, sizes[order].cumsum())
        return numbers(
            self.new_bytes.cumsum() - freed[released[order].searchsorted(self.sent, "right")]
        )

    @functools.cached_property
    def is_reordered(self) -> Mask:
        """It arrived, but after one that was sent later."""
        soonest_after = numpy.minimum.accumulate(numpy.append(self.arrived, _NEVER)[::-1])[::-1][1:]
        return numpy.isfinite(self.arrived) & (self.arrived > soonest_after)

    @functools.cached_property
    def _by_arrival(self) -> tuple[Numbers, Numbers]:
        order = self.arrived.argsort(kind="stable")
        return self.arrived[order], self.sent[order]

    def last_sent_of(self, arrival: float) -> float:
        """Of the packets that arrived just then."""
        arrived, sent = self._by_arrival
        row = arrived.searchsorted(arrival, "right") - 1
        return float(sent[row]) if arrived[row] == arrival else -_NEVER

    def cells_of(self, start: int, end: int) -> slice:
        first = int(self.edges.searchsorted(start, "right")) - 1
        return slice(max(first, 0), int(self.edges.searchsorted(end)))

    @functools.cached_property
    def cell_readable(self) -> Numbers:
        """For TCP, when all before it had arrived too. QUIC's streams don't wait for others."""
        if self.connection.transport == "tcp":
            return numpy.maximum.accumulate(self.cell_arrived)
        return self.cell_arrived

    def readable(self, response: Response) -> Numbers:
        """For each of its cells, when the receiver could read it."""
        cells = self.cells_of(response.chunks[0][0], response.chunks[-1][1])
        return numpy.maximum.accumulate(self.cell_readable[cells])

    def use_of(self, chunks: Sequence[Range] | None) -> tuple[Numbers, Numbers]:
        """Moments, and how many bytes of these chunks had been sent by each."""
        if chunks is None:
            return self.sent, self.new_bytes.cumsum()
        if not chunks or not len(self.edges):
            return numbers([]), numbers([])
        bounds = numbers(numpy.array(chunks).ravel() - chunks[0][0])
        totals = numpy.append(0, (bounds[1::2] - bounds[::2]).cumsum())
        cells = self.cells_of(chunks[0][0], chunks[-1][1])
        reached = numbers(self.edges[1:][cells] - chunks[0][0])
        # A byte that the record lacks was sent no later than those after it.
        moments = numpy.minimum.accumulate(self.cell_sent[cells][::-1])[::-1]
        return moments, numpy.interp(reached, bounds, totals.repeat(2)[1:-1])

    def out_of(self, limit: Limit) -> Spans:
        """When the sender had used this credit up."""
        (moments, used), (granted, values) = self.use_of(limit.chunks), _steps(limit)
        reached = numpy.append(moments, _NEVER)[used.searchsorted(values - limit.slack, "right")]
        return Spans(numpy.maximum(reached, granted), numpy.append(granted[1:], _NEVER))

    @functools.cached_property
    def room(self) -> Numbers:
        """The credit that is left after each packet. Of many streams, only that of the whole."""
        room = numpy.full(len(self.sent), _NEVER)
        for limit in self.connection.limits:
            if limit.stream is None or len(self.connection.responses) == 1:
                (moments, used), (granted, values) = self.use_of(limit.chunks), _steps(limit)
                given = values[(granted.searchsorted(self.sent, "right") - 1).clip(0)]
                so_far = numpy.append(0, used)[moments.searchsorted(self.sent, "right")]
                room = numpy.minimum(room, given - so_far)
        return numbers(room.clip(0))

    def blocked(self) -> Spans:
        """When a stream's next bytes were at the receiver, behind a gap in another's."""
        responses = self.connection.responses
        return Spans.of(wait for each in responses for wait in self.behind_others(each))

    def behind_others(self, response: Response) -> list[tuple[float, float]]:
        waits, ready = [], 0.0
        if self.connection.protocol == "h2" and self.connection.responses[1:]:
            for cells in (self.cells_of(*chunk) for chunk in response.chunks):
                ready = max(ready, self.cell_arrived[cells].max(initial=0))
                waits.append((ready, self.cell_readable[cells].max(initial=0)))
        return waits

    def behind_itself(self, response: Response) -> Spans:
        """When later bytes of this response were at the receiver, behind a gap in its own."""
        arrived = numpy.concatenate([self.cell_arrived[self.cells_of(*e)] for e in response.chunks])
        return Spans(arrived, numpy.maximum.accumulate(arrived)).merged()


def _steps(limit: Limit) -> tuple[Numbers, Numbers]:
    """Credit is never taken back, though its messages may overtake one another."""
    order = numpy.lexsort((limit.total_bytes, limit.heard))
    order = order[limit.heard[order] < _NEVER] if limit.heard.min() < _NEVER else order
    moments, values = limit.heard[order], numpy.maximum.accumulate(limit.total_bytes[order])
    is_new = numpy.diff(values, prepend=-1) > 0
    return moments[is_new], values[is_new]
