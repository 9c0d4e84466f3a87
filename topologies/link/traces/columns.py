"""Which columns a trace has, and in which units. Each refusal is a ValueError with its line."""

import csv
import io
import itertools
import re
from dataclasses import dataclass

_MOST_TITLE_LINES = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:_eET+\-Z ]*")
_WAYS = {"down": r"dl|down\w*|rx", "up": r"ul|up\w*|tx"}
_RATE_WORDS = r"(bit)?rate|throughput|bandwidth|bw|capacity|speed|[kmg]?(bits?|bps|b)"
_UNIT = re.compile(r"(?i)(?<![a-z])(kilo|mega|giga|[kmg]?)(bits?(?!rate)|bps|b/s)(?![a-z])")
_OTHER_UNITS = r"(kilo|mega|giga|[kmg]i?)?(bytes?|octets?)|[kmg]i(b|bits?|bps)|[kmg]b|packets?|pps"
_PER_OTHER_TIME = re.compile(r"(?i)(/|[\s_]per[\s_])\s*(?!s(ec(ond)?)?\b)\w")
_UCC_RATES = ("dl_bitrate", "ul_bitrate")
_MBIT = {"": 1e-6, "k": 1e-3, "m": 1.0, "g": 1e3}
_SECONDS = {
    r"ms(ecs?)?|millis\w*": 1e-3,
    r"us(ecs?)?|micros\w*": 1e-6,
    r"ns(ecs?)?|nanos\w*": 1e-9,
    r"min(ute)?s?": 60.0,
    r"h|hours?": 3600.0,
    r"s|sec(ond)?s?": 1.0,
}


@dataclass(frozen=True)
class Layout:
    skipped: int  # lines before the first one with data
    separator: str
    names: list[str]  # of the columns, if it has a header
    width: int

    @property
    def is_ucc(self) -> bool:
        return any(each.lower() in _UCC_RATES for each in self.names)


@dataclass(frozen=True)
class Columns:
    time: int
    rate: int
    seconds: float | None  # in a unit of the time, if that is named
    mbit: float


