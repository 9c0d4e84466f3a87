"""Which cells to compare: those that differ in protocol, perhaps in client, and in nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass

from analysis.results import CellResult, ExperimentResult
from analysis.statistics import Ratio, Summary, ratio

SIDE = ("client", "protocol")  # the factors in which a pair's cells may differ


@dataclass(frozen=True)
class Pair:
    newer: CellResult
    older: CellResult
    summaries: tuple[Summary, Summary] | None  # None if they can't be compared

    @property
    def ratio(self) -> Ratio:
        return ratio(*self.summaries) if self.summaries else Ratio(None, None)


def protocol_pairs(experiment: ExperimentResult) -> Iterator[Pair]:
    groups: dict[tuple[object, ...], list[CellResult]] = {}
    others = [column for column in experiment.columns if column not in SIDE]
    for cell in experiment.measured:
        if "protocol" in cell.factors:
            shared = (cell.factors.get(column) for column in others)
            groups.setdefault(tuple(shared), []).append(cell)
    for cells in groups.values():
        for newer in cells:
            for older in _counterparts(newer, cells):
                yield Pair(newer, older, _summaries(newer, older, experiment.metric))


def _counterparts(newer: CellResult, cells: list[CellResult]) -> list[CellResult]:
    """The same client with an older protocol, or else every client of the next older one."""
    older = [cell for cell in cells if cell.factors["protocol"] < newer.factors["protocol"]]
    own = [cell for cell in older if cell.factors.get("client") == newer.factors.get("client")]
    nearest = max((cell.factors["protocol"] for cell in older), default=None)
    return own or [cell for cell in older if cell.factors["protocol"] == nearest]


def _summaries(newer: CellResult, older: CellResult, column: str) -> tuple[Summary, Summary] | None:
    over, under = newer.summary(column), older.summary(column)
    return (over, under) if over and under else None
