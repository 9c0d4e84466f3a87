"""The same cells in two runs, as comparisons of the second run against the first."""

from dataclasses import dataclass

from analysis.labels import describe
from analysis.results import CellResult, ExperimentResult, Results
from analysis.stats.comparison import Comparison
from analysis.stats.outcomes import Outcome


@dataclass(frozen=True)
class Twins:
    comparisons: dict[str, Comparison]  # by the cell's label
    skipped: int  # cells that one run lacks
    untested: list[str]  # of those, the ones that the first run planned and could run
    differences: list[str]  # factors with one value in each run, but not the same one


def compare(first: Results, second: Results, margin_pct: float) -> Twins:
    cells: dict[str, tuple[CellResult, CellResult, str]] = {}
    differences: list[str] = []
    untested: list[str] = []
    others = {each.name: each for each in second.experiments}
    for experiment in first.experiments:
        other = others.get(experiment.name) or ExperimentResult(
            experiment.name, experiment.description
        )
        moved = _moved_factors(experiment, other)
        differences += [f"{column} was {was} and is {now}" for column, (was, now) in moved.items()]
        twins = {_key(cell, *moved): cell for cell in other.measured if cell.judged}
        for cell in (each for each in experiment.cells if each.is_supported or not each.trials):
            named = experiment.name, describe(cell.factors, experiment.columns)
            label, twin = ", ".join(filter(None, named)), twins.get(_key(cell, *moved))
            if twin and cell.judged and experiment.metric in other.metrics:
                cells[label] = twin, cell, experiment.metric
            else:
                untested.append(label)

    comparisons = {
        label: Comparison(after, before, (), metric, len(cells), margin_pct)
        for label, (after, before, metric) in cells.items()
    }
    most = max(sum(len(each.measured) for each in run.experiments) for run in (first, second))
    return Twins(comparisons, max(most - len(cells), len(untested)), untested, differences)


def fails(comparison: Comparison, limit_pct: float) -> bool:
    """Whether it is worse by so much. Too few runs to tell don't clear one that looks so,
    and a wide interval doesn't clear one that was worse in every run."""
    if comparison.is_settled_by_failures:
        return comparison.outcome is Outcome.WORSE
    if (value := comparison.ratio.value) is None:
        return not comparison.has_enough_runs and comparison.failed[0] > comparison.failed[1]
    worsening = value if comparison.better == "lower" else 1 / value
    is_always = comparison.share_on_its_side == 1
    is_judged = comparison.is_apart or is_always or not comparison.has_enough_runs
    return is_judged and worsening >= 1 + limit_pct / 100


def _key(cell: CellResult, *left_out: str) -> frozenset[object]:
    return frozenset((k, v) for k, v in cell.factors.items() if v is not None and k not in left_out)


def _moved_factors(
    first: ExperimentResult, second: ExperimentResult
) -> dict[str, tuple[object, object]]:
    moved = {}
    for column in first.description["factors"]:
        was, now = (
            {cell.factors.get(column) for cell in each.measured} for each in (first, second)
        )
        was, now = (each - {None} or each for each in (was, now))
        if len(was) == len(now) == 1 and was != now:
            moved[column] = was.pop(), now.pop()
    return moved
