"""Which cells get more runs: those of the questions that their results have left open."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from analysis.results import CellResult, Results
from analysis.stats.comparison import Comparison, Comparisons
from analysis.stats.medians import STEPS, is_narrow
from analysis.stats.outcomes import Outcome
from quiclab.plan import PlannedCell

BUDGET_S = 180.0  # for --runs auto, unless the user gives one
_MOST_STEPS = 3  # at once
_IN_A_ROW = 4  # of the slowest trials, whose time a quicker cell may fill


class Question(NamedTuple):
    cells: Sequence[CellResult]
    is_settled: bool
    has_hope: bool = True  # that more runs will settle it
    least_runs: int = 0  # without which it has no interval

    @classmethod
    def of(cls, comparison: Comparison) -> "Question":
        is_settled = comparison.outcome is not Outcome.UNCLEAR
        return cls(comparison.cells, is_settled, comparison.can_be_settled, comparison.least_runs)


Questions = Callable[[Results], Iterator[Question]]


def of_reports(results: Results) -> Iterator[Question]:
    for experiment in results.experiments:
        yield from map(Question.of, Comparisons(experiment).leading)


class Look(NamedTuple):
    settled: int
    questions: int
    wanted: list[PlannedCell]  # with the runs that each should have next
    is_owed: bool  # as some have too few for any answer


def _trial_s(planned: PlannedCell) -> float:
    cost = planned.experiment.cost(planned.cell)
    return max(cost.measured_s + cost.setup_cpu_s, 0.1)


def _next_step(done: int, most_runs: float) -> int:
    """A quick cell skips steps, or it would wait for the slowest trials before each of them."""
    first, *further = [each for each in STEPS if each > done][:_MOST_STEPS] or [2 * done]
    return max([first, *(each for each in further if each - done <= most_runs)])


def look(plan: Sequence[PlannedCell], results: Results, ask: Questions) -> Look:
    planned = {each.id: each for each in plan}
    automatic = {each.id for each in plan if each.is_auto and not each.precision_pct}
    questions = [e for e in ask(results) if all(cell.stored.id in automatic for cell in e.cells)]
    for each in plan:
        if each.precision_pct:
            cell, metric = results.cells[each.id], each.experiment.metrics[0].column
            is_settled = is_narrow(cell.summary(metric), each.precision_pct)
            questions.append(Question([cell], is_settled, bool(cell.values(metric))))

    wanted, owed = dict[str, int](), dict[str, int]()
    unsettled = [each for each in questions if each.has_hope and not each.is_settled]
    lengths_s = [max(_trial_s(planned[e.stored.id]) for e in each.cells) for each in unsettled]
    slowest_s = max(lengths_s, default=0)
    for question, trial_s in zip(unsettled, lengths_s, strict=True):
        done = min(len(cell.trials) for cell in question.cells)
        step = _next_step(done, _IN_A_ROW * slowest_s / trial_s)
        chosen, step = (owed, question.least_runs) if done < question.least_runs else (wanted, step)
        for cell in question.cells:
            runs = min(step, planned[cell.stored.id].most_runs)
            if runs > len(cell.trials):
                chosen[cell.stored.id] = max(runs, chosen.get(cell.stored.id, 0))
    cells = [dataclasses.replace(planned[e], runs=runs) for e, runs in (owed or wanted).items()]
    return Look(sum(each.is_settled for each in questions), len(questions), cells, bool(owed))
