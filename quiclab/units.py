"""Text with units -> numbers. Each parser raises ValueError with the cause and the way out."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import TypeVar

from quiclab.errors import suggest

MAX_SIZE_BYTES = 2**31
MAX_QUEUE_BYTES = 500_000_000
MAX_QUEUE_PACKETS = 300_000
FRAME_BYTES = 1514
UNLIMITED = "unlimited"

Number = TypeVar("Number", bound=float)

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(.*)", re.I | re.A)
_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_MICROSECONDS = {"us": 1, "ms": 10**3, "s": 10**6, "min": 60 * 10**6, "h": 3600 * 10**6}
_PACKETS = {"p": 1, "pkt": 1, "pkts": 1, "packet": 1, "packets": 1}
_BITS = {
    prefix + suffix: 1000**power
    for power, prefix in enumerate(("", "k", "m", "g"))
    for suffix in ("bit", "bit/s", "bps", "b/s")
}


def _split(text: str) -> tuple[Decimal, str]:
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError("this is not a number")
    return Decimal(match[1]) + 0, match[2].lower()  # adding turns -0 into 0


def _scaled(text: str, units: Mapping[str, int], bare: str | None, examples: str) -> Decimal:
    number, unit = _split(text)
    if not unit and number == 0:
        return number
    if not unit and bare is None:
        raise ValueError(f"it needs a unit, as in {examples}")
    if (unit or bare) not in units:
        raise ValueError(f"'{unit}' is not a unit for this; write it as in {examples}")
    return number * units[unit or str(bare)]


def limited(
    parse: Callable[[str], Number], least: float, most: float, rule: str
) -> Callable[[str], Number]:
    def parse_within(text: str) -> Number:
        if not least <= (value := parse(text)) <= most:
            raise ValueError(rule)
        return value

    return parse_within


def rate_mbit(text: str) -> float:
    if re.search(r"B(ps|/s)?$", text.strip()):
        raise ValueError("a capital B means bytes; give a rate in bits, as in 10Mbit")
    rate = float(_scaled(text, _BITS, "mbit", "10, 800kbit or 10Mbps") / 10**6)
    if not 0.008 <= rate <= 10_000:
        raise ValueError("a rate is between 8kbit and 10Gbit")
    return rate


def delay_ms(text: str) -> float:
    delay = float(_scaled(text, _MICROSECONDS, "ms", "25, 25ms or 0.5s") / 10**3)
    if not 0 <= delay <= 10_000:
        raise ValueError("a delay is between 0 and 10s")
    return delay


def duration_s(text: str) -> float:
    duration = float(_scaled(text, _MICROSECONDS, None, "500ms, 2s or 5min") / 10**6)
    if not 0 <= duration <= 86_400:
        raise ValueError("a duration is between 0 and 24h")
    return duration


def seconds(text: str) -> float:
    """A duration, for flags where a bare number can only mean seconds."""
    return duration_s(text if _split(text)[1] else f"{text.strip()}s")


def limit_s(text: str) -> float:
    limit = float(_scaled(text, _MICROSECONDS, "s", "300s or 5min") / 10**6)
    if not 0 < limit <= 86_400:
        raise ValueError("a time limit is above 0 and at most 24h")
    return limit


def number(text: str) -> float:
    return float(_scaled(text, {"": 1}, "", "2 or 0.5"))


def percent(text: str) -> float:
    value = float(_scaled(text, {"%": 1}, "%", "2 or 0.5%"))
    if not 0 <= value <= 100:
        raise ValueError("a percentage is between 0 and 100")
    return value


def share(text: str) -> float:
    """A percentage as a fraction, where people also write fractions: a bare 0.4 is refused."""
    if 0 < (share_pct := percent(text)) < 1 and "%" not in text:
        raise ValueError(f"write {share_pct:g}% or {100 * share_pct:g}%, whichever you mean")
    return share_pct / 100


def size_bytes(text: str) -> int:
    size = _scaled(text, _BYTES, None, "500B, 10KB, 5MB or 1MiB")
    if not 0 <= size <= MAX_SIZE_BYTES:
        raise ValueError("a size is between 0 and 2GiB")
    return round(size)


def queue(text: str) -> str:
    """A buffer's size in the one spelling that is stored: `200ms`, `100p`, `64000B` or `2bdp`."""
    number, unit = _split(text)
    if unit in _PACKETS:
        if number != int(number) or not 1 <= number <= MAX_QUEUE_PACKETS:
            raise ValueError(f"a queue holds a whole number of packets, 1 to {MAX_QUEUE_PACKETS}")
        return f"{int(number)}p"
    if unit in _BYTES:
        if not FRAME_BYTES <= number * _BYTES[unit] <= MAX_QUEUE_BYTES:
            raise ValueError(f"a queue holds between {FRAME_BYTES}B (one frame) and 500MB")
        return f"{round(number * _BYTES[unit])}B"
    if unit in _MICROSECONDS:
        milliseconds = float(number * _MICROSECONDS[unit] / 10**3)
        if not 0.001 <= milliseconds <= 60_000:
            raise ValueError("a queue's time is between 1us and 60s")
        return f"{milliseconds:.10g}ms"
    if unit == "bdp":
        if not 0.01 <= number <= 100:
            raise ValueError("a queue holds between 0.01bdp and 100bdp")
        return f"{float(number):.10g}bdp"
    raise ValueError("a queue is a time, packets, bytes or BDPs, as in 200ms, 100p, 64KB or 2bdp")


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"\d{1,20}", text.strip(), re.A) or not least <= int(text) <= most:
            raise ValueError(f"give a whole number from {least} to {most}")
        return int(text)

    return parse


def choice(names: Iterable[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        known = {name.lower(): name for name in names}
        word = text.strip().lower()
        if word not in known:
            raise ValueError(f"unknown; {suggest(word, known.values())}")
        return known[word]

    return parse


def switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("yes", "true", "on", "no", "false", "off"):
        raise ValueError("say yes or no")
    return word in ("yes", "true", "on")


def format_size(size: float) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("KB", 10**3)):
        if size >= scale:
            return f"{size / scale:.10g} {unit}"
    return f"{size:g} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def as_text(value: object) -> str:
    """A TOML or Python value, as it would be typed after its flag."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ",".join(f"{name}={as_text(each)}" for name, each in value.items())
    if isinstance(value, list | tuple | range):
        return ",".join(map(as_text, value))
    return str(value)


def as_texts(flags: Mapping[str, object]) -> dict[str, str]:
    """Keywords from Python, by the names of their flags."""
    given = {name: value for name, value in flags.items() if value is not None}
    return {name.replace("_", "-"): as_text(value) for name, value in given.items()}


def bracketed(address: str) -> str:
    """As it is written before a port."""
    return f"[{address}]" if ":" in address else address
