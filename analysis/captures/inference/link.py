"""The bottleneck that packets' spacing points to, and when it was sending each."""

import math
from typing import NamedTuple

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from analysis.explain.spans import Indexes, Mask, Numbers, numbers

_TOGETHER_S, _LONGEST_BATCH_S = 0.00015, 0.002
_TRAIN = 3  # gaps
_TWO_PACKETS_BYTES = 3100
_HEADROOM = 1.01  # for a rate that was estimated too low would build up a queue


class Path(NamedTuple):
    trip_s: float  # without queues
    tick_s: float  # of the capture's clock
    is_known: bool = True  # or else `trip_s` is only a least value

    @property
    def way_s(self) -> float:
        """Both ways are taken to be equally long."""
        return self.trip_s / 2

    @property
    def bunching_s(self) -> float:
        """By which the network or a receiver may hold packets back, and then pass them at once."""
        return max(0.002, self.trip_s / 5, 2 * self.tick_s)

    @property
    def queue_s(self) -> float:
        """A shorter delay may be jitter."""
        return max(0.01, 0.75 * self.trip_s)


def capacity(moments: Numbers, sizes: Indexes, path: Path) -> float:
    """In bytes a second, from when packets had passed it. Infinite if no train of them shows it."""
    gaps_s = numpy.diff(moments, append=math.inf)
    is_last = (gaps_s > _TOGETHER_S) | (numpy.diff(moments // _LONGEST_BATCH_S, append=-1) != 0)
    ends, totals = moments[is_last], sizes.cumsum()[is_last]
    if len(ends) <= _TRAIN:
        return math.inf
    gaps_s, batches = numpy.diff(ends), numpy.diff(totals)
    beside_s = numpy.minimum(
        numpy.append(gaps_s[1:], math.inf), numpy.append(math.inf, gaps_s[:-1])
    )
    is_idle = (gaps_s > path.way_s) & ((gaps_s > 3 * beside_s) | (batches > _TWO_PACKETS_BYTES))

    def rates(count: int, extra_s: float) -> Numbers:
        return numbers(
            (totals[count:] - totals[:-count]) / (ends[count:] - ends[:-count] + extra_s)
        )

    least = max(rates(1 << e, path.bunching_s).max() for e in range((len(ends) - 1).bit_length()))
    count = min(_TRAIN * (4 if path.tick_s else 1), len(gaps_s))
    trains = rates(count, 1e-9)[~sliding_window_view(is_idle, count).any(axis=1)]
    trains = trains[trains > 0.9 * least]
    return max(float(numpy.median(trains)), least) if len(trains) else math.inf


def in_order(moments: Numbers) -> Numbers:
    """Without the single packets that were early or late."""
    if len(moments) and (numpy.diff(moments) < 0).any():
        moments = numpy.median(sliding_window_view(numpy.pad(moments, 2, "edge"), 5), axis=1)
    return numpy.maximum.accumulate(moments)


def service_s(sizes: Indexes, rate: float) -> Numbers:
    return numbers(sizes / (rate * _HEADROOM))


def soonest(entered: Numbers, took_s: Numbers) -> Numbers:
    """When each is through, if the link never rests while one waits."""
    so_far_s = took_s.cumsum()
    return numbers(so_far_s + numpy.maximum.accumulate(entered - so_far_s + took_s))


def latest(through: Numbers, took_s: Numbers, path: Path) -> Numbers:
    """When each was through, if it was by the given moment. That spreads a bunch out again."""
    so_far_s = took_s.cumsum()
    spread = so_far_s + numpy.minimum.accumulate((through - so_far_s)[::-1])[::-1]
    return numbers(numpy.maximum(spread, through - 2 * path.bunching_s))


def begun(done: Numbers, took_s: Numbers, has_waited: Mask) -> Numbers:
    """One that has waited followed the one before at once."""
    before = numpy.append(-math.inf, done[:-1])
    follows = has_waited | (done - before < 1.1 * took_s)
    return numpy.where(
        follows & numpy.isfinite(before), before, numpy.maximum(done - took_s, before)
    )


def busy_since(served: Numbers, done: Numbers) -> Numbers:
    is_first = served > numpy.append(-math.inf, done[:-1])
    return numpy.maximum.accumulate(numpy.where(is_first, served, -math.inf))
