"""Spends a budget of time: on the verdict first, then on remedies, then on each segment."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from analysis.stats import audience
from campaigns.advice import remedies
from campaigns.advice.brief import Brief
from campaigns.advice.visitors import Visitors
from campaigns.measured import Measured
from quiclab.errors import OutOfTime
from quiclab.plan import PlannedCell
from quiclab.trial import Options, Status
from testbed.scenario import Scenario

_VERDICTS_SHARE = 0.85  # of the time, while remedies wait
_MOST_SEGMENT_RUNS = 15
_FIRST_LOAD_S, _FIRST_TRIES = 45, 2

Measure = Callable[[str, Sequence[PlannedCell], float], None]  # why, what, and until when


def by(visitors: Iterable[Visitors], *names: str) -> dict[tuple[str, ...], list[Visitors]]:
    found: dict[tuple[str, ...], list[Visitors]] = {}
    for each in visitors:
        found.setdefault(tuple(getattr(each, name) for name in names), []).append(each)
    return found


class Rounds:
    """Each step follows from what the folder holds, so a stopped run goes on where it was."""

    def __init__(
        self, brief: Brief, visitors: Sequence[Visitors], folder: Path, options: Options
    ) -> None:
        self.brief, self.visitors, self.folder, self._options = brief, visitors, folder, options
        self.cells = {cell.id: cell for each in visitors for cell in (each.before, each.after)}
        self.ran_out = False
        self.obstacle: str | None = None  # why nothing can be measured

    def measured(self) -> Measured:
        return Measured(self.folder, self.cells.values())

    def first_runs(self) -> list[PlannedCell]:
        return [dataclasses.replace(each, runs=audience.STEPS[0]) for each in self.cells.values()]

    def tests(self) -> list[remedies.Test]:
        if self.obstacle:
            return []
        finder = remedies.Finder(self.brief, self.visitors, self.measured(), self._options)
        found = [each for each in finder.remedies() if not each.cell.unsupported]
        return [remedies.test(e, self.folder, self.brief.margin_pct, len(found)) for e in found]

    def _load_once(self, measure: Measure, until: float) -> None:
        """Without HTTP/3 and on the quickest network, so that a failure is the site's own."""
        main = (each.before for each in self.visitors if each.task == self.visitors[0].task)
        cell = max(main, key=lambda each: Scenario.of(each.cell).forward.peak_mbit)
        patience_s = _FIRST_LOAD_S + 2 * cell.experiment.cost(cell.cell).measured_s
        end = min(time.monotonic() + patience_s, until)
        for runs in range(1, _FIRST_TRIES + 2):
            trials = self.measured().trials[cell.id]
            if any(each.status is Status.OK for each in trials):
                return
            if runs <= _FIRST_TRIES:
                with suppress(OutOfTime):
                    measure("A first try", [dataclasses.replace(cell, runs=runs)], end)
        reasons = (each.reason for each in trials)
        self.obstacle = next(reasons, "it was not over in the time for a first try")

    def run(self, measure: Measure, until: float) -> None:
        def finish(why: str, wanted: Callable[[], Sequence[PlannedCell]], end: float) -> None:
            while cells := wanted():
                if time.monotonic() >= end:
                    raise OutOfTime
                measure(why, cells, end)

        def for_verdict() -> list[PlannedCell]:
            return self._wanted(by(self.visitors, "task").values(), audience.STEPS[-1])

        def for_segments() -> list[PlannedCell]:
            return self._wanted(by(self.visitors, "task", "segment").values(), _MOST_SEGMENT_RUNS)

        def for_remedies() -> Sequence[PlannedCell]:
            return next((each.wanted for each in self.tests() if each.wanted), ())

        began = time.monotonic()
        self._load_once(measure, until)
        if self.obstacle:
            return
        try:
            measure("A first look at every kind of visitor", self.first_runs(), until)
            with suppress(OutOfTime):
                finish(
                    "Settling the verdict", for_verdict, began + _VERDICTS_SHARE * (until - began)
                )
            finish("Trying a remedy", for_remedies, until)
            finish("Settling the verdict", for_verdict, until)
            finish("Settling who gains and who loses", for_segments, until)
            finish("Trying a remedy", for_remedies, until)
        except OutOfTime:
            self.ran_out = True

    def _wanted(self, audiences: Iterable[Sequence[Visitors]], most: int) -> list[PlannedCell]:
        now, wanted = self.measured(), dict[str, int]()
        for visitors in audiences:
            groups = [each.group for each in visitors]
            if any(each.before != each.after for each in groups):
                wanted |= audience.runs_wanted(
                    groups, now.times, now.runs, self.brief.margin_pct, most
                )
        return [dataclasses.replace(self.cells[cell], runs=runs) for cell, runs in wanted.items()]
