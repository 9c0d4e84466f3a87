"""What a comparison comes to in practice, and how many runs would settle one that is open."""

import math
from enum import StrEnum

from analysis.stats.medians import LEAST_RUNS, Ratio, runs_needed
from analysis.stats.pairs import Pair
from quiclab import units

MARGIN_PCT = 2.0  # a smaller difference makes none in practice
MOST_RUNS = 1000  # beyond this, a forecast says only that it would take very many


class Outcome(StrEnum):
    """Of a ratio, against 1."""

    BELOW = "below"
    ABOVE = "above"
    SAME = "same"
    UNCLEAR = "unclear"


def parse_margin(text: str) -> float:
    if units.share(text) >= 0.5:
        raise ValueError("a margin is below 50 %")
    return units.percent(text)


def of_ratio(ratio: Ratio, margin_pct: float = MARGIN_PCT) -> Outcome:
    if ratio.value is None or ratio.interval is None:
        return Outcome.UNCLEAR
    margin = margin_pct / 100
    if all(abs(end - 1) <= margin for end in ratio.interval):
        return Outcome.SAME
    if ratio.is_clear and abs(ratio.value - 1) > margin:
        return Outcome.BELOW if ratio.value < 1 else Outcome.ABOVE
    return Outcome.UNCLEAR


def of_pair(pair: Pair, margin_pct: float = MARGIN_PCT) -> Outcome:
    return of_ratio(pair.ratio, margin_pct) if pair.has_enough_runs else Outcome.UNCLEAR


def runs_to_settle(pair: Pair, margin_pct: float = MARGIN_PCT) -> int | None:
    """For each side, if the ratio stays as it is. An interval narrows as the root of the runs."""
    ratio, least = pair.ratio, runs_needed(pair.among)
    if pair.summaries is None or ratio.value is None:
        return None
    runs = min(each.n for each in pair.summaries)
    if ratio.interval is None:
        return least if runs < LEAST_RUNS else None
    gap, margin = abs(ratio.value - 1), margin_pct / 100
    low, high = (abs(end - ratio.value) for end in ratio.interval)
    if gap > margin:
        excess = (high if ratio.value < 1 else low) / gap
    else:
        excess = max(low, high) / max(margin - gap, 1e-9)
    if math.isinf(excess):
        return None
    needed = max(runs * excess**2, runs + 1, least)
    step = 10 ** max(math.floor(math.log10(needed)), 0) / (2 if needed >= 10 else 1)
    return int(math.ceil(needed / step) * step)
