"""What a file says of one setting, and how sure that is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy
from scipy import stats

from analysis.explain.spans import Mask, Numbers

_VARIES = 1.3  # from its lowest tenth to its highest, for a rate to need a trace
_LEAST_BURST, _LEAST_BURSTS = 1.7, 3


@dataclass(frozen=True)
class Estimate:
    flag: str
    value: float | str
    note: str
    bound: str = ""  # as in "at least", if the file only bounds it
    interval: tuple[float, float] | None = None
    trace: Sequence[tuple[float, float]] = ()  # seconds and Mbit/s, in place of a steady rate

    @property
    def remark(self) -> str:
        ends = "; 95 % interval {:.3g} to {:.3g}".format(*self.interval) if self.interval else ""
        return (f"only a bound ({self.bound}): " if self.bound else "") + self.note + ends


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def best(found: Iterable[Estimate]) -> dict[str, Estimate]:
    """Of several files' estimates for a flag, the first that is more than a bound."""
    chosen: dict[str, Estimate] = {}
    for each in found:
        if each.flag not in chosen or (chosen[each.flag].bound and not each.bound):
            chosen[each.flag] = each
    return chosen


def varies(rates_mbit: Numbers) -> bool:
    low, high = numpy.quantile(rates_mbit, [0.1, 0.9]) if len(rates_mbit) > 2 else (0, 0)
    return bool(high > _VARIES * low)


def of_losses(
    way: str, bursts: Sequence[int], count: int, note: str, fewer: int = 0, more: int = 0
) -> Iterator[Estimate]:
    """`bursts` are the lengths of their runs. So many `fewer` or `more` may have been random."""
    lost = sum(bursts)
    length = lost / len(bursts) if lost else 1.0
    # Losses in bursts are fewer chances than packets.
    weight = 2 * length - 1
    least, most = lost - fewer, min(lost + more, count)
    low = stats.beta.ppf(0.025, least / weight, (count - least) / weight + 1) if least else 0.0
    high = stats.beta.ppf(0.975, most / weight + 1, (count - most) / weight) if most < count else 1
    told = f"{lost:,} of {count:,} packets {note}"
    yield Estimate(
        f"loss-{way}", rounded(100 * lost / count), told, interval=(100 * low, 100 * high)
    )
    if len(bursts) >= _LEAST_BURSTS and length * (1 - lost / count) >= _LEAST_BURST:
        yield Estimate(f"burst-{way}", rounded(length), f"the mean of {len(bursts)} runs of losses")


def runs_of(is_lost: Mask) -> list[int]:
    edges = numpy.flatnonzero(numpy.diff(is_lost.astype(int), prepend=0, append=0))
    return list(map(int, edges[1::2] - edges[::2]))
