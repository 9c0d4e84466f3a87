"""One trial in words: where its time went, and how it differs from its cell's median."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from analysis import critical_path
from analysis.derived import derived
from analysis.explain.columns import BUDGET, HOLDUPS, OF_MANY_REQUESTS
from analysis.labels import describe, format_number
from analysis.plain import capitalised
from analysis.report.differences import difference, median_budget, seconds
from analysis.report.stories import moves
from analysis.results import CellResult, ExperimentResult, Results
from analysis.stats.pairs import of_contrast
from quiclab.engine.store import Store, StoredTrial
from quiclab.errors import BadInput
from quiclab.evidence.packets import PacketFacts
from quiclab.trial import Status
from quiclab.units import counted


def budget_words(experiment: ExperimentResult) -> dict[str, str]:
    return BUDGET if "time_s" in experiment.metrics else OF_MANY_REQUESTS


@dataclass(frozen=True)
class Account:
    """All that is told and drawn of a trial, or of a captured connection."""

    title: str
    story: Sequence[str]
    facts: PacketFacts
    words: Mapping[str, str]  # for the budget's columns
    attachment: Callable[[str], Sequence[Any]]
    events: Mapping[str, float] = field(default_factory=dict)
    marks: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Subject:
    experiment: ExperimentResult
    cell: CellResult
    trial: StoredTrial

    @property
    def title(self) -> str:
        shown = dict.fromkeys(["client", "protocol", *self.experiment.columns])
        where = describe(self.cell.factors, shown)
        where = ", ".join(filter(None, [where, self.experiment.clock.phrase]))
        return f"Trial {self.trial.trial}: {self.experiment.name}" + (f", {where}" if where else "")

    @property
    def page_name(self) -> str:
        return "explain-" + re.sub(r"[^\w-]", "_", self.trial.trial) + ".html"


def subjects(results: Results) -> Iterator[Subject]:
    for experiment in results.experiments:
        for cell in experiment.cells:
            yield from (Subject(experiment, cell, trial) for trial in cell.trials)


def furthest(results: Results) -> Subject:
    """From its cell's median, as a factor. A time-out comes before all others."""
    medians: dict[CellResult, float] = {}

    def distance(subject: Subject) -> tuple[bool, float]:
        cell, metric = subject.cell, subject.experiment.metric
        if cell not in medians:
            medians[cell] = summary.median if (summary := cell.summary(metric)) else 0
        value, median = subject.trial.metrics.get(metric) or 0, medians[cell]
        gap = abs(math.log(value / median)) if min(value, median) > 0 else -1
        return subject.trial.timed_out, gap

    ran = [each for each in subjects(results) if each.trial.status in (Status.OK, Status.FAILED)]
    if not ran:
        raise BadInput("this folder has no trial that ran to its end")
    return max(ran, key=distance)


def counterpart(subject: Subject) -> Subject | None:
    """The trial with the same run number from the other side of its pair."""
    for pair in of_contrast(subject.experiment):
        if subject.cell in pair.cells:
            other = pair.older if subject.cell is pair.newer else pair.newer
            for trial in other.trials:
                if trial.run == subject.trial.run and trial.status in (Status.OK, Status.FAILED):
                    return Subject(subject.experiment, other, trial)
    return None


def account(store: Store, subject: Subject) -> Account:
    evidence = store.evidence(subject.trial.trial)
    return Account(
        subject.title,
        story(store, subject),
        evidence.packet_record or PacketFacts(),
        budget_words(subject.experiment),
        functools.partial(store.attachment, subject.trial.trial),
        evidence.events,
        moves.marks(evidence),
    )


