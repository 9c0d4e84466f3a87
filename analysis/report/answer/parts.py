"""What every kind of answer consists of."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from analysis import plain
from analysis.results import OF_A_NETWORK, CellResult, ExperimentResult
from analysis.stats.comparison import Comparison
from analysis.stats.outcomes import Outcome
from quiclab.trial import Status
from quiclab.units import counted

MOST_ROWS = 16
_NO_LUCK = "the chance that any clear difference here is only luck is under 5 %"
_EACH_ALONE = "each line holds the true value with 95 % confidence"
_MOST_RUNS = 1000  # beyond this, a forecast says only that it would take very many
_MOST_NAMED = 3
_SETTING = ("site", "streams", "size_bytes", "network", "rate_mbit", "delay_ms", "loss_pct")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Row:
    label: str
    text: str
    kind: str  # an outcome, or plain
    value: float | None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Chart:
    """Rows with a mark and its interval. It is drawn in HTML, so that it fits any screen."""

    title: str
    rows: Sequence[Row]
    origin: float  # where no difference is, or nothing
    sides: tuple[str, str] = ("", "")  # what lies left and right of the origin
    band: float = 0  # how far either way a difference is negligible
    scale: Callable[[float], float] = float

    def place(self, value: float) -> float:
        """In per cent of the width. An interval's far end is cut off, so that it hides nothing."""
        marks = [self.scale(each.value) for each in self.rows if each.value is not None]
        marks += [
            self.scale(self.origin + way * 2 * self.band) for way in (-1, 1) if self.band < 0.4
        ]
        low, high = min(self.scale(self.origin), *marks), max(self.scale(self.origin), *marks)
        ends = [self.scale(end) for each in self.rows for end in each.interval or ()]
        reach = 0.6 * (high - low)
        low = min([low, *(max(each, low - reach) for each in ends)])
        high = max([high, *(min(each, high + reach) for each in ends)])
        if all(self.sides):  # room for the words on both sides of the origin
            middle = self.scale(self.origin)
            low, high = (
                min(low, middle - (high - middle) / 2),
                max(high, middle + (middle - low) / 2),
            )
        share = (min(self.scale(value), 1e300) - low) / (high - low or 1)
        return round(min(max(3 + 94 * share, 0), 100), 1)


@dataclass(frozen=True)
class Answer:
    method: str  # what was measured
    findings: Sequence[str]
    remarks: Sequence[str] = ()  # any of them may be empty
    chart: Chart | None = None
    certainty: str = ""
    failures: str = ""  # which come first


def logarithm(ratio: float) -> float:
    return math.log(max(ratio, 1e-9))


def sample(items: Sequence[_T]) -> list[_T]:
    """As many as fit, evenly spread and with both ends."""
    if len(items) <= MOST_ROWS:
        return list(items)
    return [items[round(at * (len(items) - 1) / (MOST_ROWS - 1))] for at in range(MOST_ROWS)]


def circumstances(experiment: ExperimentResult, cells: Iterable[CellResult], *more: str) -> str:
    """As in ", with the server nginx and size 1 MB". `more` are further factors to name."""
    used = plain.settings(experiment, experiment.measured[0].factors, more)
    if names := list(dict.fromkeys(str(each.sender) for each in cells if each.sender)):
        few = f"the server{'s' if names[1:] else ''} {plain.listed(names)}"
        used.append(f"{len(names)} servers" if len(names) > 3 else few)
    used += _fixed_settings(experiment)
    return f", with {plain.listed(used)}" if used else ""


def _fixed_settings(experiment: ExperimentResult) -> list[str]:
    """The few that say most about what was measured, as far as they don't vary."""
    cell = experiment.measured[0].factors
    known = {*experiment.columns, *(OF_A_NETWORK if cell.get("network") else ())}
    known |= {e for e in cell if any(o.factors.get(e) != cell[e] for o in experiment.measured)}
    shown = []
    for column in (each for each in _SETTING if each not in known and cell.get(each)):
        stem, _, unit = column.rpartition("_")
        own = f"{stem}_down_{unit}"
        if own not in experiment.columns:
            shown.append(column if cell.get(own) is None else own)
    if cell.get("loss_down_pct") and "loss_down_pct" not in (*experiment.columns, *shown):
        shown.append("loss_down_pct")
    if cell.get("stack", "matched") != "matched" and "stack" not in known:
        shown.append("stack")
    return plain.settings(experiment, cell, shown)


def failures(experiment: ExperimentResult) -> str:
    cells = [each for each in experiment.measured if each.count(Status.FAILED)]
    cells.sort(key=lambda each: -each.count(Status.FAILED))
    named = []
    for cell in cells[:_MOST_NAMED]:
        bad, where = cell.count(Status.FAILED), plain.case(experiment, cell)
        runs = counted(cell.judged, "run")
        named.append(f"{bad:,} of {runs} failed" + (f" with {where}" if where else ""))
    if len(cells) > _MOST_NAMED:
        named.append(f"some failed in {counted(len(cells) - _MOST_NAMED, 'more case')}")
    return f"{'; '.join(named)}." if named else ""


def way_out(comparisons: Iterable[Comparison]) -> str:
    """What would settle those that are open."""
    unclear = [each for each in comparisons if each.outcome is Outcome.UNCLEAR]
    needs = sorted(filter(None, (each.runs_to_settle for each in unclear)))
    if not (known := [each for each in needs if each <= _MOST_RUNS]):
        return f"It may take over {_MOST_RUNS:,} runs to settle what is unclear." if needs else ""
    runs = known[(len(known) - 1) // 2] if known[-1] > 100 else known[-1]
    settled = sum(each <= runs for each in known)
    which = "what is unclear" if settled == len(unclear) else f"{settled:,} of the unclear cases"
    return f"About {runs:,} runs of each side should settle {which}."


def certainty(
    experiment: ExperimentResult, cells: Iterable[CellResult], *, is_alone: bool = False
) -> str:
    is_alone |= not experiment.description["holds_together"]
    promise = _EACH_ALONE if is_alone else _NO_LUCK
    cells = list(dict.fromkeys(cells))
    runs = sorted(each.judged for each in cells)
    span = " to ".join(dict.fromkeys(f"{each:,}" for each in (runs[0], runs[-1])))
    text = f"Each case was measured {'once' if span == '1' else f'{span} times'}"
    if not experiment.clock.has_cpu_time:
        text += f" {experiment.clock.phrase}, on which computing takes no time"
    return f"{text}; {promise if runs[-1] >= 5 else 'it takes five runs to be sure of anything'}."
