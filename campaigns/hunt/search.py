"""Searches, shrinks and confirms. Each step follows from the seed and from what the folder holds,
so a stopped hunt runs through its stored trials at once, and goes on from there."""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy
from scipy.optimize import differential_evolution

from analysis.explain.causes import cause_of_budget
from analysis.explain.spans import Numbers
from analysis.stats.comparison import Comparison
from analysis.stats.medians import runs_needed
from analysis.stats.outcomes import Outcome
from campaigns.hunt.networks import DIMENSIONS, Network
from campaigns.measured import FRESH_RUN, Measured
from quiclab.engine.store import Store, StoredTrial
from quiclab.errors import OutOfTime
from quiclab.experiment import Experiment
from quiclab.plan import PlannedCell, Request, make_plan
from quiclab.trial import Options, Status

LEAST_RATIO = 1.5  # for a find
_POPULATION, _MOST_CAUSES, _RUNNERS_UP = 24, 4, 3
_SEARCHING, _SHRINKING = 0.55, 0.85  # of the budget, by which each ends
_PRICE = 0.05  # of each setting, in the logarithm of the ratio
_STRIKING = 5.0  # a find that is worse than this stays so while it is shrunk
_SHRINKING_RUNS = 3

Measure = Callable[[str, Sequence[PlannedCell], float], None]  # why, what, and until when


@dataclass(frozen=True)
class Find:
    network: Network
    cause: str
    comparison: Comparison  # on fresh seeds
    trial: StoredTrial  # the one at its median
    ratio: float
    is_bound: bool  # as most runs failed


