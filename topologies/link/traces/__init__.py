"""Reads recorded link capacities. Each refusal is a ValueError that names its line."""

import dataclasses
import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any

import numpy

from quiclab import per_run
from quiclab.text_files import decode
from topologies.link.capacity import Capacity, Numbers
from topologies.link.traces import periods
from topologies.link.traces.columns import Layout, columns_of, layout_of
from topologies.link.traces.periods import MAX_DAYS, MAX_MBIT

MAX_BYTES = 500_000_000
READINGS = ("after", "before", "even")
_MAHIMAHI_BYTES = 1500
_MISSING = ["-", "", "NA", "N/A", "n/a"]
_UCC_TIME = "%Y.%m.%d_%H.%M.%S"
_DATE = r"\d{4}[.-]\d\d[.-]\d\d"
_LONGEST_STEP_BACK_S = 10  # of a wall clock that was set
_LONGEST_UNNAMED_STEP = 99  # beyond it, a time without a unit is as likely in milliseconds
_READINGS_DIFFER = 0.05
_IN_A_BATCH = 0.02  # of the mean step
_LOG_COLUMNS = 6


@per_run.cached
def read_trace(path: str, way: str, reading: str | None = None) -> Capacity:
    """`way` is down or up, and picks the column where there is one for each."""
    return parse_trace(_read(Path(path)), way, reading)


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


def parse_trace(data: bytes, way: str, reading: str | None = None) -> Capacity:
    """`reading` is one of READINGS. Without one, a table that leaves it open is refused."""
    text = decode(data).replace("\N{NO-BREAK SPACE}", " ")
    if trace := periods.of_text(text, way):
        return trace
    layout = layout_of(data := text.encode())
    if layout.width == 1:
        return _mahimahi(data, layout)
    if layout.width == _LOG_COLUMNS and not layout.names and (trace := _download_log(data, layout)):
        return trace
    moments_s, rates_mbit, notes = _rows(data, layout, way)
    known = ~numpy.isnan(rates_mbit)
    # Repeated moments are averaged. Through missing and skipped ones the last rate holds.
    step_s = numpy.median(gaps) if len(gaps := numpy.diff(numpy.unique(moments_s))) else 1.0
    distinct, counts = numpy.unique(moments_s[known], return_counts=True)
    means = numpy.add.reduceat(rates_mbit[known], numpy.cumsum(counts) - counts) / counts
    distinct[0] = 0
    edges = numpy.append(distinct, moments_s[-1] + step_s)
    if not reading and not layout.is_ucc:
        _refuse_open_reading(numpy.diff(edges), means, layout.skipped + 1)
    if reading == "before":
        if not means[1:].any():
            raise ValueError(f"line {layout.skipped + 1}: only the first row has any capacity")
        edges, means = distinct, means[1:]
    elif reading == "even" and len(means) > 1:
        edges = numpy.arange(len(means) + 1) * _even_step_s(distinct)
    return dataclasses.replace(Capacity.of_rates(edges, means), notes=notes)


def _even_step_s(moments_s: Numbers) -> float:
    """The first batch's rows are for a time before its stamp."""
    steps_s = numpy.diff(moments_s)
    return float(steps_s[(steps_s > _IN_A_BATCH * steps_s.mean()).argmax() :].mean())


def _refuse_open_reading(lengths_s: Numbers, rates_mbit: Numbers, line: int) -> None:
    """With even steps, the readings only shift the same rates by one."""
    after, before = (numpy.average(rates_mbit, weights=numpy.roll(lengths_s, e)) for e in (0, 1))
    even, is_close = rates_mbit.mean(), lengths_s[:-1] < _IN_A_BATCH * lengths_s.mean()
    batched = (is_close[1:] & is_close[:-1]).sum()
    if batched > len(lengths_s) / 4 or (batched and abs(even - after) > _READINGS_DIFFER * even):
        raise ValueError(
            f"line {line} on: its time stamps come in batches. If they were written late, "
            f"--trace-rates even gives each row the same time, for a mean of {even:.3g} Mbit/s. "
            f"--trace-rates after believes them, for {after:.3g}"
        )
    if abs(before - after) > _READINGS_DIFFER * after:
        raise ValueError(
            f"line {line} on: its steps are uneven, and it doesn't say whether a rate holds after "
            f"its row (a mean of about {after:.3g} Mbit/s) or before it, as in Pensieve's traces "
            f"({before:.3g}). Add --trace-rates after or --trace-rates before"
        )


def _download_log(data: bytes, layout: Layout) -> Capacity | None:
    """The Ghent and Norway logs: two clocks, a place, and the bytes of so many milliseconds."""
    table = _table(data, layout, [1, 4, 5])
    elapsed_ms, size_bytes, lengths_ms = (_numbers(table[each], "a number") for each in table)
    is_step = abs(numpy.diff(elapsed_ms) - lengths_ms[1:]) <= 2
    if not len(is_step) or is_step.mean() < 0.8:
        return None
    return periods.capacity(lengths_ms / 1000, size_bytes / 125 / numpy.maximum(lengths_ms, 1))


