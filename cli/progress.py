"""A progress bar on a terminal, and a line for each trial anywhere else."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from analysis.labels import describe, varying
from campaigns.campaign import Campaign
from cli.display import more_runs
from quiclab.engine.scheduler import Observer
from quiclab.plan import PlannedCell
from quiclab.trial import Status, Trial
from quiclab.units import counted


class _Lines(Observer):
    def __init__(self, campaign: Campaign) -> None:
        self.out, self.settled, self._more = campaign.out, "", more_runs(campaign)
        self.counts: Counter[Status] = Counter()
        self._columns = {
            name: varying(each.factors for each in cells)
            for name, cells in campaign.by_experiment().items()
        }

    def say(self, line: str) -> None:
        print(line, flush=True)

    def started(self, left: int, stored: int) -> None:
        if not self.settled:
            earlier = f"; {stored:,} already there" if stored else ""
            self.say(f"{counted(left, 'trial')} to run into {self.out}{earlier}{self._more}")

    def looked(self, settled: int, questions: int) -> None:
        if questions:
            self.settled = f"{settled:,} of {questions:,} settled"
            self.show_settled()

    def show_settled(self) -> None:
        self.say(f"{self.settled} after {counted(self.counts.total(), 'trial')}")

    def finished(self, planned: PlannedCell, trial: Trial, left: int) -> None:
        self.counts[trial.outcome.status] += 1
        done = self.counts.total()
        self.say(f"[{done}/{done + left}] {self.line(planned, trial)}")

    def repeating(self, planned: PlannedCell, trial: Trial) -> None:
        self.say(f"will repeat {self.line(planned, trial)}")

    def line(self, planned: PlannedCell, trial: Trial) -> str:
        outcome, metric = trial.outcome, planned.experiment.metrics[0].column
        result = outcome.reason or f"{metric} {outcome.metrics[metric]:.4g}"
        cell = describe(trial.cell, self._columns[planned.experiment.name])
        return f"{trial.id} {outcome.status} ({cell or planned.experiment.name}): {result}"


class _Steps(_Lines):
    """For a command whose own verdict tells of the trials."""

    def started(self, left: int, stored: int) -> None:
        """Its steps do."""

    def finished(self, planned: PlannedCell, trial: Trial, left: int) -> None:
        self.counts[trial.outcome.status] += 1


class _Bar(_Lines):
    def __init__(self, campaign: Campaign) -> None:
        super().__init__(campaign)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
        )
        # No thread refreshes it, because lanes are forked from this process.
        self.bar = Progress(
            *columns,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
            console=Console(),
        )
        self._task = self.bar.add_task("")

    def say(self, line: str) -> None:
        self.bar.console.print(line, markup=False, highlight=False)

    def started(self, left: int, stored: int) -> None:
        super().started(left, stored)
        self.bar.update(self._task, total=self.counts.total() + left)
        self.bar.start()

    def show_settled(self) -> None:
        """The bar does."""

    def finished(self, planned: PlannedCell, trial: Trial, left: int) -> None:
        self.counts[trial.outcome.status] += 1
        self.bar.update(self._task, completed=self.counts.total(), total=self.counts.total() + left)
        if trial.outcome.status is not Status.OK:
            self.say(self.line(planned, trial))

    def repeating(self, planned: PlannedCell, trial: Trial) -> None:
        """The closing summary counts these."""

    def tick(self, lanes: int) -> None:
        counts = [f"{count} {status}" for status, count in sorted(self.counts.items())]
        parts = filter(None, [self.settled, *counts, f"{lanes} running"])
        self.bar.update(self._task, description=", ".join(parts))
        self.bar.refresh()


@contextmanager
def progress(campaign: Campaign, *, is_brief: bool = False) -> Iterator[Observer]:
    if not sys.stdout.isatty():
        yield (_Steps if is_brief else _Lines)(campaign)
        return
    observer = _Bar(campaign)
    try:
        yield observer
        observer.tick(0)
    finally:
        if observer.bar.live.is_started:
            observer.bar.stop()
