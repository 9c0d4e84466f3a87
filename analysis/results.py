"""A store's trials, grouped by experiment and cell. Series and evidence stay on the disk."""

import dataclasses
import functools
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from analysis.derived import derived, read_trials
from analysis.labels import distinguishing, unit_of
from analysis.stats.medians import STEPS, Summary, shared_confidence, summarise_trials
from quiclab.clocks import REAL, Clock
from quiclab.engine.store import Store, StoredCell, StoredTrial
from quiclab.experiment import Contrast, Metric
from quiclab.trial import READING, Status
from quiclab.units import counted

OF_A_NETWORK = ("rate_mbit", "rate_up_mbit", "delay_ms", "satellite_change_s")


@dataclass(eq=False)
class CellResult:
    stored: StoredCell
    trials: list[StoredTrial]
    ignores_loss: bool = False  # in most trials, its sender did not slow down as it should
    metrics: Mapping[str, Metric] = field(default_factory=dict)  # its experiment's
    quirks: tuple[str, ...] = ()  # what the sender's adapter says that a reader has to know
    traits: Mapping[str, list[Any]] = field(default_factory=dict)  # as its ok trials showed them
    has_luck: bool = False  # its trials' seeds decided what befell their packets
    is_sequential: bool = False  # its results decided when its runs ended

    @property
    def looks(self) -> int:
        """Each look is a chance to stop at a lucky moment, so intervals have to hold at all."""
        return len(STEPS) if self.is_sequential else 1

    @property
    def factors(self) -> dict[str, Any]:
        return self.stored.factors

    @property
    def is_supported(self) -> bool:
        return any(trial.status is not Status.UNSUPPORTED for trial in self.trials)

    def count(self, status: Status) -> int:
        return sum(trial.status is status for trial in self.trials)

    @property
    def judged(self) -> int:
        """Its trials that say something of the programs."""
        return self.count(Status.OK) + self.count(Status.FAILED)

    def summary(self, column: str, among: int = 1) -> Summary | None:
        """`among` counts the intervals that have to hold together."""
        metric = self.metrics.get(column)
        if metric and (per_ms := {" s": 0.001, " ms": 1}.get(unit_of(column))):
            # An interval may reach beyond the runs, but no answer comes within a round trip.
            least = max(metric.bounds[0] or 0, self._round_trip_ms * per_ms)
            metric = dataclasses.replace(metric, bounds=(least, metric.bounds[1]))
        return summarise_trials(self.trials, column, shared_confidence(among * self.looks), metric)

    @property
    def _round_trip_ms(self) -> float:
        own = (self.factors.get(f"delay_{way}_ms") for way in ("down", "up"))
        return sum((self.factors.get("delay_ms") or 0) if each is None else each for each in own)

    @property
    def sender(self) -> str | None:
        """The server that answered the client."""
        return "envoy" if self.factors.get("topology") == "proxy" else self.factors.get("server")

    def trait(self, name: str) -> Any:
        """The median of what was seen, or None."""
        seen = self.traits.get(name)
        return statistics.median_low(seen) if seen else None

    @property
    def holdups(self) -> list[str]:
        """Those that most of its trials had."""
        counts = Counter(self.traits.get("holdups", ()))
        return [name for name, count in counts.items() if 2 * count > self.count(Status.OK)]

    def values(self, column: str) -> list[float]:
        """With each time-out at its limit."""
        found = (trial.metrics.get(column) for trial in self.trials)
        return [value for value in found if isinstance(value, int | float)]

    def usual(self, column: str) -> str | None:
        """The most common value of a metric that is text."""
        counts = Counter(trial.metrics[column] for trial in self.trials if column in trial.metrics)
        return str(counts.most_common(1)[0][0]) if counts else None

    def texts(self, column: str) -> set[str]:
        return {str(trial.metrics[column]) for trial in self.trials if column in trial.metrics}

    def typical(self, column: str) -> StoredTrial | None:
        """The trial at the median, or a failed one if there is nothing else to look at."""
        timed = [trial for trial in self.trials if trial.metrics.get(column) is not None]
        if timed:
            return sorted(timed, key=lambda trial: trial.metrics[column])[len(timed) // 2]
        return next((trial for trial in self.trials if trial.status is Status.FAILED), None)


@dataclass
class ExperimentResult:
    name: str
    description: dict[str, Any]
    cells: list[CellResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # its workload's caveats, and its traces
    cpu_bound: int = 0  # ok trials in which one thread filled a core
    unchecked: int = 0  # ok trials that the lab neither checked nor audited
    clock: Clock = REAL

    @property
    def metric(self) -> str:
        return str(next(iter(self.description["metrics"])))

    @property
    def headline(self) -> str:
        """The metric that a report opens with, if its trials have it."""
        chosen = self.description.get("headline") or ""
        return chosen if any(cell.values(chosen) for cell in self.cells) else self.metric

    @property
    def compared(self) -> list[str]:
        """The metrics for which pairs are compared."""
        return [self.metric, *self.description["compared"]]

    @functools.cached_property
    def metrics(self) -> dict[str, Metric]:
        labels, scales = self.description["metrics"], self.description["scales"]
        return {
            column: Metric(column, labels[column], better=better, bounds=tuple(bounds))
            for column, (better, bounds) in scales.items()
        }

    @functools.cached_property
    def optional(self) -> set[str]:
        """The factors for which being unset is a setting, and not a sign that they don't apply."""
        return set(self.description["optional"])

    @functools.cached_property
    def contrast(self) -> Contrast:
        return Contrast(**self.description["contrast"])

    @functools.cached_property
    def measured(self) -> list[CellResult]:
        return [cell for cell in self.cells if cell.is_supported]

    @functools.cached_property
    def columns(self) -> list[str]:
        """The factors that tell its measured cells apart."""
        return [each for each in self._varying if each not in self.implied]

    def columns_but(self, *left_out: str) -> list[str]:
        return [each for each in self.columns if each not in left_out]

    @functools.cached_property
    def implied(self) -> set[str]:
        """Those that vary only because they come with a named network or a scenario."""
        name = "scenario" if "scenario" in self._varying else "network"
        if name not in self._varying:
            return set()

        def kinds(column: str) -> int:
            return len({(e.factors[name], e.factors.get(column)) for e in self.measured})

        columns = OF_A_NETWORK if name == "network" else self._varying
        return {each for each in columns if each != name and kinds(each) == kinds(name)}

    @functools.cached_property
    def _varying(self) -> list[str]:
        return distinguishing([cell.factors for cell in self.measured], self.optional)


@dataclass
class Results:
    experiments: list[ExperimentResult]
    discarded: list[tuple[str, str]]

    @functools.cached_property
    def cells(self) -> dict[str, CellResult]:
        return {cell.stored.id: cell for each in self.experiments for cell in each.cells}

    def tally(self) -> str:
        cells = self.cells.values()
        counts = Counter(trial.status for cell in cells for trial in cell.trials)
        parts = [f"{counts[status]:,} {status}" for status in Status if counts[status]]
        text = counted(counts.total(), "trial")
        if self.experiments and (phrase := self.experiments[0].clock.phrase):
            text += f" {phrase}"
        text += f": {', '.join(parts)}." if parts else "."
        if self.discarded:
            text += f" Tries that the lab disturbed, and repeated: {len(self.discarded):,}."
        missing = sum(max(0, cell.stored.runs - len(cell.trials)) for cell in cells)
        return text + (
            f" Unfinished: {counted(missing, 'planned trial')} still to run." if missing else ""
        )


def _trace_notes(store: Store, experiment: ExperimentResult) -> list[str]:
    used = tuple(
        {
            f"{READING} {path} ({way})"
            for cell in experiment.cells
            for way in ("down", "up")
            if (path := cell.factors.get(f"trace_{way}"))
        }
    )
    return [f"{name} is {text}" for name, text in store.settings().items() if name.startswith(used)]


def load(store: Store) -> Results:
    experiments = {
        name: ExperimentResult(name, description, clock=store.clock())
        for name, description in store.experiments().items()
    }
    known = derived(store)
    is_seeded = store.settings().get("--link") != "netem" or store.clock().has_own_kernel
    for cell in store.cells():
        experiment, trials = experiments[cell.experiment], read_trials(store, cell)
        causes = [cause for each in trials if (cause := known.causes.get(each.trial))]
        ignores_loss = 2 * sum(cause.ignores_loss for cause in causes) > len(causes)
        ran = next((each for each in trials if each.status in (Status.OK, Status.FAILED)), None)
        quirks = store.evidence(ran.trial).quirks if ran else ()
        traits = known.traits.get(cell.id, {})
        result = CellResult(cell, trials, ignores_loss, experiment.metrics, quirks, traits)
        result.has_luck = is_seeded and any(map(cell.factors.get, experiment.description["random"]))
        result.is_sequential = experiment.description["is_sequential"]
        experiment.cells.append(result)
    for name, experiment in experiments.items():
        experiment.notes = [*known.caveats.get(name, {}).values(), *_trace_notes(store, experiment)]
        experiment.cpu_bound, experiment.unchecked = known.cpu_bound[name], known.unchecked[name]
    return Results(list(experiments.values()), store.discarded())
