"""A report's first screen: at most three sentences, one figure, and how sure they are."""

from analysis.report.answer import comparisons, levels, moves
from analysis.report.answer.parts import Answer
from analysis.results import ExperimentResult
from analysis.view import View


def answer(experiment: ExperimentResult, view: View) -> Answer:
    if baseline := view.baselines.get(experiment.name):
        chosen = comparisons.against(experiment, *baseline, view.margin_pct)
        return chosen or levels.answer(experiment)
    return (
        moves.answer(experiment, view.margin_pct)
        or comparisons.of_contrast(experiment, view.margin_pct)
        or levels.answer(experiment)
    )
