"""Runs the cells behind the published claims in claims.toml, and judges each."""

import dataclasses
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analysis.labels import format_interval, format_number
from analysis.report.tables import Table
from analysis.results import CellResult, Results
from analysis.stats import verdicts
from analysis.stats.medians import Summary, binomial_interval, ratio
from analysis.stats.verdicts import Verdict
from campaigns import settings
from campaigns.catalogue import find
from quiclab.errors import BadInput, suggest
from quiclab.plan import Request, make_plan
from quiclab.trial import Options, Status

QUICK_RUNS = 5
STACKS = ("published", "matched")
_SAYINGS = "what each claim says"
_PROTOCOLS = {"over": {"protocol": "h3"}, "under": {"protocol": "h2"}}


@dataclass(frozen=True)
class Part:
    """One comparison of two cells, or one cell's metric against a range."""

    claim: str
    facts: Mapping[str, Any]  # the claim's keys, with the part's over them
    label: str
    requests: Mapping[str, list[Request]]  # by stack: the cell over, then any cell under


def parts(only: str | None, *, quick: bool, runs: int | None) -> list[Part]:
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    names = (
        list(dict.fromkeys(each.strip().upper() for each in only.split(",")))
        if only
        else data["claim"]
    )
    for name in names:
        if name not in data["claim"]:
            raise BadInput(f"--only {name}: there is no such claim; {suggest(name, data['claim'])}")
    return [
        _part(name, data["study"][name[0]], data["claim"][name], part, quick, runs)
        for name in names
        for part in data["claim"][name]["parts"]
        if part.get("quick") or not quick
    ]


def _part(
    name: str,
    study: dict[str, Any],
    claim: dict[str, Any],
    part: dict[str, Any],
    quick: bool,
    runs: int | None,
) -> Part:
    facts, experiment = _PROTOCOLS | claim | part, find(claim["experiment"])
    facts.setdefault("metric", experiment.metrics[0].column)
    own = {factor.name for factor in experiment.factors}
    sides = [facts["over"]] if "range" in facts else [facts["over"], facts["under"]]
    runs = runs or claim.get("runs", QUICK_RUNS if quick else claim.get("full_runs", study["runs"]))

    def request(stack: str, side: dict[str, Any]) -> Request:
        shared = study["flags"] | (study.get("quick", {}) if quick else {}) | study[stack]
        flags = {key: value for key, value in shared.items() if key in own}
        flags |= claim.get("at", {}) | part.get("at", {}) | side
        return Request(
            experiment, values={k: settings.as_text(v) for k, v in flags.items()}, runs=runs
        )

    def words(flags: dict[str, Any]) -> str:
        named = (
            f"{v}" if k in ("protocol", "mode", "topology") else f"{k} {v}"
            for k, v in flags.items()
        )
        return " ".join(named) or "base"

    label = f"{facts['metric']}, {' / '.join(map(words, sides))}"
    label += f", {words(part['at'])}" if "at" in part else ""
    requests = {
        stack: [request(stack, side) for side in sides] for stack in STACKS if stack in study
    }
    return Part(name, facts, label, requests)


def requests_of(chosen: Sequence[Part]) -> list[Request]:
    return [request for part in chosen for each in part.requests.values() for request in each]


def table(chosen: Sequence[Part], results: Results) -> Table:
    cells = {cell.stored.id: cell for each in results.experiments for cell in each.cells}
    rows = []
    for name in dict.fromkeys(part.claim for part in chosen):
        own = [part for part in chosen if part.claim == name]
        judged = [{stack: _judge(part, stack, cells) for stack in part.requests} for part in own]
        verdict = verdicts.overall(each["published"][1] for each in judged)
        if verdict is Verdict.REPRODUCED and own[0].facts.get("direction_only"):
            verdict = Verdict.DIRECTION_ONLY
        for part, each in zip(own, judged, strict=True):
            ours = [each[stack][0] if stack in each else "the same stack" for stack in STACKS]
            is_first = part is own[0]
            rows.append([name * is_first, part.label, _published(part), *ours, verdict * is_first])
    headings = ["claim", "measure", "published", "ours as published", "ours matched", "verdict"]
    return Table("the claims: medians or their ratios, with 95 % intervals", headings, rows)


def sayings(chosen: Sequence[Part]) -> Table:
    said = {part.claim: part.facts["says"] for part in chosen}
    return Table(_SAYINGS, ["claim", "says"], [list(each) for each in said.items()])


def judged_in(conclusions: Sequence[Mapping[str, Any]]) -> list[str]:
    """The claims that a folder's report has already."""
    return [row[0] for each in conclusions if each["title"] == _SAYINGS for row in each["rows"]]


def _published(part: Part) -> str:
    if "range" in part.facts:
        return format_interval(part.facts["range"])
    words = {"below": "below 1", "above": "above 1", "same": "about 1"}
    return str(part.facts.get("published") or words[part.facts["expected"]])


def _cells(part: Part, stack: str, cells: Mapping[str, CellResult]) -> Iterator[CellResult | None]:
    for request in part.requests[stack]:
        (planned,) = make_plan([request], Options())
        yield cells.get(planned.id)


def _judge(part: Part, stack: str, cells: Mapping[str, CellResult]) -> tuple[str, Verdict]:
    facts, sides = part.facts, list(_cells(part, stack, cells))
    summaries = [each for cell in sides if cell and (each := _summary(cell, facts))]
    failed = sum(cell.count(Status.FAILED) for cell in sides if cell)
    failures = f"; {failed} failed" if failed else ""
    if len(summaries) < len(sides):
        return f"-{failures}", Verdict.TOO_FEW_RUNS
    if "range" in facts:
        value: float | None = summaries[0].median
        interval = summaries[0].interval
        verdict = verdicts.within(interval, *facts["range"])
    else:
        value, interval = dataclasses.astuple(ratio(*summaries))
        verdict = verdicts.of_ratio(interval, facts["expected"], facts.get("published"))
    text = "-" if value is None else format_number(value)
    text += f" ({format_interval(interval)})" if interval else ""
    return text + failures, verdict


def _summary(cell: CellResult, facts: Mapping[str, Any]) -> Summary | None:
    if facts["metric"] == "failed_pct":
        counts = Counter(trial.status for trial in cell.trials)
        if not (count := counts[Status.OK] + counts[Status.FAILED]):
            return None
        low, high = binomial_interval(counts[Status.FAILED], count)
        share = 100 * counts[Status.FAILED] / count
        return Summary(count, 0, share, None, share, False, (100 * low, 100 * high))
    summary, plus = cell.summary(facts["metric"]), facts.get("plus", 0)
    if summary is None or not plus:
        return summary
    # Counts may be 0, of which there is no ratio.
    interval = summary.interval and (summary.interval[0] + plus, summary.interval[1] + plus)
    return dataclasses.replace(summary, median=summary.median + plus, interval=interval)