def _rows(data: bytes, layout: Layout, way: str) -> tuple[Numbers, Numbers, tuple[str, ...]]:
    """Seconds from 0 on, Mbit/s, and notes."""
    columns = columns_of(layout, way)
    table = _table(data, layout, [columns.time, columns.rate])
    lines, times, seconds = table.index.to_numpy(), table[columns.time], columns.seconds or 1
    if is_dated := bool(re.match(_DATE, str(times.iloc[0]).strip())):
        moments_s = _dates(times)
    else:
        moments_s = _numbers(times, "a time", is_fine=seconds < 1) * seconds
    rates_mbit = _numbers(table[columns.rate], "a rate", is_fine=columns.mbit < 1) * columns.mbit
    steps_s = numpy.diff(moments_s)
    _refuse(numpy.isnan(moments_s), lines, "its time is missing")
    _refuse(moments_s > 1e11, lines, "this time can't be in seconds; name its column time_ms")
    slack_s = _LONGEST_STEP_BACK_S if is_dated or moments_s[0] > 1e9 else 0
    _refuse(steps_s < -slack_s, lines[1:], "time runs backwards")
    if not (columns.seconds or is_dated) and len(steps_s):
        is_long = numpy.median(steps_s, keepdims=True) > _LONGEST_UNNAMED_STEP
        _refuse(is_long, lines, "its times have no unit; name the columns, as in time_ms,mbit")
    _refuse(rates_mbit < 0, lines, "a rate can't be negative")
    _refuse(rates_mbit > MAX_MBIT, lines, "a rate is at most 10 Gbit/s; is the unit right?")
    _refuse(moments_s - moments_s[0] > MAX_DAYS * 86_400, lines, f"it is over {MAX_DAYS} days long")
    if not (rates_mbit > 0).any():
        raise ValueError(f"lines {lines[0]} to {lines[-1]}: the trace has no capacity")
    backs, order = lines[1:][steps_s < 0], moments_s.argsort(kind="stable")
    notes = tuple(f"Its clock steps back at line {e}, so its rows are sorted." for e in backs[:1])
    gaps = lines[numpy.isnan(rates_mbit)]
    notes += tuple(
        f"Where a rate is missing, as at line {e}, the last one holds." for e in gaps[:1]
    )
    return moments_s[order] - moments_s.min(), rates_mbit[order], notes


def _mahimahi(data: bytes, layout: Layout) -> Capacity:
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


def _table(data: bytes, layout: Layout, columns: list[int]) -> Any:
    """Indexed by line number, without blank lines and comments."""
    import pandas  # slow to load

    has_more = layout.width == 1 or not layout.names  # then a further column is a mistake
    try:
        table = pandas.read_csv(
            io.BytesIO(re.sub(rb"(?m)^[ \t]*#.*", b"", data) if b"#" in data else data),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            dtype=None if layout.width == 1 else str,
            header=None,
            names=range(layout.width + 2 * has_more),
            usecols=None if has_more else columns,
            index_col=False,
            skiprows=layout.skipped,
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=_MISSING,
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


def _numbers(column: Any, what: str, *, is_fine: bool = True) -> Numbers:
    """`is_fine` says that its unit is one in which thousands are usual."""
    import pandas

    if not pandas.api.types.is_numeric_dtype(column):
        texts = _without_groups(column.dropna().astype("string").str.strip(), is_fine=is_fine)
        texts = texts.mask(texts.isin(_MISSING)).reindex(column.index)
        column = pandas.to_numeric(texts, errors="coerce")
        _refuse((column.isna() & texts.notna()).to_numpy(), column.index, f"this is not {what}")
    numbers: Numbers = column.to_numpy(dtype=numpy.float64, na_value=numpy.nan, copy=True)
    _refuse(numpy.isinf(numbers), column.index, f"this is not {what}")
    return numbers


def _without_groups(texts: Any, *, is_fine: bool) -> Any:
    """With points for decimals, and no marks for thousands. The whole column tells them apart."""

    def are(pattern: str) -> Any:
        return texts.str.fullmatch(pattern).to_numpy(bool)

    if are(r"\d{1,3}([ ']\d{3})+([.,]\d+)?").any():
        texts = texts.str.replace("[ ']", "", regex=True)
    for mark, other in ".,", ",.":
        if are(rf"[1-9]\d{{0,2}}\{mark}\d{{3}}((\{mark}\d{{3}})+(\{other}\d+)?|\{other}\d+)").any():
            is_whole = are(rf"[^{mark}]*|[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d+)?")
            _refuse(~is_whole, texts.index, "its mark may be for decimals or thousands")
            return texts.str.replace(mark, "").str.replace(other, ".")
    for mark, other in ".,", ",.":
        is_doubtful = are(rf"[1-9]\d{{0,2}}\{mark}\d{{3}}")
        if is_doubtful.any() and (is_doubtful == are(rf".*\{mark}.*")).all():
            is_likely = is_fine or are(rf"\d{{3}}|.*\{other}.*").any()
            cause = "its mark may be for decimals or thousands; write it without either"
            _refuse(is_doubtful & is_likely, texts.index, cause)
    return texts.str.replace(",", ".")


def _dates(column: Any) -> Numbers:
    import pandas

    first = str(column.iloc[0]).strip()
    style = _UCC_TIME if "_" in first else "ISO8601"
    dates = pandas.to_datetime(column.str.strip(), format=style, errors="coerce", utc=True)
    _refuse(dates.isna().to_numpy(), column.index, f"this is not a time like {first}")
    return numpy.array((dates - dates.iloc[0]).dt.total_seconds(), dtype=numpy.float64)
