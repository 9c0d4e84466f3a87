"""What the links know of some packets, as columns. Times are seconds since the first packet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy

from analysis.explain.spans import Indexes, Mask, Numbers
from quiclab.record import Fate


@dataclass(eq=False)
class Packets:
    sent: Numbers
    gone: Numbers  # once it has arrived or was dropped
    fate: Indexes
    size: Indexes  # of its frame
    is_down: Mask
    is_marked: Mask
    is_ecn_capable: Mask
    link: Indexes  # the last that it entered
    # With a column for each link, and NaN for what never happened there.
    entered: Numbers
    served: Numbers  # its sending began
    done: Numbers  # and ended

    @classmethod
    def seen(cls, moments: Numbers, size: Indexes, is_down: Mask, links: int = 1) -> Self:
        """Packets of which only one moment is known, so that they seem to take no time."""
        count = len(moments)
        return cls(
            moments.copy(),
            moments.copy(),
            numpy.full(count, int(Fate.DELIVERED)),
            size,
            is_down,
            numpy.zeros(count, bool),
            numpy.zeros(count, bool),
            numpy.zeros(count, numpy.int64),
            *(numpy.full((count, links), numpy.nan) for _ in range(3)),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(numpy.concatenate, zip(*(each._columns() for each in parts), strict=True)))

    def _columns(self) -> Iterator[Any]:
        return (getattr(self, each.name) for each in fields(self))

    def __len__(self) -> int:
        return len(self.sent)

    def __getitem__(self, rows: Indexes | Mask) -> Self:
        return type(self)(*(each[rows] for each in self._columns()))

    @property
    def arrived(self) -> Numbers:
        return numpy.where(self.fate == Fate.DELIVERED, self.gone, numpy.inf)

    @property
    def is_dropped(self) -> Mask:
        return self.fate > Fate.DELIVERED

    @property
    def queued_s(self) -> Numbers:
        return numpy.asarray(numpy.nansum(self.served - self.entered, axis=1))

    def go_on_as(self, rows: Indexes, later: Self) -> None:
        """Adds to each of these rows its way over further links."""
        self.gone[rows], self.fate[rows], self.link[rows] = later.gone, later.fate, later.link
        self.is_marked[rows] |= later.is_marked
        self.add_passages(rows, later)

    def add_passages(self, rows: Indexes, twins: Self) -> None:
        self.entered[rows] = numpy.fmin(self.entered[rows], twins.entered)
        self.served[rows] = numpy.fmin(self.served[rows], twins.served)
        self.done[rows] = numpy.fmin(self.done[rows], twins.done)
