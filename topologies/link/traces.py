"""Reads recorded link capacities. Each refusal is a ValueError that names its line."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy

from quiclab import per_run
from topologies.link.capacity import Capacity, Numbers

MAX_BYTES = 500_000_000
MAX_DAYS = 30
_MAHIMAHI_BYTES = 1500
_MOST_TITLE_LINES = 100
_MISSING = ["-", "", "NA", "N/A", "n/a"]
_UCC_TIME = "%Y.%m.%d_%H.%M.%S"
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:_eET+\-Z ]*")
_WAYS = {"down": r"dl|down\w*|rx", "up": r"ul|up\w*|tx"}
_RATE_WORDS = r"(bit)?rate|throughput|bandwidth|bw|capacity|speed|[kmg]?(bits?|bps|b)"
_UNIT = re.compile(r"(?i)(?<![a-z])([kmg]?)(bits?(?!rate)|bps|b/s)(?![a-z])")
_MBIT = {"": 1e-6, "k": 1e-3, "m": 1.0, "g": 1e3}


@dataclass(frozen=True)
class _Layout:
    skipped: int  # lines before the first one with data
    separator: str
    names: list[str]  # of the columns, if it has a header
    width: int


@per_run.cached
def read_trace(path: str, way: str) -> Capacity:
    """`way` is down or up, and picks the column where there is one for each."""
    return parse_trace(_read(Path(path)), way)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2)[:2] == b"\x1f\x8b"
            stream = gzip.open(file) if is_packed else file  # noqa: SIM115
            data = bytearray()
            while (piece := stream.read(1 << 22)) and len(data) <= MAX_BYTES:
                data += piece
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"it can't be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB unpacked, which is the limit")
    return bytes(data)


def parse_trace(data: bytes, way: str) -> Capacity:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    layout = _layout(data)
    if layout.width == 1:
        return _mahimahi(data, layout)
    time, rate, seconds, mbit = _columns(layout, way)
    table = _table(data, layout, [time, rate])
    lines = table.index.to_numpy()
    moments_s = _moments(table[time]) * seconds
    rates_mbit = _numbers(table[rate], "a rate") * mbit
    _refuse(numpy.isnan(moments_s), lines, "its time is missing")
    _refuse(moments_s > 1e11, lines, "this time can't be in seconds; name its column time_ms")
    _refuse(numpy.diff(moments_s) < 0, lines[1:], "time runs backwards")
    _refuse(rates_mbit < 0, lines, "a rate can't be negative")
    _refuse(rates_mbit > 10_000, lines, "a rate is at most 10 Gbit/s; is the unit right?")
    _refuse(moments_s - moments_s[0] > MAX_DAYS * 86_400, lines, f"it is over {MAX_DAYS} days long")
    known = ~numpy.isnan(rates_mbit)
    if not (rates_mbit > 0).any():
        raise ValueError(f"lines {lines[0]} to {lines[-1]}: the trace has no capacity")
    # Repeated moments are averaged. Through missing and skipped ones the last rate holds.
    moments_s -= moments_s[0]
    step_s = numpy.median(gaps) if len(gaps := numpy.diff(numpy.unique(moments_s))) else 1.0
    distinct, counts = numpy.unique(moments_s[known], return_counts=True)
    means = numpy.add.reduceat(rates_mbit[known], numpy.cumsum(counts) - counts) / counts
    distinct[0] = 0
    return Capacity.of_rates(numpy.append(distinct, moments_s[-1] + step_s), means)


def _mahimahi(data: bytes, layout: _Layout) -> Capacity:
    column = _table(data, layout, [0])[0]
    lines, moments_ms = column.index.to_numpy(), _numbers(column, "a time")
    is_odd = (moments_ms < 0) | (moments_ms != numpy.floor(moments_ms))
    _refuse(is_odd, lines, "one column is Mahimahi's format, which has whole milliseconds")
    _refuse(numpy.diff(moments_ms) < 0, lines[1:], "time runs backwards")
    _refuse(moments_ms > MAX_DAYS * 86_400_000, lines, f"it is over {MAX_DAYS} days long")
    if not moments_ms[-1]:
        raise ValueError(f"line {lines[-1]}: a trace has to end after 0 ms, since it repeats")
    last_of_each = numpy.flatnonzero(numpy.diff(moments_ms, append=numpy.inf))
    rows = numpy.column_stack(
        [moments_ms[last_of_each] / 1000, (last_of_each + 1) * _MAHIMAHI_BYTES]
    )
    return Capacity(numpy.concatenate([[[0, 0]], rows]), in_steps=True)


def _refuse(is_wrong: Any, lines: Any, cause: str) -> None:
    if is_wrong.any():
        raise ValueError(f"line {lines[is_wrong.argmax()]}: {cause}")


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
    plain = " " if is_spaced and not is_under_commas else ","
    return next((each for each in ";\t|" if each in line), plain)


def _layout(data: bytes) -> _Layout:
    """The first line that starts with a number decides. The last text before it may be a header."""
    before: list[str] = []
    for number, raw in enumerate(itertools.islice(io.BytesIO(data), _MOST_TITLE_LINES)):
        line = raw[:10_000].decode(errors="replace").replace("\0", "").strip()
        separator = _separator(line, before[-1] if before else "")
        fields = _split(line, separator)
        is_data = any(_NUMBER.fullmatch(each) for each in fields[: 1 if len(fields) < 3 else None])
        if is_data and not line.startswith("#"):
            names = _split(before[-1].lstrip("# "), separator) if before else []
            if separator == " " and before:
                names = re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?", before[-1].lstrip("# "))
            is_header = len(names) >= len(fields) and any(map(_is_time, names))
            units = [unit for name in before[-1:] if (unit := _UNIT.search(name))]
            is_header |= len(names) == len(fields) == 2 and bool(units)
            if not is_header and units and (len(fields) == 1 or units[0][1].lower() != "m"):
                raise ValueError(
                    f"line {number}: it names a unit, so name both columns: time_s,kbit"
                )
            if len(fields) == len(names) == 1 and _has(names[0], r"s|sec(ond)?s?"):
                raise ValueError(f"line {number}: times in seconds need a column of rates")
            return _Layout(
                number,
                separator,
                names if is_header else [],
                max(len(fields), is_header * len(names)),
            )
        before += [line] if fields else []
    raise ValueError("line 1: the trace is empty, or has no numbers in its first lines")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", name).lower())


def _has(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def _is_time(name: str) -> bool:
    is_rate = _has(name, _RATE_WORDS)
    return not is_rate and _has(name, r"t|s|ms|time(stamp)?|(milli)?sec(ond)?s?|date(time)?")


def _columns(layout: _Layout, way: str) -> tuple[int, int, float, float]:
    """The time's and the rate's column, and what turns their values into seconds and Mbit/s."""
    names, where = layout.names, f"line {layout.skipped or 1}"
    if not names:
        if layout.width != 2:
            raise ValueError(
                f"line {layout.skipped + 1}: {layout.width} columns need a header that names "
                "the time and the rate; with decimal commas, separate columns by semicolons"
            )
        return 0, 1, 1.0, 1.0
    time = next((at for at, name in enumerate(names) if _is_time(name)), None)
    if time is None:
        time = int(bool(_UNIT.search(names[0])))
    others = [at for at in range(len(names)) if at != time]
    rates = [at for at in others if _has(names[at], _RATE_WORDS) or len(others) == 1]
    own = [at for at in others if _has(names[at], _WAYS[way])]
    rates = [at for at in rates if at in own] or own or rates
    rates = [at for at in rates if not _has(names[at], "speed")] or rates
    if len(rates) != 1:
        raise ValueError(f"{where}: one column has to be the rate {way}; name it as in {way}_mbit")
    name = names[rates[0]]
    unit = _UNIT.search(name)
    if name.lower() in ("dl_bitrate", "ul_bitrate"):
        mbit = _MBIT["k"]  # as the UCC logs have it
    elif unit and not (unit[2][0] == "B" and unit[2][1:] in ("ps", "/s")):
        mbit = _MBIT[unit[1].lower()]
    else:
        raise ValueError(f"{where}: the unit of '{name}' is ambiguous; add one: mbit, kbit or bps")
    if _has(names[time], r"us|ns|min(ute)?s?|h|hours?|(micro|nano|u|n)sec\w*"):
        raise ValueError(f"{where}: give '{names[time]}' in seconds or milliseconds")
    return time, rates[0], 0.001 if _has(names[time], r"ms(ecs?)?|millis\w*") else 1.0, mbit


def _table(data: bytes, layout: _Layout, columns: list[int]) -> Any:
    """Indexed by line number, without blank lines and comments."""
    import pandas  # slow to load

    has_more = layout.width == 1 or not layout.names  # then a further column is a mistake
    try:
        table = pandas.read_csv(
            io.BytesIO(re.sub(rb"(?m)^[ \t]*#.*", b"", data) if b"#" in data else data),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal="," if layout.separator != "," and b"," in data[-10_000:] else ".",
            header=None,
            names=range(layout.width + 2 * has_more),
            usecols=None if has_more else columns,
            index_col=False,
            skiprows=layout.skipped,
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=_MISSING,
            encoding_errors="replace",
            low_memory=False,
        )
    except ValueError as error:
        raise ValueError(
            f"it is not a table: {str(error).rpartition('error: ')[2].strip()}"
        ) from None
    table.index += layout.skipped + 1
    if has_more:
        extra = table[layout.width].notna().to_numpy()
        _refuse(extra, table.index, "it has more columns than the first line")
    table = table[columns].dropna(how="all")
    if table.empty:
        raise ValueError(f"line {layout.skipped + 1}: the trace is empty")
    return table


def _numbers(column: Any, what: str) -> Numbers:
    import pandas

    if not pandas.api.types.is_numeric_dtype(column):
        texts = column.astype("string").str.strip()
        is_grouped = texts.str.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+").fillna(value=False)
        _refuse(
            is_grouped.to_numpy(bool), column.index, "its mark may be for decimals or thousands"
        )
        texts = texts.str.replace(",", ".")
        texts = texts.mask(texts.isin(_MISSING))
        column = pandas.to_numeric(texts, errors="coerce")
        _refuse((column.isna() & texts.notna()).to_numpy(), column.index, f"this is not {what}")
    numbers: Numbers = column.to_numpy(dtype=numpy.float64, na_value=numpy.nan, copy=True)
    _refuse(numpy.isinf(numbers), column.index, f"this is not {what}")
    return numbers


def _moments(column: Any) -> Numbers:
    import pandas

    first = str(column.iloc[0]).strip()
    if not re.match(r"\d{4}[.-]\d\d[.-]\d\d", first):
        return _numbers(column, "a time")
    style = _UCC_TIME if "_" in first else "ISO8601"
    dates = pandas.to_datetime(column.str.strip(), format=style, errors="coerce", utc=True)
    _refuse(dates.isna().to_numpy(), column.index, f"this is not a time like {first}")
    return numpy.array((dates - dates.iloc[0]).dt.total_seconds(), dtype=numpy.float64)
