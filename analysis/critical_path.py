"""The requests that held a page up, from the attachment `requests` and a trial's events."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from analysis.labels import format_number

Row = Mapping[str, Any]

# Each lasts from its moment to the next that a request has.
PHASES = {
    "started_s": "waiting for its turn in the browser",
    "connecting_s": "opening a connection",
    "sent_s": "waiting for the first byte",
    "answered_s": "receiving",
}
MILESTONES = {"fcp": "first paint", "load": "load"}
_BLOCK_PAINTING = ("Document", "Stylesheet", "Script")
_SLACK_S = 0.005  # between the browser's clocks


def phases(row: Row) -> Iterator[tuple[str, float, float]]:
    """Each with its start and end."""
    end_s = row.get("ended_s", row["started_s"])
    for name in reversed(PHASES):
        if name in row:
            start_s = min(max(row[name], row["started_s"]), end_s)
            yield name, start_s, end_s
            end_s = start_s


def longest_phase(row: Row) -> tuple[str, float]:
    """In words, and its seconds."""
    name, start_s, end_s = max(phases(row), key=lambda each: each[2] - each[1])
    return PHASES[name], end_s - start_s


def chains(rows: Sequence[Row], events: Mapping[str, float]) -> dict[str, list[int]]:
    """For each milestone, the last request to end before it and those that led to that one."""
    found = {}
    for name in (each for each in MILESTONES if each in events):
        at_s = events[name] - events["navigation"] + _SLACK_S
        before = [
            (row["ended_s"], number)
            for number, row in enumerate(rows)
            if row.get("ended_s", at_s) < at_s
            if name == "load" or row.get("kind") in _BLOCK_PAINTING
        ]
        chain = [max(before)[1]] if before else []
        while chain and (cause := rows[chain[0]].get("cause")) is not None:
            chain.insert(0, cause)
        found[name] = chain
    return {name: chain for name, chain in found.items() if chain}


def short(row: Row) -> str:
    url = str(row["url"]).removeprefix("https://").partition("?")[0]
    return url if len(url) <= 70 else f"{url[:40]}…{url[-29:]}"


def sentences(rows: Sequence[Row], events: Mapping[str, float]) -> Iterator[str]:
    for name, chain in chains(rows, events).items():
        last, at_s = rows[chain[-1]], events[name] - events["navigation"]
        phase, phase_s = longest_phase(last)
        asked_s, took_s = (format_number(round(e, 2)) for e in (last["started_s"], phase_s))
        text = (
            f"The {MILESTONES[name]}, at {at_s:.2f} s, last waited for {short(last)} over "
            f"{last['protocol'] or 'no protocol'}. That was asked for at {asked_s} s, and spent "
            f"{took_s} s {phase}."
        )
        way = " → ".join(short(rows[each]) for each in chain[:-1][-4:])
        yield f"{text} The browser came to it by way of {way}." if way else text