def _split(line: str, separator: str) -> list[str]:
    fields = line.split() if separator == " " else next(csv.reader([line], delimiter=separator), [])
    fields = [each.strip().strip('"') for each in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _separator(line: str, above: str) -> str:
    is_under_commas = "," in above and "," in line and _is_time(above.partition(",")[0])
    if is_under_commas and above.count(",") > 2 and not re.search(r"[;\t|]", above):
        return ","  # in a wide table, any other mark is part of a text
    is_spaced = re.fullmatch(r"\S*[^\s,] +[^\s,]\S*", line) and ":" not in line
    is_spaced = is_spaced or ("," not in line and ":" not in line and len(line.split()) > 2)
    plain = " " if is_spaced and not is_under_commas else ","
    return next((each for each in ";\t|" if each in line), plain)


def layout_of(data: bytes) -> Layout:
    """The first line that starts with a number decides. Any text before it may be a header."""
    before: list[str] = []
    for number, raw in enumerate(itertools.islice(io.BytesIO(data), _MOST_TITLE_LINES)):
        line = raw.decode()[:10_000].replace("\0", "").strip()
        above = next((each for each in reversed(before) if each[0] != "#"), "".join(before[-1:]))
        separator = _separator(line, above)
        fields = _split(line, separator)
        is_data = any(_NUMBER.fullmatch(each) for each in fields[: 1 if len(fields) < 3 else None])
        if is_data and not line.startswith("#"):
            names = _header(before, separator, len(fields))
            _refuse_loose_units(before, names, len(fields), number)
            return Layout(number, separator, names, max(len(fields), len(names)))
        before += [re.sub("[µμ]", "u", line)] if fields else []
    raise ValueError("line 1: the trace is empty, or has no numbers in its first lines")


def _header(before: list[str], separator: str, width: int) -> list[str]:
    """A line that is no comment comes first. Units may have a line of their own below it."""

    def names_in(line: str) -> list[str]:
        text = line.lstrip("# ")
        spaced = re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?", text)
        return (separator == " " and spaced) or _split(text, separator)

    def is_header(names: list[str]) -> bool:
        if len(names) >= width and any(map(_is_time, names)):
            return width == 1 or len(names) == width or separator != " "
        return len(names) == width == 2 and any(map(_tells_of_amounts, names))

    for lines in [each for each in before if each[0] != "#"], before:
        if found := [names for names in map(names_in, lines) if is_header(names)][-2:]:
            is_in_two = len(found[0]) == len(found[-1]) and all(
                len(_words(each)) <= 2 for each in found[-1]
            )
            rows = found if is_in_two else found[-1:]
            return [" ".join(dict.fromkeys(each)) for each in zip(*rows, strict=True)]
    return []


def _tells_of_amounts(name: str) -> bool:
    return bool(_UNIT.search(name)) or _has(name, _OTHER_UNITS) or _has(name, _RATE_WORDS)


def _refuse_loose_units(before: list[str], names: list[str], width: int, number: int) -> None:
    if width == len(names) == 1 and _seconds_in(names[0]) not in (None, 1e-3):
        raise ValueError(f"line {number}: times in seconds need a column of rates")
    for line in () if len(names) > 1 else before:
        is_other = any(width == 1 or unit[0].lower()[:1] != "m" for unit in _UNIT.findall(line))
        is_other |= width > 1 and (_has(line, _OTHER_UNITS) or (_seconds_in(line) or 1) < 1)
        if is_other or (width > 1 and re.search(r"MB(ps|/s)", line)):
            raise ValueError(f"line {number}: it names a unit, so name both columns: time_s,kbit")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", name).lower())


def _has(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def _seconds_in(name: str) -> float | None:
    return next((seconds for unit, seconds in _SECONDS.items() if _has(name, unit)), None)


def _is_time(name: str) -> bool:
    is_time = _has(name, r"t|time(stamp)?|date(time)?") or (_seconds_in(name) or 60) < 60
    return is_time and not _tells_of_amounts(name)


def columns_of(layout: Layout, way: str) -> Columns:
    names, where = layout.names, f"line {layout.skipped or 1}"
    if not names:
        if layout.width != 2:
            raise ValueError(
                f"line {layout.skipped + 1}: {layout.width} columns need a header that names "
                "the time and the rate; with decimal commas, separate columns by semicolons"
            )
        return Columns(0, 1, None, 1.0)
    time = next((at for at, name in enumerate(names) if _is_time(name)), None)
    if time is None:
        time = int(_tells_of_amounts(names[0]))
    others = [at for at in range(len(names)) if at != time]
    rates = [at for at in others if _has(names[at], _RATE_WORDS) or len(others) == 1]
    own = [at for at in others if _has(names[at], _WAYS[way])]
    rates = [at for at in rates if at in own] or own or rates
    rates = [at for at in rates if not _has(names[at], "speed")] or rates
    rates = [at for at in rates if not _has(names[at], _OTHER_UNITS)] or rates
    if len(rates) != 1:
        raise ValueError(f"{where}: one column has to be the rate {way}; name it as in {way}_mbit")
    seconds = _seconds_in(names[time])
    if seconds is None and re.search(r"[(\[](?!utc|iso|unix|epoch)", names[time].lower()):
        raise ValueError(f"{where}: the unit of '{names[time]}' is unknown; name it as in time_s")
    return Columns(time, rates[0], seconds, _mbit_in(names[rates[0]], where))


def _mbit_in(name: str, where: str) -> float:
    if name.lower() in _UCC_RATES:
        return _MBIT["k"]  # as the UCC logs have it
    units = _UNIT.findall(name)
    is_bytes = any(each[0] == "B" and each[1:] in ("ps", "/s") for _, each in units)
    is_scaled = _PER_OTHER_TIME.search(name) or re.search(r"(?i)(\b|x)10+(?!\d)|1e\d", name)
    if len({prefix.lower()[:1] for prefix, _ in units}) != 1 or is_bytes or is_scaled:
        raise ValueError(f"{where}: the unit of '{name}' is ambiguous; add one: mbit, kbit or bps")
    return _MBIT[units[0][0].lower()[:1]]
