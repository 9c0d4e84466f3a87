"""Lighthouse 6.0's performance score, which today's Lighthouse no longer gives."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

WEIGHTS = {"fcp_s": 15, "speed_index_s": 15, "lcp_s": 25, "tti_s": 15, "tbt_s": 25, "cls": 5}
# The values that score 0.9 and 0.5, in the order of the weights.
CURVES = {
    "mobile": [(2.336, 4), (3.387, 5.8), (2.5, 4), (3.785, 7.3), (0.287, 0.6), (0.1, 0.25)],
    "desktop": [(0.934, 1.6), (1.311, 2.3), (1.2, 2.4), (2.468, 4.5), (0.15, 0.35), (0.1, 0.25)],
}
_NORMAL = statistics.NormalDist()


def metric_score(value: float, good: float, median: float) -> float:
    """The share of a log-normal distribution that lies above the value, to two decimals."""
    if value <= 0:
        return 1.0
    spread = math.log(median / good) / _NORMAL.inv_cdf(0.9)
    return round(1 - _NORMAL.cdf(math.log(value / median) / spread), 2)


def score_v6(audits: Sequence[Mapping[str, Any]], form_factor: str) -> int | None:
    """Of the audits' mean metrics, as Saif et al. had it."""
    whole = [each for each in audits if all(each.get(column) is not None for column in WEIGHTS)]
    if not whole:
        return None
    total = sum(
        weight * metric_score(statistics.fmean(each[column] for each in whole), *curve)
        for (column, weight), curve in zip(WEIGHTS.items(), CURVES[form_factor], strict=True)
    )
    return math.floor(total + 0.5)
