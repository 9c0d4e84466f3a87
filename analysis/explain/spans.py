"""Stretches of time, many at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy
from numpy.typing import NDArray

Numbers = NDArray[numpy.float64]
Indexes = NDArray[numpy.int64]
Mask = NDArray[numpy.bool_]


def numbers(values: Any) -> Numbers:
    return numpy.asarray(values, dtype=numpy.float64)


class Spans:
    """They may overlap. One that doesn't end after its start is left out."""

    def __init__(self, starts: Any = (), ends: Any = ()) -> None:
        starts, ends = numpy.broadcast_arrays(numpy.atleast_1d(numbers(starts)), numbers(ends))
        is_real = ends > starts
        self.starts: Numbers = numpy.sort(starts[is_real])
        self.ends: Numbers = numpy.sort(ends[is_real])

    @classmethod
    def of(cls, pairs: Iterable[Sequence[float]]) -> Self:
        return cls(*numbers(list(pairs)).reshape(-1, 2).T)

    def count(self, moments: Numbers) -> Indexes:
        """How many of them hold each moment."""
        began, ended = (each.searchsorted(moments, "right") for each in (self.starts, self.ends))
        return numpy.asarray(began - ended)

    def gaps(self) -> tuple[Numbers, Numbers]:
        """The starts and ends of what lies between them, and after the last."""
        following = numpy.append(self.starts[1:], numpy.inf)[: len(self.ends)]
        is_gap = following > self.ends
        return self.ends[is_gap], following[is_gap]

    def merged(self) -> "Spans":
        """The same time without overlaps, which is far fewer spans on a busy link."""
        ends, next_starts = self.gaps()
        starts = numpy.append(self.starts[:1], next_starts[numpy.isfinite(next_starts)])
        return Spans(starts, numpy.append(ends, numpy.inf)[: len(starts)])

    def held_by(self, moments: Numbers) -> Numbers:
        """The time that any of them holds from the first of these rising moments to each."""
        merged = self.merged()
        bounds = numpy.column_stack([merged.starts, merged.ends]).ravel()
        bounds = numpy.append(moments[0], bounds.clip(moments[0], moments[-1]))
        is_held = numpy.arange(len(bounds)) % 2 == 0
        return numbers(
            numpy.interp(
                moments, bounds, (numpy.diff(bounds, prepend=moments[0]) * is_held).cumsum()
            )
        )

    def total(self, start: float, end: float) -> float:
        """The time between these two that any of them holds."""
        merged = self.merged()
        return float((merged.ends.clip(start, end) - merged.starts.clip(start, end)).sum())


@dataclass
class Timeline:
    """A label for each moment from its first edge to its last."""

    edges: Numbers
    labels: Indexes  # one fewer than edges

    @classmethod
    def across(cls, end: float, cuts: Iterable[Numbers], label: int) -> Self:
        edges = numpy.unique(numpy.concatenate([[0, end], *cuts]).clip(0, end))
        return cls(edges, numpy.full(len(edges) - 1, label))

    @property
    def middles(self) -> Numbers:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def at(self, moments: Numbers) -> Indexes:
        rows = self.edges.searchsorted(moments, "right") - 1
        return numpy.asarray(self.labels[rows.clip(0, len(self.labels) - 1)])

    def totals(self, count: int) -> Numbers:
        return numbers(numpy.bincount(self.labels, numpy.diff(self.edges), count))

    def until(self, end: float) -> "Timeline":
        return Timeline(self.edges.clip(max=end), self.labels)

    def runs(self) -> "Timeline":
        """With neighbours of one label joined."""
        firsts = numpy.flatnonzero(numpy.diff(self.labels, prepend=-1))
        return Timeline(numpy.append(self.edges[firsts], self.edges[-1]), self.labels[firsts])
