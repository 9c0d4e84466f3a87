"""What a folder holds so far, for the commands that choose their next cells by it."""

import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from analysis.explain.columns import BUDGET
from analysis.results import CellResult
from quiclab.engine.folder import STORE
from quiclab.engine.store import Store, StoredCell, StoredTrial
from quiclab.evidence.packets import PacketFacts
from quiclab.plan import PlannedCell
from quiclab.trial import Status

FRESH_RUN = 1001  # from here on, runs only confirm what earlier ones chose


class Measured:
    def __init__(self, folder: Path, cells: Iterable[PlannedCell], *, fresh: bool = False) -> None:
        self._folder, self._cells = folder, {each.id: each for each in cells}
        self.trials: dict[str, list[StoredTrial]] = {each: [] for each in self._cells}
        if (folder / STORE).exists():
            with Store(folder) as store:
                for cell, kept in self.trials.items():
                    kept += [e for e in store.trials(cell) if (e.run >= FRESH_RUN) == fresh]
        self.runs = {cell: len(trials) for cell, trials in self.trials.items()}
        self.times = {cell: self._times(cell) for cell in self.trials}

    def _times(self, cell: str) -> dict[int, float]:
        """By run. A time-out counts at its limit."""
        metric = self._cells[cell].experiment.metrics[0].column
        timed = (each for each in self.trials[cell] if each.status is Status.OK or each.timed_out)
        return {each.run: each.metrics[metric] for each in timed if each.metrics.get(metric)}

    def run(self, cell: str, run: int) -> StoredTrial | None:
        return next((each for each in self.trials[cell] if each.run == run), None)

    def result(self, cell: str) -> CellResult:
        planned = self._cells[cell]
        experiment, factors = planned.experiment, dict(planned.factors)
        return CellResult(
            StoredCell(cell, experiment.name, factors, planned.runs, None),
            self.trials[cell],
            metrics={each.column: each for each in experiment.metrics},
            has_luck=any(each.is_random and factors[each.column] for each in experiment.factors),
        )

    def median(self, cell: str, metric: str) -> float | None:
        values = [e.metrics[metric] for e in self.trials[cell] if e.metrics.get(metric) is not None]
        return statistics.median(values) if values else None

    def failures(self, cell: str) -> list[StoredTrial]:
        return [each for each in self.trials[cell] if each.status is Status.FAILED]

    def facts(self, cell: str) -> list[PacketFacts]:
        with Store(self._folder) as store:
            ok = (each for each in self.trials[cell] if each.status is Status.OK)
            return [store.evidence(each.trial).packet_record or PacketFacts() for each in ok]

    def server_cpu_s(self, cell: str) -> float | None:
        """In the median, for a trial or for each of its requests."""
        if each_ms := self.median(cell, "server_cpu_ms_per_request"):
            return each_ms / 1000
        with Store(self._folder) as store:
            ok = (store.evidence(e.trial) for e in self.trials[cell] if e.status is Status.OK)
            used = [
                e.cpu_s["server"] for e in ok if e.measures != "requests" and "server" in e.cpu_s
            ]
        return statistics.median(used) if used else None

    def waits(self, cell: str, transport: str | None = None) -> dict[str, float]:
        """The time budget in the median, over its connections by their packets."""
        trials = [each for each in self.trials[cell] if each.status is not Status.INVALID]
        if not trials:
            return {}
        with Store(self._folder) as store:
            rows = (store.attachment(e.trial, "record.connections") for e in trials)
            spent = list(filter(None, (_weighted(each, transport) for each in rows)))
        return {e: statistics.median(each[e] for each in spent) for e in BUDGET} if spent else {}


def _weighted(rows: list[dict[str, Any]], transport: str | None) -> dict[str, float]:
    rows = [e for e in rows if transport in (None, e["transport"]) and e.get("link_s") is not None]
    packets = sum(each["packets"] for each in rows)
    return {e: sum(r[e] * r["packets"] for r in rows) / packets for e in BUDGET} if packets else {}
