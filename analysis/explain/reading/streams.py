"""Streams of bytes: putting them together, and when each byte was sent and had arrived."""

import functools
import heapq
import math
from array import array
from typing import NamedTuple, Self

import numpy

from analysis.explain.reading.packets import Packets
from analysis.explain.spans import Indexes, Mask, Numbers
from quiclab.record import Fate

Range = tuple[int, int]  # from its first byte, up to but not including the second


class Ranges(NamedTuple):
    """What packets carried or acknowledged. One may have several."""

    packet: Indexes
    start: Indexes
    end: Indexes

    @classmethod
    def of(cls, flat: "array[int]") -> Self:
        return cls(*numpy.frombuffer(flat, numpy.int64).reshape(-1, 3).T)

    def at(self, rows: Mask | Indexes) -> Self:
        return type(self)(*(each[rows] for each in self))

    def joined(self, other: Self) -> Self:
        return type(self)(*map(numpy.concatenate, zip(self, other, strict=True)))

    def least(self, keys: Indexes, values: Numbers) -> Numbers:
        """For each key, the least of the values of those packets whose ranges cover it."""
        order = keys.argsort(kind="stable")
        first, last = keys[order].searchsorted(self.start), keys[order].searchsorted(self.end)
        # Two overlapping blocks of a power of two cover a range. Larger blocks hand down to halves.
        levels = numpy.frexp((last - first).clip(0))[1] - 1
        least = numpy.full(len(keys), numpy.inf)
        for level in range(levels.max(initial=-1), -1, -1):
            width, own = 1 << level, levels == level
            least[width:] = numpy.minimum(least[width:], least[:-width])
            for blocks in first[own], last[own] - width:
                numpy.minimum.at(least, blocks, values[self.packet[own]])
        found = numpy.empty(len(keys))
        found[order] = least
        return found


class Reassembly:
    """A stream's bytes from `start` on, as far as they have no gap."""

    def __init__(self) -> None:
        self.data, self.start = bytearray(), 0
        self.ahead: list[tuple[int, bytes]] = []  # a heap

    def add(self, offset: int, data: bytes) -> None:
        heapq.heappush(self.ahead, (offset, data))
        while self.ahead and self.ahead[0][0] <= (end := self.start + len(self.data)):
            offset, data = heapq.heappop(self.ahead)
            self.data += data[end - offset :]

    def pop(self, count: int) -> bytes:
        popped = bytes(self.data[:count])
        del self.data[:count]
        self.start += count
        return popped


class Carriage:
    """The packets that carried one stream."""

    def __init__(self, pieces: Ranges, packets: Packets) -> None:
        self.packets = packets
        self.pieces = pieces.at(packets.sent[pieces.packet].argsort(kind="stable"))
        self.moments = packets.sent[self.pieces.packet]
        self.reached = numpy.maximum.accumulate(self.pieces.end)  # after each piece

    def first_carrier(self, at: int) -> int:
        return int(self.pieces.packet[self.reached.searchsorted(at, "right")])

    @functools.cached_property
    def _completers(self) -> tuple[Indexes, Indexes]:
        edges = numpy.unique(numpy.concatenate([self.pieces.start, self.pieces.end]))[:-1]
        carriers = self.packets[self.pieces.packet]
        order = carriers.arrived.argsort(kind="stable")
        ranks = self.pieces._replace(packet=order.argsort()).least(
            edges, numpy.arange(len(order), dtype=float)
        )
        ranks[numpy.isinf(ranks)] = 0
        return edges, self.pieces.packet[order[numpy.maximum.accumulate(ranks).astype(int)]]

    def completer(self, at: int) -> int:
        """The packet with which this byte had arrived, and all before it."""
        edges, packets = self._completers
        return int(packets[max(int(edges.searchsorted(at, "right")) - 1, 0)])

    def sent(self, at: int) -> float:
        return float(self.packets.sent[self.first_carrier(at)])

    def arrived(self, at: int) -> float:
        row = self.completer(at)
        return (
            math.inf if self.packets.fate[row] != Fate.DELIVERED else float(self.packets.gone[row])
        )
