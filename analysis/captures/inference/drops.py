"""Why packets were dropped, as far as their places among the others tell."""

from typing import NamedTuple

import numpy

from analysis.captures.inference import link
from analysis.captures.inference.link import Path
from analysis.captures.inference.way import Way
from analysis.explain.spans import Indexes, Numbers
from quiclab.record import Fate

_FULL = 0.7  # of the longest wait
_LEAST_POLICED, _LEAST_TRIPS = 10, 5
_EMPTY_BYTES = 6000  # in a bucket, as far as a capture can tell


class Policer(NamedTuple):
    rate: float  # in bytes a second
    bucket_bytes: float


def bouts(dropped_at: Numbers, path: Path) -> int:
    return int((numpy.diff(numpy.sort(dropped_at), prepend=-numpy.inf) > path.trip_s).sum())


def policer(way: Way, sizes: Indexes, dropped_at: Numbers, path: Path) -> Policer | None:
    """By each of its drops it has passed all that its rate allows, though no queue has built up."""
    if len(dropped_at) < _LEAST_POLICED or numpy.ptp(dropped_at) < _LEAST_TRIPS * path.trip_s:
        return None
    totals, moments = numpy.append(0, sizes.cumsum()), numpy.sort(dropped_at)
    passed = totals[way.sent.searchsorted(moments)]
    rate = (passed[-1] - passed[0]) / (moments[-1] - moments[0])
    tokens = rate * (moments - moments[0]) - (passed - passed[0])
    is_empty = abs(tokens - numpy.median(tokens)) < _EMPTY_BYTES
    is_long = passed[-1] - passed[0] > 20 * _EMPTY_BYTES
    if not is_long or is_empty.mean() < 0.9 or way.rate < 1.3 * rate:
        return None
    first = way.sent < moments[0]
    burst = passed[0] - totals[:-1][first] - rate * (moments[0] - way.sent[first])
    return Policer(float(rate), float(burst.max(initial=_EMPTY_BYTES / 2)))


def is_measured(way: Way, path: Path) -> bool:
    """Whether its waits were, at least once in five round trips."""
    return bool(5 * len(way.waits_s) * path.trip_s > way.done[-1] - way.done[0])


def fates(way: Way, dropped_at: Numbers, path: Path) -> Indexes:
    """A full queue's drops gather where packets wait longest."""
    if not len(way.rows) or not len(dropped_at):
        return numpy.full(len(dropped_at), int(Fate.LOSS))
    waits_s = way.served - way.entered
    if is_measured(way, path):
        least_s = max(_FULL * waits_s.max(), 2 * numpy.median(way.done - way.served), 0.001)
        is_full = waits_s > least_s
    else:  # it was measured too seldom, but a queue needs a busy link to fill
        is_full = way.served - link.busy_since(way.served, way.done) > path.trip_s
    met_it = is_full[(way.sent.searchsorted(dropped_at) - 1).clip(0)]
    gathers = met_it.sum() * (~is_full).sum() >= 3 * (~met_it).sum() * is_full.sum()
    # Random losses keep a queue short, and some meet it at its longest by chance.
    is_clear = waits_s.max() > path.queue_s or met_it.mean() > 0.6
    return numpy.where(met_it & gathers & is_clear, Fate.QUEUE, Fate.LOSS)
