"""A page of stories and their packets, side by side on one time axis. It needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bokeh.embed import components
from bokeh.layouts import column
from bokeh.models import Range1d

from analysis import critical_path
from analysis.explain.columns import BUDGET
from analysis.explain.packed import Table, unpack
from analysis.figures import interactive
from analysis.figures.interactive import packets as panels
from analysis.figures.interactive.waterfall import waterfall_panel
from analysis.figures.palette import BAND_COLOURS
from analysis.labels import format_number
from analysis.report.stories.story import Account
from analysis.report.templates import render, write_text


def write_page(accounts: Sequence[Account], path: Path) -> None:
    end_s = 1.02 * max(each.facts.span_s or 0.001 for each in accounts)
    axis = Range1d(start=0, end=end_s, name="time")
    sides = [_side(each, axis) for each in accounts]
    drawn = [each for each in sides if each["panels"]]
    script, library = "", ""
    if drawn:
        script, places = components([each["panels"] for each in drawn])
        library = interactive.library()
        for side, place in zip(drawn, places, strict=True):
            side["place"] = place
    write_text(path, render("trial", sides=sides, script=script, library=library))


def _side(account: Account, axis: Any) -> dict[str, Any]:
    facts, events, words, lines = account.facts, account.events, account.words, list(account.story)
    requests = account.attachment("requests") if "navigation" in events else []
    try:
        drawn = [waterfall_panel(requests, events, axis)] if requests else []
        drawn += _panels(account, axis)
        shown = {name: events[e] for e, name in critical_path.MILESTONES.items() if e in events}
        if drawn:
            panels.mark(drawn, {**account.marks, **shown}, facts.stall)
        rows = account.attachment("record.connections")
        connections = [_connection(*each, words) for each in enumerate(rows)]
    except (ValueError, LookupError, TypeError) as error:
        drawn, connections = [], []
        lines.append(f"Its packets can't be drawn, as their tables are damaged ({error}).")
    spent = facts.budget
    return {
        "title": account.title,
        "story": lines,
        "panels": column(drawn, sizing_mode="stretch_width") if drawn else None,
        "place": "",
        "every": facts.shown_every,
        "vantage": facts.vantage,
        "legend": [
            (BAND_COLOURS[name], format_number(round(spent[name], 3)), words[name])
            for name in BUDGET
            if spent.get(name, 0) >= 0.0005
        ],
        "connections": connections,
        "requests": list(map(_request, requests)),
    }


def _panels(account: Account, axis: Any) -> list[Any]:
    facts = account.facts

    def table(name: str) -> Table:
        return unpack(account.attachment(f"record.{name}"))

    if not facts.shown_every:
        return []
    packets = table("packets")
    each_packet = panels.packets_panel(packets, facts.links, axis)
    if not facts.budget:
        return [each_packet, panels.queue_panel(packets, axis)]
    return [
        each_packet,
        panels.flight_panel(packets, axis),
        panels.queue_panel(packets, axis),
        panels.streams_panel(table("streams"), axis),
        panels.band_panel(table("budget"), axis),
    ]


def _connection(number: int, row: dict[str, Any], words: Mapping[str, str]) -> list[str]:
    largest = max(BUDGET, key=lambda each: row.get(each, 0))
    spent = f"{row[largest]:.3f} s {words[largest]}" if row.get(largest) else "-"
    counts = (row.get(each) for each in ("requests", "packets", "lost_packets", "resent_bytes"))
    named = [str(number), row["protocol"] or row["transport"], f"{row['opened_s']:.3f} s"]
    return [*named, *("-" if each is None else f"{each:,}" for each in counts), spent]


def _request(row: critical_path.Row) -> list[str]:
    phase, phase_s = critical_path.longest_phase(row)
    ended = f"{row['ended_s']:.3f} s" if "ended_s" in row else "never"
    longest = f"{phase_s:.3f} s {phase}"
    asked = f"{row['started_s']:.3f} s"
    return [critical_path.short(row), row["protocol"] or "-", asked, ended, longest]
