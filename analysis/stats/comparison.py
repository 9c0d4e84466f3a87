"""The one judge of two cells. Each sentence, table, colour and file of a report asks it."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from analysis.results import CellResult, ExperimentResult
from analysis.stats import pairs
from analysis.stats.groups import differing_in
from analysis.stats.medians import (
    LEAST_RUNS,
    Ratio,
    Summary,
    median_of_ratios,
    ratio,
    runs_needed,
    shared_confidence,
)
from analysis.stats.outcomes import MARGIN_PCT, Outcome, of_ratio
from analysis.stats.pairs import Pair
from quiclab.engine.store import StoredTrial
from quiclab.trial import Status

# Failures are a second way to a false finding, so their test gets only a part of the error.
_STRICTER = 5
_MOST_PAIRED = 200  # runs of each side, where every one is held against every other


@dataclass(frozen=True)
class Comparison(Pair):
    """Of the newer side against the older."""

    metric: str
    among: int  # comparisons that have to hold together
    margin_pct: float

    @property
    def _chances(self) -> int:
        """To find something by luck, in this and the other comparisons."""
        return self.among * max(each.looks for each in self.cells)

    @property
    def least_runs(self) -> int:
        return runs_needed(self._chances)

    @functools.cached_property
    def summaries(self) -> tuple[Summary, Summary] | None:
        """None unless both medians are known. That of a side which mostly failed is not."""
        over, under = (cell.summary(self.metric, self.among) for cell in self.cells)
        if not over or not under or over.median_is_bound or under.median_is_bound:
            return None
        return over, under

    @functools.cached_property
    def paired_runs(self) -> list[tuple[StoredTrial, StoredTrial]]:
        """The trials that met the same bad luck, by their ratios. Two failures are left out."""
        if not self.summaries or not all(each.has_luck for each in self.cells):
            return []
        newer, older = (
            {e.seed: e for e in cell.trials if e.status in (Status.OK, Status.FAILED)}
            for cell in self.cells
        )
        found = [(newer[seed], older[seed]) for seed in newer if seed in older]
        found = [each for each in found if Status.OK in (each[0].status, each[1].status)]
        has_ratios = not any(math.isnan(self._ratio_of(each)) for each in found)
        return sorted(found, key=self._ratio_of) if has_ratios else []

    def _ratio_of(self, runs: tuple[StoredTrial, StoredTrial]) -> float:
        """A failure is infinitely worse. NaN if a value is 0, or if neither way is worse."""
        newer_failed, older_failed = (each.status is Status.FAILED for each in runs)
        if newer_failed or older_failed:
            if not self.better:
                return math.nan
            return math.inf if newer_failed == (self.better == "lower") else 0
        over, under = (each.metrics.get(self.metric) or 0 for each in runs)
        return over / under if min(over, under) > 0 else math.nan

    @property
    def better(self) -> str | None:
        return self.newer.metrics[self.metric].better

    @functools.cached_property
    def ratio(self) -> Ratio:
        """The median of the paired runs' ratios, or else the ratio of the medians.

        It has no interval while luck could have put each side's runs into one hump.
        """
        if self.paired_runs:
            ratios = list(map(self._ratio_of, self.paired_runs))
            found = median_of_ratios(ratios, shared_confidence(self._chances))
        else:
            found = ratio(*self.summaries) if self.summaries else Ratio(None, None)
        return found if self.has_enough_runs else Ratio(found.value, None)

    @functools.cached_property
    def share_on_its_side(self) -> float:
        """Of the paired runs, or else of all pairs of runs: those that differ as its ratio does."""
        if self.paired_runs:
            steps = [self._ratio_of(each) - 1 for each in self.paired_runs]
        else:
            newer, older = (each.values(self.metric)[:_MOST_PAIRED] for each in self.cells)
            steps = [over - under for over in newer for under in older]
        way = (self.ratio.value or 1) - 1
        return sum(each * way > 0 for each in steps) / max(len(steps), 1)

    @property
    def has_enough_runs(self) -> bool:
        return (len(self.paired_runs) or min(self.runs)) >= self.least_runs

    @functools.cached_property
    def failed(self) -> list[int]:
        return [cell.count(Status.FAILED) for cell in self.cells]

    @functools.cached_property
    def runs(self) -> list[int]:
        return [cell.judged for cell in self.cells]

    @functools.cached_property
    def is_settled_by_failures(self) -> bool:
        if not any(self.failed):
            return False
        # All on one side and none on the other is as unlikely as each side's runs in one hump.
        if self.has_enough_runs and self.failed in ([self.runs[0], 0], [0, self.runs[1]]):
            return True
        from scipy.stats import fisher_exact  # slow to load

        counts = [[bad, runs - bad] for bad, runs in zip(self.failed, self.runs, strict=True)]
        return bool(fisher_exact(counts).pvalue < 1 - shared_confidence(_STRICTER * self._chances))

    @functools.cached_property
    def outcome(self) -> Outcome:
        if self.is_settled_by_failures:
            newer, older = (bad / runs for bad, runs in zip(self.failed, self.runs, strict=True))
            return Outcome.WORSE if newer > older else Outcome.BETTER
        return of_ratio(self.ratio, self.margin_pct, self.better)

    @property
    def is_apart(self) -> bool:
        return self.outcome not in (Outcome.SAME, Outcome.UNCLEAR)

    @property
    def can_be_settled(self) -> bool:
        """Not if both sides always fail, say, or both count 0."""
        fail_unlike = self.failed[0] * self.runs[1] != self.failed[1] * self.runs[0]
        return self.ratio.value is not None or fail_unlike

    @property
    def runs_to_settle(self) -> int | None:
        """For each side, if the ratio stays. An interval narrows as the root of the runs."""
        runs, value = len(self.paired_runs) or min(self.runs), self.ratio.value
        if value is None or (any(self.failed) and runs >= LEAST_RUNS):
            return None
        if self.ratio.interval is None:
            return None if self.has_enough_runs else self.least_runs
        gap, margin = abs(math.log(value)), math.log1p(self.margin_pct / 100)
        down, up = (abs(math.log(end / value)) for end in self.ratio.interval)
        if gap > margin:
            excess = (up if value < 1 else down) / gap
        else:
            excess = max(down, up) / max(margin - gap, 1e-9)
        needed = max(runs * excess**2, runs + 1)
        step = 10 ** math.floor(math.log10(needed)) / (2 if needed >= 10 else 1)
        return int(math.ceil(needed / step) * step)


class Comparisons:
    """All of an experiment's, in families whose intervals hold together (Bonferroni).

    Two cells that meet in several families keep the width of the first, and so one outcome.
    """

    def __init__(
        self,
        experiment: ExperimentResult,
        margin_pct: float = MARGIN_PCT,
        baseline: tuple[str, object] | None = None,
    ) -> None:
        self.experiment, self.margin_pct = experiment, margin_pct
        self._widths: dict[tuple[frozenset[CellResult], str], int] = {}
        chosen = pairs.against(experiment, *baseline) if baseline else []
        self.against = self._family(chosen, [experiment.metric], len(chosen))
        contrast, moves = pairs.of_contrast(experiment), pairs.of_moves(experiment)
        among = len(contrast) * len(experiment.compared) + len(moves)
        self.contrast = self._family(contrast, experiment.compared, among)
        self.moves = self._family(moves, [experiment.metric], among)
        programs = pairs.of_programs(experiment)
        self.programs = self._family(programs, [experiment.metric], len(programs))

    def _family(
        self, found: Sequence[Pair], metrics: Iterable[str], among: int
    ) -> list[Comparison]:
        made, experiment = [], self.experiment
        among = among if experiment.description["holds_together"] else 1
        for metric in metrics:
            for pair in found:
                width = self._widths.setdefault((frozenset(pair.cells), metric), among)
                # A further metric may be one that these cells don't have.
                if metric == experiment.metric or any(e.values(metric) for e in pair.cells):
                    made.append(Comparison(*pair.cells, pair.sides, metric, width, self.margin_pct))
        return made

    def of_contrast(self, metric: str) -> list[Comparison]:
        return [each for each in self.contrast if each.metric == metric]

    @functools.cached_property
    def headline(self) -> list[Comparison]:
        """The newest protocol against the one before it, or each other value against the first."""
        experiment = self.experiment
        column, order = experiment.contrast.column, list(experiment.contrast.order)

        def rank(comparison: Comparison) -> tuple[int, ...]:
            newer, older = (order.index(each.factors[column]) for each in comparison.cells)
            return (newer, older) if column == "protocol" else (-older,)

        found = self.of_contrast(experiment.headline) or self.of_contrast(experiment.metric)
        best = max(map(rank, found), default=None)
        found = [each for each in found if rank(each) == best]
        return [each for each in found if "client" not in each.differing] or found

    @property
    def leading(self) -> list[Comparison]:
        """Those that the experiment was run for."""
        return self.moves + self.headline or self.programs

    def across_servers(self) -> list[list[Comparison]]:
        """Each comparison of protocols that was made with several servers, from the lowest."""
        if self.experiment.contrast.column != "protocol":
            return []
        groups = differing_in(self.experiment, "server")
        places = {cell: place for place, group in enumerate(groups) for cell in group}
        found: dict[object, list[Comparison]] = {}
        for each in sorted(self.contrast, key=lambda each: each.ratio.value or math.inf):
            rival = each.older.factors.get("client"), each.older.factors["protocol"]
            found.setdefault((each.metric, places[each.newer], str(rival)), []).append(each)
        return [group for _, group in sorted(found.items()) if len(group) > 1]


def are_apart(comparisons: Sequence[Comparison]) -> bool:
    """Whether two of their intervals are further from each other than the margin."""
    intervals = [each.ratio.interval for each in comparisons if each.ratio.interval]
    if not intervals:
        return False
    lows, highs = zip(*intervals, strict=True)
    return bool(max(lows) > min(highs) * (1 + comparisons[0].margin_pct / 100))
