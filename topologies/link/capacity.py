"""How much a link can have sent by when. emulator/capacity.c reads the same curve."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy
from numpy.typing import NDArray

from topologies.link.schedule import Change

Numbers = NDArray[numpy.float64]


@dataclass(frozen=True, eq=False)
class Capacity:
    curve: Numbers  # rows of (seconds, bytes so far), from (0, 0)
    then_mbit: float = 0.0  # the rate after the last row; 0: the curve repeats
    in_steps: bool = False  # each row is a chance to send IP packets at once, as in Mahimahi
    notes: tuple[str, ...] = ()  # on how its file was read

    @classmethod
    def of_rates(cls, moments_s: Numbers, rates_mbit: Numbers, then_mbit: float = 0.0) -> Self:
        """Each rate holds from its moment to the next, of which there is one more."""
        sent = numpy.cumsum(numpy.diff(moments_s) * rates_mbit * 125_000)
        curve = numpy.column_stack([moments_s - moments_s[0], numpy.concatenate([[0], sent])])
        return cls(curve, then_mbit)

    @classmethod
    def of_schedule(cls, rate_mbit: float, schedule: Sequence[Change]) -> Self:
        rates = {0.0: rate_mbit} | {e.at_s: e.value for e in schedule if e.setting == "rate"}
        *earlier, last = rates.values()
        return cls.of_rates(numpy.array(list(rates)), numpy.array(earlier), last)

    def bytes_by(self, moments_s: Numbers) -> Numbers:
        times, sent = self.curve.T
        if self.then_mbit:
            after_s = numpy.maximum(moments_s - times[-1], 0)
            return numpy.asarray(
                numpy.interp(moments_s, times, sent) + after_s * self.then_mbit * 125_000
            )
        rounds, within_s = numpy.divmod(moments_s, times[-1])
        rows = numpy.searchsorted(times, within_s, "right") - 1
        so_far = sent[rows]
        if not self.in_steps:
            share = (within_s - times[rows]) / (times[rows + 1] - times[rows])
            so_far = so_far + share * (sent[rows + 1] - sent[rows])
        return numpy.asarray(rounds * sent[-1] + so_far)

    @property
    def mean_mbit(self) -> float:
        """Of a curve that repeats."""
        return float(self.curve[-1, 1] / self.curve[-1, 0] / 125_000)

    @functools.cached_property
    def peak_mbit(self) -> float:
        """Over a whole second."""
        seconds = numpy.arange(self.curve[-1, 0] + 2, dtype=numpy.float64)
        return float(numpy.diff(self.bytes_by(seconds)).max() / 125_000)

    def describe(self) -> str:
        """Of a curve that repeats, so that a misreading is seen."""
        times, sent = self.curve.T
        if self.in_steps:  # over whole seconds
            times = numpy.arange(max(times[-1] // 1, 1) + 1)
            sent = self.bytes_by(times)
        rates = numpy.diff(sent) / numpy.diff(times) / 125_000
        return " ".join(
            [
                f"{self.curve[-1, 0]:,.6g} s long, with a mean of {self.mean_mbit:.5g} Mbit/s, "
                f"from {rates.min():.4g} to {rates.max():.4g}.",
                *self.notes,
            ]
        )


def memory_file(data: bytes) -> int:
    descriptor = os.memfd_create("link")
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        file.write(data)
    return descriptor
