"""Which cells to compare: those that differ in protocol, perhaps in client, and in nothing else."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from analysis.groups import alike
from analysis.results import CellResult, ExperimentResult
from analysis.statistics import CONFIDENCE, Ratio, Summary, ratio


@dataclass(frozen=True)
class Pair:
    newer: CellResult
    older: CellResult
    metric: str
    confidence: float = CONFIDENCE

    @functools.cached_property
    def summaries(self) -> tuple[Summary, Summary] | None:
        """None if they can't be compared."""
        over, under = (
            cell.summary(self.metric, self.confidence) for cell in (self.newer, self.older)
        )
        return (over, under) if over and under else None

    @property
    def ratio(self) -> Ratio:
        return ratio(*self.summaries) if self.summaries else Ratio(None, None)


def side(experiment: ExperimentResult) -> tuple[str, str]:
    """The factors in which a pair's cells may differ."""
    return "client", experiment.contrast.column


def protocol_pairs(experiment: ExperimentResult, metric: str | None = None) -> Iterator[Pair]:
    """Across the experiment's contrast, which for most is the protocol."""
    column, order = experiment.contrast.column, list(experiment.contrast.order)
    others = [each for each in experiment.columns if each not in side(experiment)]
    cells = [cell for cell in experiment.measured if cell.factors.get(column) in order]
    ranks = {cell: order.index(cell.factors[column]) for cell in cells}
    seen = set()
    for group in alike(cells, others, side(experiment)):
        for newer in group:
            for older in _counterparts(newer, group, ranks):
                if (newer, older) not in seen:
                    seen.add((newer, older))
                    yield Pair(newer, older, metric or experiment.metric)


def _counterparts(
    newer: CellResult, cells: list[CellResult], ranks: dict[CellResult, int]
) -> list[CellResult]:
    """The same client with an older protocol, or else every client of the next older one."""
    older = [cell for cell in cells if ranks[cell] < ranks[newer]]
    own = [cell for cell in older if cell.factors.get("client") == newer.factors.get("client")]
    nearest = max((ranks[cell] for cell in older), default=None)
    return own or [cell for cell in older if ranks[cell] == nearest]


def corrected_pairs(experiment: ExperimentResult, metric: str) -> list[Pair]:
    """With intervals so wide that all of the experiment's hold together (Bonferroni)."""
    pairs = list(protocol_pairs(experiment, metric))
    confidence = 1 - (1 - CONFIDENCE) / max(len(pairs) * len(experiment.compared), 1)
    return [dataclasses.replace(pair, confidence=confidence) for pair in pairs]