def story(store: Store, subject: Subject) -> list[str]:
    trial, evidence = subject.trial, store.evidence(subject.trial.trial)
    lines, facts = [_outcome(subject)], evidence.packet_record
    if cause := derived(store).causes.get(trial.trial):
        lines.append(f"It {cause.sentence} (limited_by: {cause.name}).")
    if "attached" in evidence.events:
        lines.append(moves.told(evidence, subject.cell.factors.get("handover")))
    if "navigation" in evidence.events:
        lines += critical_path.sentences(store.attachment(trial.trial, "requests"), evidence.events)
    if facts is None:
        if trial.status in (Status.OK, Status.FAILED):
            lines.append("It has no packet record. `quiclab rerun` repeats it with one.")
        return lines
    whose = "It" if evidence.measures == "transfer" else "Its largest connection"
    lines += of_time(facts, budget_words(subject.experiment), whose)
    lines += _against_median(subject, facts) + of_waits(facts)
    if subject.cell.factors.get("ecn") and facts.traits.get("uses_ecn") is False:
        lines.append(f"The {facts.sender} did not use ECN, so the queue dropped and didn't mark.")
    if facts.count:
        lines.append(of_losses(facts))
    if not cause:
        lines += [f"The rest is unknown: {facts.unknown}."] if facts.unknown else []
        lines += [facts.caveat] if facts.caveat else []
    return lines + ([facts.ending] if facts.ending else [])


def _outcome(subject: Subject) -> str:
    trial, metric = subject.trial, subject.experiment.metric
    if trial.status is not Status.OK:
        verb = "It failed" if trial.status is Status.FAILED else f"It is {trial.status}"
        return f"{verb}: {trial.reason}."
    summary, value = subject.cell.summary(metric), format_number(trial.metrics[metric])
    assert summary
    median = (
        f"the median of its cell's {counted(summary.n, 'trial')} is {format_number(summary.median)}"
    )
    if metric == "time_s":
        return f"It took {value} s; {median} s."
    return f"{subject.experiment.metrics[metric].label}: {value}; {median}."


def of_time(facts: PacketFacts, words: Mapping[str, str], whose: str = "It") -> list[str]:
    if not (spent := facts.budget):
        return []
    parts = ", ".join(
        f"{seconds(spent[column])} {words[column]}"
        for column in sorted(BUDGET, key=lambda each: -spent[each])
        if spent[column] >= max(0.001, 0.005 * sum(spent.values()))
    )
    lines = [f"{whose} spent {parts}."] if parts else []
    assert facts.longest
    column, start_s, end_s = facts.longest
    if column in BUDGET and column != "link_s" and end_s - start_s > 0.03 * sum(spent.values()):
        length = seconds(end_s - start_s)
        lines.append(f"Its longest wait was {length} {words[column]}, from {start_s:.3f} s.")
    return lines


def _against_median(subject: Subject, facts: PacketFacts) -> list[str]:
    spent, usual = facts.budget, median_budget(subject.cell)
    if not (spent and usual and "link_s" in subject.trial.metrics):
        return []
    is_apart = abs(sum(spent.values()) / sum(usual.values()) - 1) > 0.01
    return [difference("It", spent, usual, "its cell's median")] if is_apart else []


def of_waits(facts: PacketFacts) -> list[str]:
    lines = []
    if stall := facts.stall:
        whose = "" if facts.vantage else f" of connection {stall.connection}"
        lines.append(
            f"Its longest stall was {seconds(stall.end_s - stall.start_s)} from "
            f"{stall.start_s:.3f} s, in which no more of stream {stall.stream}{whose} could be "
            "read."
        )
    for name, each_s in facts.holdups.items():
        cost = f", which cost {seconds(each_s)}" if each_s else ""
        lines.append(f"{capitalised(HOLDUPS[name])}{cost}.")
    return lines


def of_losses(facts: PacketFacts) -> str:
    drops = ", ".join(
        f"{count:,} by {why} on {link}{'' if is_down else ' upwards'}"
        for link, is_down, why, count in facts.drops
    )
    were, was = ("seem to have been", "seems to have been") if facts.vantage else ("were", "was")
    text = f"Of {counted(facts.count, 'packet')}, " + (
        f"these {were} dropped: {drops}." if drops else f"none {was} dropped."
    )
    sender, repairs = facts.sender, facts.companions
    if resent := repairs.resent_bytes:
        text += f" The {sender} resent {resent:,} bytes, {repairs.spurious_bytes:,} needlessly."
    if delay_ms := repairs.resend_delay_ms:
        text += f" A dropped packet's data arrived {delay_ms:,.0f} ms later, in the median."
    if blocked_s := repairs.blocked_s:
        text += f" For {seconds(blocked_s)} a stream waited behind another's gap."
    return text
