"""What the gate holds two builds to, and how each of those comparisons stands."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from analysis.results import CellResult
from analysis.stats.comparison import Comparison
from analysis.stats.medians import LEAST_RUNS
from analysis.stats.outcomes import Outcome
from quiclab.engine.store import StoredTrial
from quiclab.experiment import Metric
from quiclab.trial import Status

_VALUE = "value"
_MOSTLY = 0.75  # of the runs, for a difference to be worth more of them


@dataclass(frozen=True)
class Check:
    words: str
    name: str  # of a column, or of a trait
    unit: str = ""
    better: Literal["lower", "higher"] | None = None  # None: any change of behaviour counts
    margins: float = 1  # so many times the gate's, for what is noisy or matters less
    floor: float = 0  # added to both sides, or a ratio of two tiny values would count
    scale: float = 1  # for showing it
    is_trait: bool = False
    must_have: bool = False  # a run without a value, or with a false one, has failed it
    is_yes_or_no: bool = False

    def values(self, cell: CellResult) -> Iterator[StoredTrial]:
        """As runs of their own, which have only this value."""
        judged = [each for each in cell.trials if each.status in (Status.OK, Status.FAILED)]
        if self.is_trait:
            for number, value in enumerate(cell.traits.get(self.name, ())):
                yield dataclasses.replace(
                    judged[0], seed=number, status=Status.OK, metrics={_VALUE: value + self.floor}
                )
            return
        for trial in judged:
            value = trial.metrics.get(self.name)
            is_lacking = self.must_have and (value is None or (self.is_yes_or_no and not value))
            if trial.status is Status.FAILED or is_lacking:
                yield dataclasses.replace(trial, status=Status.FAILED, metrics={})
            elif value is not None:
                own = 1 if self.is_yes_or_no else value + self.floor
                yield dataclasses.replace(trial, metrics={_VALUE: own})

    def of(self, cell: CellResult) -> CellResult:
        metrics = {_VALUE: Metric(_VALUE, "", better=self.better, bounds=(0, None))}
        return dataclasses.replace(
            cell,
            trials=list(self.values(cell)),
            metrics=metrics,
            has_luck=cell.has_luck and not self.is_trait,
        )


@dataclass(frozen=True)
class Checked:
    check: Check
    comparison: Comparison  # of the new build against the base

    @classmethod
    def of(
        cls, check: Check, base: CellResult, new: CellResult, among: int, margin_pct: float
    ) -> "Checked":
        return cls(
            check,
            Comparison(
                check.of(new), check.of(base), (), _VALUE, among, check.margins * margin_pct
            ),
        )

    @property
    def has_values(self) -> bool:
        return all(self.comparison.runs) and self.comparison.failed != self.comparison.runs

    @property
    def is_regression(self) -> bool:
        return self.comparison.outcome in (Outcome.WORSE, Outcome.LOWER, Outcome.HIGHER)

    @property
    def is_open(self) -> bool:
        return self.comparison.outcome is Outcome.UNCLEAR and self.comparison.can_be_settled

    def _worsening(self, ratio: float) -> float:
        """As a factor above 1."""
        inverse = 1 / ratio if ratio else math.inf
        return {"lower": ratio, "higher": inverse, None: max(ratio, inverse)}[self.check.better]

    @property
    def looks_worse(self) -> bool:
        value = self.comparison.ratio.value
        return value is not None and self._worsening(value) > 1 + self.comparison.margin_pct / 100

    @property
    def is_glaring(self) -> bool:
        """Worse by twice its margin, or without a ratio, as where only one build fails."""
        value = self.comparison.ratio.value
        return value is None or self._worsening(value) > 1 + self.comparison.margin_pct / 50

    @functools.cached_property
    def is_suspect(self) -> bool:
        """Not settled, but so that further runs go here first."""
        comparison = self.comparison
        if comparison.outcome is not Outcome.UNCLEAR or not self.has_values:
            return False
        newer, older = (
            bad / runs for bad, runs in zip(comparison.failed, comparison.runs, strict=True)
        )
        if newer - older > 1 - _MOSTLY or (
            newer and not older and comparison.runs[0] < 3 * LEAST_RUNS
        ):
            return True
        return self.looks_worse and comparison.share_on_its_side >= _MOSTLY

    @property
    def is_doubtful(self) -> bool:
        """Too few runs don't clear a build that was worse in each, or that alone failed often."""
        comparison = self.comparison
        fails_alone = not comparison.failed[1] and 2 * comparison.failed[0] >= comparison.runs[0]
        return self.is_suspect and (
            fails_alone or (self.looks_worse and comparison.share_on_its_side == 1)
        )

    @functools.cached_property
    def unseen_pct(self) -> float | None:
        """The largest worsening that its runs leave room for, at 95 % for this check alone."""
        new, base = (dataclasses.replace(e, is_sequential=False) for e in self.comparison.cells)
        alone = dataclasses.replace(self.comparison, newer=new, older=base, among=1)
        if not alone.ratio.interval:
            return None
        most = 100 * (max(map(self._worsening, alone.ratio.interval)) - 1)
        return max(most, self.comparison.margin_pct) if most < math.inf else None

    def _medians(self) -> list[float | None]:
        found = (each.values(_VALUE) for each in self.comparison.cells[::-1])
        return [
            self.check.scale * (statistics.median(e) - self.check.floor) if e else None
            for e in found
        ]

    @property
    def sentence(self) -> str:
        comparison, (before, after) = self.comparison, self._medians()
        (new_failed, old_failed), (new_runs, old_runs) = comparison.failed, comparison.runs
        is_by_failures = (
            comparison.is_settled_by_failures
            or comparison.ratio.value is None
            or self.check.is_yes_or_no
        )
        if is_by_failures or before is None or after is None:
            verb = (
                "never came" if self.check.must_have and not self.check.is_yes_or_no else "failed"
            )
            return (
                f"{self.check.words}: {verb} in {new_failed} of {new_runs} runs, "
                f"against {old_failed} of {old_runs} before"
            )
        return (
            f"{self.check.words}: {_number(before)} to {_number(after)} {self.check.unit}".strip()
        )

    def as_data(self) -> dict[str, Any]:
        comparison, (before, after) = self.comparison, self._medians()
        low, high = comparison.ratio.interval or (None, None)
        return {
            "check": self.check.words,
            "sentence": self.sentence,
            "metric": self.check.name,
            "outcome": str(comparison.outcome),
            "is_regression": self.is_regression,
            "base": _finite(before),
            "new": _finite(after),
            "ratio": _finite(comparison.ratio.value),
            "low": _finite(low),
            "high": _finite(high),
            "runs": comparison.runs[::-1],
            "failed": comparison.failed[::-1],
            "could_have_seen_pct": _finite(self.unseen_pct),
        }


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.3g}"


def _finite(value: float | None) -> float | None:
    return round(value, 4) if value is not None and math.isfinite(value) else None
