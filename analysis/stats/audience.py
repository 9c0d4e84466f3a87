"""How a change moves a quantile of a whole audience's times. See docs/internals/intervals.md."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy

from analysis.explain.spans import Numbers
from analysis.stats import outcomes
from analysis.stats.medians import CONFIDENCE, LEAST_RUNS, Ratio
from analysis.stats.outcomes import Outcome

QUANTILES = (0.5, 0.75)
STEPS = (LEAST_RUNS, 10, 15, 22, 33, 50)  # the runs after which a cell is looked at
_DRAWS = 2000
# A quantile is the mean of those so far to either side. Between two segments, as with shares of
# 50:50, it would otherwise hang on the slowest visit of one and the fastest of the other.
_NEAR = 0.025

Times = Mapping[str, Mapping[int, float]]  # by cell, and then by run


class Group(NamedTuple):
    """Visitors who are alike, and the cells that stand for them before and after the change."""

    share: float
    before: str
    after: str


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    ratio: Ratio
    bearing: frozenset[str]  # the cells whose times lie where the quantile may be


def change(groups: Sequence[Group], times: Times, quantile: float) -> Change | None:
    """None while a group lacks any time."""
    cells = sorted({cell for each in groups for cell in each[1:]})
    if not all(times.get(each) for each in cells):
        return None
    sides = [(e.share, e.before) for e in groups], [(e.share, e.after) for e in groups]
    before, after = (_estimate(each, times, quantile) for each in sides)
    if min(len(times[each]) for each in cells) < LEAST_RUNS:
        return Change(before, after, Ratio(after / before, None), frozenset(cells))

    shares = {each: _shares(times[each], at) for at, each in enumerate(cells)}
    bounds = [_bounds(each, times, shares, quantile) for each in sides]
    (least_before, most_before), (least_after, most_after) = bounds
    tail = (1 - CONFIDENCE) / 2
    low = min(float(numpy.quantile(least_after / most_before, tail)), after / before)
    high = max(float(numpy.quantile(most_after / least_before, 1 - tail)), after / before)
    bearing = frozenset(
        cell
        for side, (least, most) in zip(sides, bounds, strict=True)
        for _, cell in side
        if max(times[cell].values()) >= numpy.quantile(least, tail)
        and min(times[cell].values()) <= numpy.quantile(most, 1 - tail)
    )
    return Change(before, after, Ratio(after / before, (low, high)), bearing)


def _estimate(side: Sequence[tuple[float, str]], times: Times, quantile: float) -> float:
    values = numpy.concatenate([list(times[cell].values()) for _, cell in side])
    weights = [share / len(times[cell]) for share, cell in side for _ in times[cell]]
    return float(_quantiles(values, numpy.array([weights]), quantile)[0])


@functools.lru_cache(maxsize=256)
def _weights(*seed: int) -> Numbers:
    return numpy.random.default_rng(seed).exponential(size=_DRAWS)


def _shares(runs: Iterable[int], place: int) -> Numbers:
    """For each draw: the share of a cell's visitors that each run stands for, and that none does.

    Of any distribution, the parts between its sorted samples are like those of uniform ones. A run
    weighs alike in all cells, since it met the same luck in all.
    """
    weights = numpy.column_stack([*(_weights(1, run) for run in runs), _weights(2, place)])
    return numpy.asarray(weights / weights.sum(axis=1, keepdims=True))


def _bounds(
    side: Sequence[tuple[float, str]], times: Times, shares: Mapping[str, Numbers], quantile: float
) -> tuple[Numbers, Numbers]:
    """For each draw: the quantile if the unseen visitors are fastest, and if they are slowest."""
    weights = numpy.concatenate([share * shares[cell] for share, cell in side], axis=1)
    lower, upper = [], []
    for _, cell in side:
        seen = list(times[cell].values())
        spread = max(seen) / min(seen)  # they are taken to lie at most as far beyond the seen
        lower += [*seen, min(seen) / spread]
        upper += [*seen, max(seen) * spread]
    least, most = (_quantiles(numpy.array(each), weights, quantile) for each in (lower, upper))
    return least, most


def _quantiles(values: Numbers, weights: Numbers, quantile: float) -> Numbers:
    """For each row of weights."""
    order = numpy.argsort(values)
    below = weights[:, order].cumsum(axis=1)
    below /= below[:, -1:]
    first, second = (values[order][(below < quantile + e).sum(axis=1)] for e in (-_NEAR, _NEAR))
    return numpy.asarray((first + second) / 2)


def runs_wanted(
    groups: Sequence[Group],
    times: Times,
    runs: Mapping[str, int],
    margin_pct: float,
    most: int = STEPS[-1],
) -> dict[str, int]:
    """The stopping rule: the cells that need more runs, and how many they should then have."""
    cells = [cell for each in groups for cell in each[1:]]
    if first := {each: STEPS[0] for each in cells if runs.get(each, 0) < STEPS[0]}:
        return first
    median, upper = (change(groups, times, each) for each in QUANTILES)
    if median is None or upper is None:
        return {}
    limits = dict.fromkeys(median.bearing | upper.bearing, STEPS[1])
    if outcomes.of_ratio(median.ratio, margin_pct) is Outcome.UNCLEAR:
        others = limits.keys() - median.bearing  # which wait, as they can't settle the verdict
        limits |= dict.fromkeys(median.bearing, most)
        if any(runs[cell] < most for cell in median.bearing):
            limits |= dict.fromkeys(others, 0)
    return {
        cell: next(each for each in STEPS if each > runs[cell])
        for cell, limit in sorted(limits.items())
        if runs[cell] < limit
    }
