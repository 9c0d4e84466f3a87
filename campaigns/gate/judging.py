"""How each scenario stands, and which should get more runs."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from analysis.report.differences import budgets_of, parts_of
from analysis.results import CellResult, Results
from analysis.stats.comparison import Comparison
from analysis.stats.medians import LEAST_RUNS
from campaigns.gate.cases import Case
from campaigns.gate.checks import Checked
from campaigns.stopping import Question
from quiclab.trial import Status
from quiclab.units import counted

PASSED, REGRESSED, UNTESTED, INAPPLICABLE = "passed", "regressed", "untested", "not applicable"
_NAMING_RUNS = 15
OUT_OF_TIME = f"the time ran out before each build had {LEAST_RUNS} runs"


@dataclass(frozen=True)
class Judged:
    case: Case
    base: CellResult
    new: CellResult
    checked: Sequence[Checked]  # those that have values

    @functools.cached_property
    def standing(self) -> tuple[str, str]:
        """With the reason, unless that lies in its checks."""
        sides = {"the base": self.base, "the new build": self.new}
        lacking = [name for name, each in sides.items() if not each.is_supported and each.trials]
        if lacking:
            reason = sides[lacking[0]].trials[0].reason
            return (
                (INAPPLICABLE, reason)
                if lacking[1:] and self.case.is_optional
                else (UNTESTED, f"{lacking[0]} can't run it: {reason}")
            )
        if any(each.is_regression for each in self.checked):
            return REGRESSED, ""
        for name, cell in sides.items():
            if cell.judged < LEAST_RUNS:
                invalid = next((e for e in cell.trials if e.status is Status.INVALID), None)
                few = f"{name} had only {counted(cell.judged, 'valid run')}"
                return UNTESTED, f"{few}: {invalid.reason}" if invalid else OUT_OF_TIME
        if not self.checked:
            reason = f"both builds failed in every run: {self.new.trials[0].reason}"
            return INAPPLICABLE if self.case.is_optional else UNTESTED, reason
        if doubt := next((each for each in self.checked if each.is_doubtful), None):
            return (
                UNTESTED,
                f"it looks worse, and the time ran out before that was settled ({doubt.sentence})",
            )
        return PASSED, ""

    @property
    def changes(self) -> list[str]:
        """A changed behaviour comes before its effects."""
        found = sorted(
            (e for e in self.checked if e.is_regression), key=lambda e: not e.check.is_trait
        )
        return [each.sentence + self._why(each) for each in found]

    def _why(self, checked: Checked) -> str:
        if checked.comparison.is_settled_by_failures:
            return next(
                (f" ({e.reason})" for e in self.new.trials if e.status is Status.FAILED), ""
            )
        new, base = budgets_of(Comparison(self.new, self.base, (), checked.check.name, 1, 0))
        return f" ({parts})" if new and base and (parts := parts_of(new, base)) else ""


def judge(cases: Sequence[Case], results: Results, margin_pct: float) -> list[Judged]:
    def each_check(case: Case, among: int) -> list[Checked]:
        base, new = results.cells[case.base.id], results.cells[case.new.id]
        found = (Checked.of(check, base, new, among, margin_pct) for check in case.checks)
        return [each for each in found if each.has_values]

    among = max(sum(len(each_check(each, 1)) for each in cases), 1)
    return [
        Judged(e, results.cells[e.base.id], results.cells[e.new.id], each_check(e, among))
        for e in cases
    ]


def questions(cases: Sequence[Case], margin_pct: float, results: Results) -> Iterator[Question]:
    """Runs go to glaring suspects, then to what has too few, to other suspects, and then to all."""
    judged = judge(cases, results, margin_pct)
    judged = [e for e in judged if not (e.case.base.unsupported or e.case.new.unsupported)]
    has_regressed = any(own.is_regression for each in judged for own in each.checked)

    def urgency(each: Judged) -> int:
        runs = min(len(each.base.trials), len(each.new.trials))
        suspects = [own for own in each.checked if own.is_suspect]
        is_glaring = any(own.is_glaring for own in suspects)
        if runs < _NAMING_RUNS and is_glaring:
            return 4
        if runs < LEAST_RUNS:
            return 3
        # With a regression in hand, more runs only serve to name its cause.
        if suspects and (not has_regressed or runs < _NAMING_RUNS * (1 + is_glaring)):
            return 2
        return int(not has_regressed and any(own.is_open for own in each.checked))

    urgencies = list(map(urgency, judged))
    for each, own in zip(judged, urgencies, strict=True):
        yield Question((each.base, each.new), not own, own == max(urgencies), LEAST_RUNS)