class Hunt:
    def __init__(
        self,
        experiment: Experiment,
        sides: Sequence[Mapping[str, str]],
        options: Options,
        folder: Path,
        measure: Measure,
    ) -> None:
        """`sides` have the flags of the hunted server, and those of what it is held against."""
        self._experiment, self._sides, self._options = experiment, sides, options
        self._folder, self._measure = folder, measure
        self.tried: dict[Network, float] = {}  # with its ratio, on one seed

    def cells(self, network: Network) -> list[PlannedCell]:
        requests = (
            Request(self._experiment, values={**side, **network.flags}, runs=1)
            for side in self._sides
        )
        return [make_plan([each], self._options)[0] for each in requests]

    def run(self, budget_s: float) -> list[Find]:
        began = time.monotonic()
        self._search(began + _SEARCHING * budget_s)
        candidates = self._candidates()
        with suppress(OutOfTime):
            self._shrink(candidates, began + _SHRINKING * budget_s)
        return self._confirmed(list(dict.fromkeys(candidates)), began + budget_s)

    def _ratios(
        self, why: str, networks: Sequence[Network], runs: range, until: float
    ) -> list[float]:
        """The median of each one's runs."""
        pairs = list(map(self.cells, networks))
        cells = {e.id: dataclasses.replace(e, runs=runs[-1]) for pair in pairs for e in pair}
        stored = Measured(self._folder, cells.values())
        if any(stored.runs[each] < runs[-1] for each in cells):
            if time.monotonic() > until:
                raise OutOfTime
            self._measure(why, list(cells.values()), until)
            stored = Measured(self._folder, cells.values())
        return [
            statistics.median(
                self._ratio(*(stored.run(each.id, run) for each in pair)) for run in runs
            )
            for pair in pairs
        ]

    def _ratio(self, own: StoredTrial | None, other: StoredTrial | None) -> float:
        """A failure counts as the time limit. Where both fail, there is nothing to find."""
        if not own or not other or other.status is not Status.OK:
            return 1.0
        times = {Status.OK: own.metrics.get("time_s"), Status.FAILED: self._options.timeout_s}
        return float((times.get(own.status) or other.metrics["time_s"]) / other.metrics["time_s"])

    def _search(self, until: float) -> None:
        def costs(points: Numbers) -> Numbers:
            networks = [Network.at(each) for each in points.T.tolist()]
            worst = (
                f"; the worst takes {max(self.tried.values()):.1f} times as long"
                if self.tried
                else ""
            )
            ratios = self._ratios(
                f"{len(self.tried)} networks tried{worst}", networks, range(1, 2), until
            )
            self.tried |= zip(networks, ratios, strict=True)
            return numpy.array(
                [_PRICE * len(e.settings) - math.log(self.tried[e]) for e in networks]
            )

        dice = numpy.random.default_rng(self._options.seed)
        with suppress(OutOfTime):
            differential_evolution(
                costs,
                [(0, 1)] * DIMENSIONS,
                strategy="rand1bin",  # which keeps several causes in the population
                init=dice.random((_POPULATION, DIMENSIONS)),
                recombination=0.4,
                rng=dice,
                tol=0,
                polish=False,
                updating="deferred",
                vectorized=True,
            )

    def _cause(self, trial: StoredTrial | None) -> str:
        if not trial or trial.status is not Status.OK:
            return "failure"
        with Store(self._folder) as store:
            evidence = store.evidence(trial.trial)
        return (
            cause_of_budget(evidence, trial.metrics).name if evidence.packet_record else "unknown"
        )

    def _candidates(self) -> list[Network]:
        """The worst of each cause, and runners-up of the first, which may shrink further."""
        by_cause: dict[str, list[Network]] = {}
        for network in sorted(self.tried, key=lambda each: -self.tried[each]):
            if self.tried[network] >= LEAST_RATIO:
                own = self.cells(network)[0]
                cause = self._cause(Measured(self._folder, [own]).run(own.id, 1))
                by_cause.setdefault(cause, []).append(network)
        groups = list(by_cause.values())[:_MOST_CAUSES]
        others = [e for own in groups[:1] for e in own[1:] if self.tried[e] > _STRIKING]
        others.sort(key=lambda each: len(each.settings))
        return [each[0] for each in groups] + others[:_RUNNERS_UP]

    def _shrink(self, networks: list[Network], until: float) -> None:
        """In place, the worst first. Settings go in the order in which they matter least."""
        runs = range(1, _SHRINKING_RUNS + 1)
        for at, ratio in enumerate(self._ratios("Repeating the worst", networks, runs, until)):
            least = max(math.sqrt(ratio), min(0.8 * ratio, 1.1 * _STRIKING), LEAST_RATIO)
            why = f"Shrinking find {at + 1}"
            while ratio >= LEAST_RATIO and (whole := networks[at]).settings:
                alone = self._ratios(
                    why, [whole.without([e]) for e in whole.names], runs[:1], until
                )
                spare = [
                    name
                    for own, name in sorted(zip(alone, whole.names, strict=True), reverse=True)
                    if own >= least
                ]
                for count in dict.fromkeys(
                    e for e in (len(spare), len(spare) // 2, 1) if 0 < e <= len(spare)
                ):
                    if (
                        self._ratios(why, [smaller := whole.without(spare[:count])], runs, until)[0]
                        >= least
                    ):
                        networks[at] = smaller
                        break
                else:
                    break

    def _confirmed(self, networks: Sequence[Network], until: float) -> list[Find]:
        """Only runs that had no part in choosing a network count for it."""
        pairs, runs = list(map(self.cells, networks)), runs_needed(max(len(networks), 1))
        cells = [
            dataclasses.replace(e, first_run=FRESH_RUN, runs=runs) for pair in pairs for e in pair
        ]
        with suppress(OutOfTime):
            if cells:
                self._measure("Confirming on fresh seeds", cells, until)
        fresh, found = Measured(self._folder, cells, fresh=True), []
        for network, (own, other) in zip(networks, pairs, strict=True):
            sides = fresh.result(own.id), fresh.result(other.id)
            comparison = Comparison(*sides, (), "time_s", len(networks), 100 * (LEAST_RATIO - 1))
            if comparison.outcome is Outcome.WORSE:
                ranked = sorted(
                    ((self._ratio(e, fresh.run(other.id, e.run)), e) for e in sides[0].trials),
                    key=lambda e: e[0],
                )
                ratio, trial = ranked[(len(ranked) - 1) // 2]
                is_bound = trial.status is not Status.OK
                found.append(
                    Find(
                        network,
                        self._cause(trial),
                        comparison,
                        trial,
                        comparison.ratio.value or ratio,
                        is_bound,
                    )
                )
        return _by_cause(found)


def _by_cause(found: Sequence[Find]) -> list[Find]:
    """For each cause the worst find, and the simplest if that is another."""
    groups: dict[str, list[Find]] = {}
    for each in sorted(found, key=lambda each: -each.ratio):
        groups.setdefault(each.cause, []).append(each)
    kept = []
    for own in groups.values():
        simplest = min(own, key=lambda each: len(each.network.settings))
        kept += [own[0]] if simplest is own[0] else [own[0], simplest]
    return kept
