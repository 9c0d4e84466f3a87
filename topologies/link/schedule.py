"""Changes to a link in time, written as `5s:rate=2:delay=50+10s:outage=2s+20s:loss=1`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from quiclab import units
from quiclab.errors import suggest

MAX_CHANGES = 10_000
OPEN = -1.0  # in place of the rate to which UDP is policed
_UDP_WORDS = {"open": OPEN, "blocked": 0.0}


def udp_mbit(text: str) -> float:
    try:
        return (
            _UDP_WORDS[word]
            if (word := text.strip().lower()) in _UDP_WORDS
            else units.rate_mbit(text)
        )
    except ValueError as error:
        raise ValueError(f"{error}; give open, blocked or a rate") from None


def udp_text(mbit: float) -> str:
    return next((word for word, each in _UDP_WORDS.items() if each == mbit), f"{mbit:.10g}Mbit")


_SETTINGS: dict[str, Callable[[str], Any]] = {
    "rate": units.rate_mbit,
    "delay": units.delay_ms,
    "loss": units.percent,
    "outage": units.duration_s,
    "udp": udp_mbit,
    "queue": units.queue,
}


class Change(NamedTuple):
    at_s: float  # since the trial's first packet
    setting: str
    value: Any  # a number, or a queue's size as text


def changes(text: str) -> tuple[Change, ...]:
    found: list[Change] = []
    for step in text.split("+"):
        moment, *settings = step.split(":")
        if not settings:
            raise ValueError("write each change as in 5s:rate=2, and join them with +")
        at_s = units.duration_s(moment)
        if found and at_s < found[-1].at_s:
            raise ValueError(f"time runs backwards at {moment.strip()}")
        for setting in settings:
            name, _, value = (part.strip() for part in setting.partition("="))
            if name.lower() not in _SETTINGS:
                raise ValueError(f"'{name}' can't be changed; {suggest(name.lower(), _SETTINGS)}")
            found.append(Change(at_s, name.lower(), _SETTINGS[name.lower()](value)))
    if len(found) > MAX_CHANGES:
        raise ValueError(f"a schedule has at most {MAX_CHANGES:,} changes")
    return tuple(found)


def parse(text: str) -> str | None:
    """In the one spelling that is stored."""
    if text.strip().lower() == "none":
        return None
    return "+".join(
        f"{at_s:.10f}".rstrip("0").rstrip(".")
        + "s"
        + "".join(f":{each.setting}={_value_text(each)}" for each in same)
        for at_s, same in itertools.groupby(changes(text), lambda each: each.at_s)
    )


def _value_text(change: Change) -> str:
    if change.setting == "udp":
        return udp_text(change.value)
    if change.setting == "queue":
        return str(change.value)
    return f"{change.value:.10g}" + ("s" if change.setting == "outage" else "")


def conditions(
    schedule: Sequence[Change], delay_ms: float, loss_pct: float
) -> list[tuple[float, float, float]]:
    """(from when, delay, loss). An outage loses all that arrives, but nothing on its way."""
    now = {"delay": delay_ms, "loss": loss_pct}
    ends = [Change(e.at_s + e.value, "", 0) for e in schedule if e.setting == "outage"]
    rows, out_until_s = {0.0: (delay_ms, loss_pct)}, 0.0
    for at_s, setting, value in sorted([*schedule, *ends], key=lambda each: each.at_s):
        now[setting] = value
        if setting == "outage":
            out_until_s = max(out_until_s, at_s + value)
        rows[at_s] = now["delay"], 100.0 if at_s < out_until_s else now["loss"]
    return [(at_s, *row) for at_s, row in rows.items()]
