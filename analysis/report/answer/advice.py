"""advice.html: one printed page, for someone who has not heard of QUIC."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from analysis import plain
from analysis.report.answer.parts import Chart, Row, logarithm
from analysis.report.templates import render, write_text
from quiclab import units

Data = Mapping[str, Any]

_HEADLINES = {
    "switch": "Switch HTTP/3 on",
    "stay": "Stay with HTTP/2 for now",
    "no_difference": "HTTP/3 makes no practical difference here",
    "unclear": "It is not clear whether HTTP/3 would help",
}
_TASKS = {
    "page": "loading the page",
    "download": "a download of {}",
    "upload": "an upload of {}",
    "api": "a slow API call (one in twenty)",
}
_WAITS = {
    "handshake_s": "setting up and waiting for first answers",
    "link_s": "filling the line",
    "wasted_s": "sending data twice",
    "slow_start_s": "getting up to speed",
    "congestion_s": "holding back after lost packets",
    "flow_control_s": "waiting because a buffer was too small",
    "recovery_s": "waiting to resend lost packets",
    "path_s": "without a network",
    "program_s": "waiting for a program",
}
_QUIRKS = {
    "small_buffer": "its buffer is too small for this network",
    "resends_late": "it resends lost packets late",
    "window_cut": "it slows down if setting up takes long",
}
_KINDS = {"faster": "better", "slower": "worse", "same": "same", "unclear": "unclear"}


def write_advice(folder: Path, advice: Data) -> None:
    remedies = advice["remedies"]
    page = render(
        "advice",
        advice=advice,
        headline=headline(advice),
        sentences=sentences(advice),
        charts=[_chart(each, advice["margin_pct"]) for each in advice["tasks"]],
        reasons=list(_reasons(advice)),
        helped=[
            (remedy_sentence(advice, e), e["changes"]) for e in remedies if e["status"] == "helped"
        ],
        others=[remedy_sentence(advice, each) for each in remedies if each["status"] != "helped"],
    )
    write_text(folder / "advice.json", json.dumps(advice, indent=2) + "\n")
    write_text(folder / "advice.html", page)


def headline(advice: Data) -> str:
    if advice["ground"] == "unmeasured":
        return "Nothing could be measured"
    return _HEADLINES[advice["verdict"]]


def change_lines(change: Data) -> Iterator[str]:
    yield f"In {change['where']}:"
    yield from (f"    {each}" for each in change["lines"].splitlines())
    if change["price"]:
        yield f"The price: {change['price']}."


def _without_result(advice: Data) -> list[str]:
    main = advice["tasks"][0]
    what = plain.capitalised(_task(main))
    if not (why := advice["obstacle"] or main["failure"]):
        return ["The time ran out before both sides had a result; the same command goes on."]
    where = "even without HTTP/3" if advice["obstacle"] else "on one side in every run"
    to_do = "Check that the server's settings allow it, or try a faster network."
    if main["task"] == "page":
        to_do = (
            "Record the page again in a fresh private window, and read what `quiclab import-site` "
            "says of it. `quiclab run page_load` shows each request of a load."
        )
    return [f"{what} failed {where}: {why[:200]}.", to_do]


def _task(task: Data) -> str:
    return _TASKS[task["task"]].format(units.format_size(task["size_bytes"] or 0))


def _who(name: str) -> str:
    return plain.setting("network", name)


def _percent(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:.1f} times as slow"
    return f"{plain.percent(ratio - 1)} % {'slower' if ratio > 1 else 'faster'}"


def _with_range(change: Data) -> str:
    if change["low"] is None or change["high"] is None:
        return f"{_percent(change['ratio'])} (from too few runs to be sure)"
    low, high = change["low"], change["high"]
    ends = f"between {_percent(low)} and {_percent(high)}"
    if low >= 2:
        ends = f"{low:.1f} to {high:.1f} times"
    elif high < 1 or 1 < low <= high < 2:
        ends = " to ".join(map(plain.percent, sorted((low - 1, high - 1), key=abs))) + " %"
    return f"{_percent(change['ratio'])} ({ends})"


def sentences(advice: Data) -> list[str]:
    main, found = advice["tasks"][0], []
    if advice["ground"] == "unmeasured":
        return _without_result(advice)
    if advice["ground"] == "blocked":
        found.append("All of this audience's networks block HTTP/3, so nobody would get it.")
    elif advice["ground"] == "unused":
        found.append("No request went over HTTP/3, so a gain can't be its doing.")
    elif advice["ground"] == "mixed":
        found.append("Something gets clearly slower, though the typical visit does not.")
    for name, who in (
        ("median", "the typical visitor"),
        ("p75", "a slow visit (slower than three in four)"),
    ):
        if (change := main[name])["ratio"] is not None:
            before, after = (plain.amount(main["metric"], change[e]) for e in ("before", "after"))
            what = (
                f"{_task(main)} takes {before} today and"
                if name == "median"
                else f"it is {before} and"
            )
            found.append(f"For {who}, {what} {after} with HTTP/3: {_with_range(change)}.")
    losers = [each for each in main["segments"] if each["outcome"] == "slower"]
    if losers and main["median"]["outcome"] != "slower":
        worst, share = max(losers, key=lambda e: e["ratio"]), sum(e["share_pct"] for e in losers)
        found.append(
            f"But {share:.0f} % of visitors lose: on {_who(worst['name'])} it is "
            f"{_percent(worst['ratio'])}."
        )
    if added_s := main["server_cpu_added_s"]:
        unit = {"page": "page load", "api": "API call"}.get(main["task"], main["task"])
        amount_ms = float(f"{1000 * abs(added_s):.2g}")
        found.append(
            f"For each {unit}, your server would need about {amount_ms:g} ms "
            f"{'more' if added_s > 0 else 'less'} CPU time, as measured here without offloads."
        )
    if advice["verdict"] == "unclear" and advice["budget_ran_out"]:
        found.append(
            "The time ran out before this was settled; the same command goes on from here."
        )
    for task in (each for each in advice["tasks"] if each["failed"]):
        runs = units.counted(task["failed"], "run")
        found.append(f"{runs} of {_task(task)} failed, as in: {task['failure'][:150]}.")
    return found


def _chart(task: Data, margin_pct: float) -> Chart:
    def row(label: str, change: Data) -> Row:
        text = "not measured" if change["ratio"] is None else _percent(change["ratio"])
        if change["outcome"] == "same":
            text = "no practical difference"
        elif change["outcome"] == "unclear" and change["ratio"]:
            text = f"unclear: {text}?"
        ends = None if None in (change["low"], change["high"]) else (change["low"], change["high"])
        return Row(label, text, _KINDS[change["outcome"]], change["ratio"], ends)

    rows = [
        row("Everyone: a typical visit", task["median"]),
        row("Everyone: a slow visit", task["p75"]),
    ]
    if task["segments"][1:]:
        rows += [
            row(f"{_who(e['name'])} ({e['share_pct']:g} % of visitors)", e)
            for e in task["segments"]
        ]
    title = f"{_task(task)}, with HTTP/3 on"
    return Chart(title, rows, 1, ("faster", "slower"), margin_pct / 100, logarithm)


def _reasons(advice: Data) -> Iterator[str]:
    for task in advice["tasks"]:
        for each in (e for e in task["segments"] if e["outcome"] in ("faster", "slower")):
            text = f"Visitors on {_who(each['name'])} {'gain' if each['ratio'] < 1 else 'lose'}"
            text += f" in {_task(task)}" * (len(advice["tasks"]) > 1)
            if cause := each["cause"]:
                amount = plain.amount("time_s", abs(cause["change_s"]))
                way = "more" if cause["change_s"] > 0 else "less"
                yield f"{text}: their connections spend {amount} {way} {_WAITS[cause['column']]}."
                if cause["quirk"]:
                    habit = _QUIRKS[cause["quirk"]]
                    yield f"That is {advice['server']}'s doing and not HTTP/3's: {habit}."
            else:
                yield f"{text}; their packets show no single cause."
    main = advice["tasks"][0]
    if main["task"] == "page" and main["median"]["ratio"] and main["blocked_pct"] < 100:
        how = "A browser starts with HTTP/2, and changes once the server has offered the newer one."
        how = how if advice["discovery"] == "alt-svc" else "Browsers learn of it from DNS."
        yield f"{main['h3_requests_pct']:.0f} % of the page's requests went over HTTP/3. {how}"
    if 0 < main["blocked_pct"] < 100:
        yield f"{main['blocked_pct']:g} % of visitors stay on HTTP/2, as HTTP/3 is blocked there."


def remedy_sentence(advice: Data, remedy: Data) -> str:
    if remedy["status"] != "helped":
        ending = "did not help" if remedy["status"] == "no_help" else "is not settled"
        return f"{remedy['title']} {ending}."
    task = next(each for each in advice["tasks"] if each["task"] == remedy["task"])
    text = (
        f"{remedy['title']}: on {_who(remedy['segment'])}, {_task(task)} was {_with_range(remedy)}"
    )
    today = remedy["against_today"]
    if today["ratio"] in (None, remedy["ratio"]):
        return f"{text} than today."
    return f"{text} than HTTP/3 without this change. Against today it was {_with_range(today)}."
