"""From the trials to the contents of advice.json."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from analysis.stats import audience, outcomes
from analysis.stats.medians import Ratio
from analysis.stats.outcomes import Outcome
from campaigns.advice.remedies import Test
from campaigns.advice.rounds import Rounds, by
from campaigns.advice.visitors import Visitors
from hosts.content.sites import library, owners
from hosts.servers import SERVERS
from hosts.stacks import SHIPPED
from quiclab.trial import Status

_OUTCOMES = {
    Outcome.BETTER: "faster",
    Outcome.WORSE: "slower",
    Outcome.SAME: "same",
    Outcome.UNCLEAR: "unclear",
}
_VERDICTS = {"faster": "switch", "slower": "stay", "same": "no_difference", "unclear": "unclear"}
_MOST_FAILED = 0.2  # of the trials, beyond which the others don't speak for all visitors
_LEAST_EXPLAINED = 0.3  # of a difference, for one wait to be named as its cause


def _ratio(ratio: Ratio | None) -> dict[str, float | None]:
    values = (ratio.value, *(ratio.interval or (None, None))) if ratio else (None,) * 3
    finite = (
        round(each, 4) if each is not None and math.isfinite(each) else None for each in values
    )
    return dict(zip(("ratio", "low", "high"), finite, strict=True))


class Conclusion:
    def __init__(self, rounds: Rounds) -> None:
        self._rounds, self._brief, self._measured = rounds, rounds.brief, rounds.measured()

    def as_data(self) -> dict[str, Any]:
        brief, measured = self._brief, self._measured
        tasks = [self._task(each) for each in by(self._rounds.visitors, "task").values()]
        verdict, ground = _verdict(tasks)
        if self._rounds.obstacle or all(each["median"]["ratio"] is None for each in tasks):
            verdict, ground = "unclear", "unmeasured"
        switch = SERVERS[brief.server].h3_switch if verdict == "switch" else None
        return {
            "verdict": verdict,
            "ground": ground,
            **{name: tasks[0]["median"][name] for name in ("ratio", "low", "high")},
            "site": brief.site,
            "own_hosts": brief.own_hosts or (brief.site and owners.guess(library.find(brief.site))),
            "discovery": brief.discovery,
            "server": brief.server,
            "server_settings": list(brief.serving),
            "obstacle": self._rounds.obstacle,
            "switch": switch and dataclasses.asdict(switch),
            "returning_pct": 100 * brief.returning,
            "margin_pct": brief.margin_pct,
            "budget_s": brief.budget_s,
            "budget_ran_out": self._rounds.ran_out,
            "trials": sum(measured.runs.values()),
            "tasks": tasks,
            "remedies": list(map(_remedy, self._rounds.tests())),
        }

    def _task(self, visitors: Sequence[Visitors]) -> dict[str, Any]:
        cells = {cell for each in visitors for cell in each.group[1:]}
        failures = [each for cell in sorted(cells) for each in self._measured.failures(cell)]
        return {
            "task": visitors[0].task,
            "metric": visitors[0].before.experiment.metrics[0].column,
            "size_bytes": visitors[0].before.cell.get("size_bytes"),
            "median": self._change(visitors, 0.5),
            "p75": self._change(visitors, 0.75),
            **self._use(visitors),
            "server_cpu_added_s": self._added_cpu_s(visitors),
            "failed": len(failures),
            "failure": failures[0].reason if failures else None,
            "segments": list(map(self._segment, by(visitors, "segment").values())),
        }

    def _added_cpu_s(self, visitors: Sequence[Visitors]) -> float | None:
        """For the average visit. No ratio, since a page's third parties share the host's kernel."""
        added_s = 0.0
        for each in visitors:
            if not (self._measured.runs[each.before.id] and self._measured.runs[each.after.id]):
                return None
            before, after = (self._measured.server_cpu_s(e.id) for e in (each.before, each.after))
            if before is None or after is None:
                return None
            added_s += each.share * (after - before)
        return round(added_s / sum(each.share for each in visitors), 6)

    def _change(self, visitors: Sequence[Visitors], quantile: float) -> dict[str, Any]:
        groups = [each.group for each in visitors]
        found = audience.change(groups, self._measured.times, quantile)
        if found is None:
            return {"outcome": "unclear", "before": None, "after": None, **_ratio(None)}
        is_alike = all(each.before == each.after for each in groups)
        ratio = Ratio(1, (1, 1)) if is_alike else found.ratio
        outcome = outcomes.of_ratio(ratio, self._brief.margin_pct)
        if not self._is_sound(visitors, found, outcome):
            outcome = Outcome.UNCLEAR
        times = {"before": round(found.before, 4), "after": round(found.after, 4)}
        return {"outcome": _OUTCOMES[outcome], **times, **_ratio(ratio)}

    def _is_sound(
        self, visitors: Sequence[Visitors], found: audience.Change, outcome: Outcome
    ) -> bool:
        """The side that is to be no worse must not owe that to failures or to the time limit."""
        for at, time, is_behind in (
            (1, found.before, Outcome.BETTER),
            (2, found.after, Outcome.WORSE),
        ):
            trials = [e for each in visitors for e in self._measured.trials[str(each.group[at])]]
            failed = [each for each in trials if each.status is Status.FAILED]
            limits = [value for e in failed if e.timed_out for value in e.metrics.values()]
            is_flattered = time in limits or len(failed) > _MOST_FAILED * len(trials)
            if is_flattered and outcome is not is_behind:
                return False
        return True

    def _use(self, visitors: Sequence[Visitors]) -> dict[str, float]:
        whole = sum(each.share for each in visitors)

        def over_h3(each: Visitors) -> float:
            if each.task != "page":
                return 100 * (not each.is_blocked)
            return self._measured.median(each.after.id, "h3_requests_pct") or 0

        return {
            "blocked_pct": round(100 * sum(e.share for e in visitors if e.is_blocked) / whole, 1),
            "h3_requests_pct": round(sum(e.share * over_h3(e) for e in visitors) / whole, 1),
        }

    def _segment(self, visitors: Sequence[Visitors]) -> dict[str, Any]:
        change = self._change(visitors, 0.5)
        return {
            "name": visitors[0].segment,
            "share_pct": round(100 * sum(each.share for each in visitors), 1),
            **change,
            **self._use(visitors),
            "cause": self._cause(visitors) if change["outcome"] in ("faster", "slower") else None,
        }

    def _cause(self, visitors: Sequence[Visitors]) -> dict[str, Any] | None:
        """The part of the time budget that accounts for most of the change."""
        most, measured = (
            max(visitors, key=lambda each: (not each.is_blocked, each.share)),
            self._measured,
        )
        found = audience.change([most.group], measured.times, 0.5)
        before, after = measured.waits(most.before.id), measured.waits(most.after.id)
        if most.task == "api" or not (found and before and after) or found.after == found.before:
            return None
        gap_s = found.after - found.before
        column = max(before, key=lambda each: (after[each] - before[each]) / gap_s)
        change_s = after[column] - before[column]
        is_cause = change_s / gap_s >= _LEAST_EXPLAINED
        if not is_cause:
            return None
        quirk = self._quirk(most, column) if gap_s > 0 else None
        return {"column": column, "change_s": round(change_s, 3), "quirk": quirk}

    def _quirk(self, visitors: Visitors, column: str) -> str | None:
        """The known habit of this server to which such a wait is due."""
        server, is_sender = SERVERS[self._brief.server], visitors.task != "upload"
        if column == "recovery_s":
            return (
                "resends_late" if is_sender and "resends_late" in server.quirks(SHIPPED) else None
            )
        runs = self._measured.facts(visitors.after.id)
        if column == "flow_control_s":
            # A sender waits on its own buffer, or on the receiver's credit.
            own = [2 * e.own_limit_s > e.budget[column] for e in runs if e.budget]
            return "small_buffer" if 2 * own.count(is_sender) > len(runs) else None
        cuts = sum("window_cut" in each.holdups for each in runs)
        return "window_cut" if column == "congestion_s" and 2 * cuts > len(runs) else None


def _verdict(tasks: Sequence[dict[str, Any]]) -> tuple[str, str]:
    """With what it rests on. The first task decides, unless something else gets clearly worse."""
    outcome = tasks[0]["median"]["outcome"]
    if all(each["blocked_pct"] == 100 for each in tasks):
        return "no_difference" if outcome == "same" else "stay", "blocked"
    if outcome == "faster" and not tasks[0]["h3_requests_pct"]:
        return "unclear", "unused"
    others = {each[at]["outcome"] for each in tasks for at in ("median", "p75")}
    if outcome in ("faster", "same") and "slower" in others:
        return "unclear" if "faster" in others else "stay", "mixed"
    segments = {each["outcome"] for each in tasks[0]["segments"]}
    if outcome == "same" and "slower" in segments:
        return "unclear" if "faster" in segments | others else "stay", "mixed"
    return _VERDICTS[outcome], "median"


def _remedy(test: Test) -> dict[str, Any]:
    remedy = test.remedy
    changes = remedy.changes if test.status == "helped" else ()
    return {
        "title": remedy.title,
        "status": test.status,
        "task": remedy.visitors.task,
        "segment": remedy.visitors.segment,
        "lines": "\n".join(each.lines for each in changes) if test.status == "helped" else None,
        "changes": list(map(dataclasses.asdict, changes)),
        **_ratio(test.gain),
        "against_today": _ratio(test.over_today),
    }
