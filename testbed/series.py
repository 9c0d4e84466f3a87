"""Arithmetic on a series of (seconds, bytes so far)."""

import bisect
import itertools
from collections.abc import Sequence

Series = Sequence[tuple[float, float]]


def thin(series: Series, slots: int) -> list[tuple[float, float]]:
    """About `slots` points, and both ends of every pause and fall, so stalls keep their size."""
    if len(series) < 3:
        return list(series)
    step_s = (series[-1][0] - series[0][0]) / slots
    kept = [series[0]]
    for before, point, after in zip(series, series[1:], series[2:], strict=False):
        borders_pause = after[0] - point[0] >= step_s or after[1] < point[1] or point[1] < before[1]
        if borders_pause or point[0] - kept[-1][0] >= step_s:
            kept.append(point)
    return [*kept, series[-1]]


def longest_gap(series: Series, since: float) -> float:
    moments = [since, *(at for at, _ in series if at > since)]
    return max((later - earlier for earlier, later in itertools.pairwise(moments)), default=0.0)


def delivered_by(series: Series, at: float) -> float:
    index = bisect.bisect_right(series, at, key=lambda point: point[0])
    return series[index - 1][1] if index else 0


def goodput_mbit(series: Series, window_s: float) -> list[tuple[float, float]]:
    """(end, Mbit/s) for each whole window from 0 on. A last part-window would be a noisy peak."""
    ends = [
        window_s * count for count in range(1, int((series[-1][0] if series else 0) / window_s) + 1)
    ]
    return [
        (end, (delivered_by(series, end) - delivered_by(series, end - window_s)) * 8e-6 / window_s)
        for end in ends
    ]
