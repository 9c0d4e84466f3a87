"""The gate's verdict as Markdown for a pull request, as JSON and as JUnit's XML."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from analysis.report.templates import write_text
from campaigns.gate.cases import Builds
from campaigns.gate.judging import INAPPLICABLE, OUT_OF_TIME, PASSED, REGRESSED, UNTESTED, Judged
from quiclab.units import counted

_IN_JUNIT = {REGRESSED: "failure", UNTESTED: "error", INAPPLICABLE: "skipped"}

Data = Mapping[str, Any]


def as_data(builds: Builds, judged: Sequence[Judged], command: Callable[[str], str]) -> Data:
    """`command` repeats the scenario of a name."""
    scenarios = [
        {
            "name": each.case.name,
            "status": status,
            "reason": "".join(e for e in reason if e.isprintable()),
            "changes": ["".join(filter(str.isprintable, e)) for e in each.changes],
            "command": command(each.case.name) if status in (REGRESSED, UNTESTED) else None,
            "runs": [each.base.judged, each.new.judged],
            "checks": [own.as_data() for own in each.checked],
        }
        for each in judged
        for status, reason in [each.standing]
    ]
    statuses = {each["status"] for each in scenarios}
    return {
        "passed": PASSED in statuses and statuses <= {PASSED, INAPPLICABLE},
        "kind": builds.kind,
        "base": builds.base,
        "new": builds.new,
        "clock": builds.options.clock.name,
        "seed": builds.options.seed,
        "scenarios": scenarios,
    }


def headline(data: Data) -> str:
    counts = Counter(each["status"] for each in data["scenarios"])
    tally = ", ".join(
        f"{counts[e]} {e}" for e in (REGRESSED, UNTESTED, PASSED, INAPPLICABLE) if counts[e]
    )
    verdict = "passed" if data["passed"] else "did not pass"
    scenarios = counted(counts.total(), "scenario")
    text = f"{data['new']} {verdict} against {data['base']}. Of {scenarios}, {tally}."
    if late := sum(each["reason"] == OUT_OF_TIME for each in data["scenarios"]):
        text += f" For {late} the time ran out; the same command with this --out goes on."
    return text


def troubles(data: Data) -> list[Data]:
    """The scenarios of which more has to be said than the headline does."""
    found = (
        e for status in (REGRESSED, UNTESTED) for e in data["scenarios"] if e["status"] == status
    )
    return [each for each in found if each["reason"] != OUT_OF_TIME]


def sensitivity(data: Data) -> str:
    own = (
        each["checks"][0]["could_have_seen_pct"]
        for each in data["scenarios"]
        if each["status"] == PASSED
    )
    if not (seen := sorted(each for each in own if each is not None)):
        return ""
    return (
        f"Where it passed, a worsening of over {seen[len(seen) // 2]:.0f} % in a scenario's time "
        f"or goodput would typically have shown, and at worst one of over {seen[-1]:.0f} %."
    )


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#@~])", r"\\\1", text)


def _markdown(data: Data) -> Iterator[str]:
    yield f"## quiclab gate: {'passed' if data['passed'] else 'not passed'}\n"
    yield _escaped(f"{headline(data)} {sensitivity(data)}") + "\n"
    for each in troubles(data):
        yield f"### {each['name']}: {each['status']}\n"
        yield from (f"- {_escaped(line)}" for line in each["changes"] or [each["reason"]])
        yield f"\nThis repeats it with captures:\n\n    {each['command']}\n"
    yield "<details><summary>All scenarios</summary>\n"
    yield "| scenario | status | runs | its first check | a worsening would have shown from |"
    yield "|---|---|---|---|---|"
    for each in data["scenarios"]:
        first = each["checks"][0] if each["checks"] else {}
        seen = first.get("could_have_seen_pct")
        told = _escaped(first.get("sentence") or each["reason"])
        least = "-" if seen is None else f"{seen:.0f} %"
        yield f"| {each['name']} | {each['status']} | {min(each['runs'])} | {told} | {least} |"
    yield f"\n</details>\n\nMeasured on the {data['clock']} clock, with seed {data['seed']}."


def _junit(data: Data) -> str:
    counts = Counter(_IN_JUNIT.get(each["status"]) for each in data["scenarios"])
    totals = {
        "tests": counts.total(),
        "failures": counts["failure"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    suite = ElementTree.Element(
        "testsuite", {"name": "quiclab gate"} | {k: str(v) for k, v in totals.items()}
    )
    for each in data["scenarios"]:
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"gate.{data['new']}", name=each["name"]
        )
        if tag := _IN_JUNIT.get(each["status"]):
            message = "; ".join(each["changes"]) or each["reason"]
            ElementTree.SubElement(case, tag, message=message).text = each["command"]
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode", xml_declaration=False) + "\n"


def write(folder: Path, data: Data) -> None:
    write_text(folder / "gate.json", json.dumps(data, indent=2) + "\n")
    write_text(folder / "gate.md", "\n".join(_markdown(data)) + "\n")
    write_text(folder / "junit.xml", _junit(data))
