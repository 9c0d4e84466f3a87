"""What the store keeps of a trial's packets: enough to draw its page, in little room."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy

from analysis.explain.budget import COLUMN_OF, COLUMNS, Budget
from analysis.explain.columns import Kind
from analysis.explain.delivery import Delivery
from analysis.explain.packed import Table, pack
from analysis.explain.reading.packets import Packet
from analysis.explain.reading.quic import STREAM_SPAN
from analysis.explain.spans import Mask, Numbers, Spans, Timeline, numbers

_STEPS = {
    **dict.fromkeys(("sent_s", "flight_s", "queue_s", "at_s", "from_s", "until_s"), 1e-4),
    "round_trip_s": 1e-3,
    "resent_after_s": 1e-4,
    "in_flight_bytes": 1000,
    "credit_bytes": 1000,
}
_BINS = 400
_STREAM_POINTS = 1500  # for all streams together
_MOST_WAITS, _LEAST_WAIT_S = 3000, 0.002
_FIRST_ROWS = 30_000  # more would not fit anyway


def packets_table(budgets: Sequence[Budget]) -> Table:
    parts = [
        part | {"connection": numpy.full(len(part["sent_s"]), number)}
        for number, budget in enumerate(budgets)
        for part in _rows(budget.delivery)
    ]
    return {name: numpy.concatenate([each[name] for each in parts]) for name in parts[0]}


def _rows(delivery: Delivery) -> tuple[Table, Table]:
    """The sender's packets with data, and all others."""
    connection = delivery.connection
    has_data = set(map(id, connection.data))
    others = [each for each in connection.packets if id(each) not in has_data]
    others.sort(key=lambda each: each.is_down)

    def common(packets: Sequence[Packet]) -> Table:
        rows = [
            (e.is_down, e.sent, e.gone - e.sent, len(e.frame), e.number, e.fate) for e in packets
        ]
        names = "is_down", "sent_s", "flight_s", "size_bytes", "number", "fate"
        table = dict(zip(names, numbers(rows).reshape(-1, len(names)).T, strict=True))
        table["number"][table["number"] < 0] = math.nan
        table["link"] = numbers([each.passages[-1].link for each in packets])
        waits = [sum([way.served - way.entered for way in e.passages if way.sent]) for e in packets]
        is_quic = numpy.full(len(packets), float(connection.transport == "quic"))
        return table | {"queue_s": numbers(waits), "is_quic": is_quic}

    data = common(connection.data)
    resent = numpy.where(delivery.by_timer, Kind.RESENT_BY_TIMER, Kind.RESENT)
    resent = numpy.where(delivery.spurious_bytes > 0, Kind.SPURIOUS, resent)
    is_quic = connection.transport == "quic"
    own = {
        "kind": numpy.where(delivery.resent_bytes > 0, resent, Kind.DATA),
        "stream": delivery.last_ends // STREAM_SPAN if is_quic else _h2_streams(delivery),
        "offset": delivery.last_ends % STREAM_SPAN,
        "in_flight_bytes": delivery.in_flight,
        "credit_bytes": delivery.in_flight + delivery.room,
        "round_trip_s": delivery.round_trips,
        "resent_after_s": numpy.where(
            delivery.is_dropped, delivery.resent_at - delivery.sent, math.nan
        ),
    }
    blank = {name: numpy.full(len(others), math.nan) for name in own}
    blank["kind"] = numpy.full(len(others), float(Kind.CONTROL))
    return data | {name: numbers(each) for name, each in own.items()}, common(others) | blank


def _h2_streams(delivery: Delivery) -> Numbers:
    """The stream of the last body byte up to each packet's end."""
    responses = delivery.connection.responses
    starts = sorted((start, each.stream) for each in responses for start, _ in each.chunks)
    rows = numpy.searchsorted([start for start, _ in starts], delivery.last_ends)
    return numbers(numbers([math.nan, *(stream for _, stream in starts)])[rows])


def pack_packets(table: Table, most_bytes: int) -> tuple[list[dict[str, Any]], int]:
    """The attachment, and how many packets each of its plain ones stands for.

    Drops and resends are the last to be left out.
    """
    count = len(table["kind"])
    is_special: Mask = (table["fate"] > 1) | (table["kind"] > Kind.DATA)
    every = count // _FIRST_ROWS + 1
    while True:
        is_kept = numpy.arange(count) % every == 0
        is_kept |= is_special & (is_special.cumsum() % (every // 8 + 1) == 0)
        packed = pack({name: each[is_kept] for name, each in table.items()}, _STEPS)
        if (size := len(json.dumps(packed))) <= most_bytes or every > 8 * count:
            return packed, every
        every = max(every + 1, int(every * size / most_bytes))


def pack_streams(budgets: Sequence[Budget]) -> list[dict[str, Any]]:
    """How much of each response the receiver could read, over time."""
    answered = [
        (number, budget.delivery, response)
        for number, budget in enumerate(budgets)
        for response in budget.delivery.connection.responses
        if response.chunks
    ]
    rows = [numpy.empty((4, 0))]
    for number, delivery, response in answered[: _STREAM_POINTS // 3]:
        _, totals = delivery.use_of(response.chunks)
        moments = delivery.readable(response)
        picks = numpy.flatnonzero((numpy.diff(totals, prepend=0) > 0) & numpy.isfinite(moments))
        count = min(len(picks), max(_STREAM_POINTS // len(answered) - 1, 2), 600)
        picks = picks[numpy.linspace(0, len(picks) - 1, count).astype(int)]
        at_s, size = numpy.append(response.asked, moments[picks]), numpy.append(0, totals[picks])
        rows.append(numpy.array(numpy.broadcast_arrays(number, response.stream, at_s, size)))
    names = "connection", "stream", "at_s", "readable_bytes"
    return pack(dict(zip(names, numpy.concatenate(rows, axis=1), strict=True)), _STEPS)


def pack_waits(delivery: Delivery) -> list[dict[str, Any]]:
    """When each response had bytes at the receiver that could not be read, and whose gap it was."""
    rows = []
    for number, response in enumerate(
        each for each in delivery.connection.responses if each.chunks
    ):
        others = Spans.of(delivery.behind_others(response)).merged()
        for is_own, waits in (True, delivery.behind_itself(response)), (False, others):
            rows += [(number, is_own, *e) for e in zip(waits.starts, waits.ends, strict=True)]
    rows = [row for row in rows if _LEAST_WAIT_S < row[3] - row[2] < math.inf]
    rows = sorted(sorted(rows, key=lambda row: row[2])[:_MOST_WAITS])
    names = "response", "is_own", "from_s", "until_s"
    return pack(dict(zip(names, numbers(rows).reshape(-1, 4).T, strict=True)), _STEPS)


def pack_band(timeline: Timeline) -> list[dict[str, Any]]:
    """Each column's share, in per cent, of each of many equal stretches that end at `at_s`."""
    edges = numpy.linspace(timeline.edges[0], timeline.edges[-1], _BINS + 1)
    lengths, table = numpy.diff(timeline.edges), {"at_s": edges[1:]}
    for number, column in enumerate(COLUMNS):
        so_far = numpy.append(0, (lengths * (COLUMN_OF[timeline.labels] == number)).cumsum())
        spent = numpy.diff(numpy.interp(edges, timeline.edges, so_far))
        table[column.removesuffix("_s") + "_pct"] = 100 * spent / numpy.diff(edges)
    return pack(table, {"at_s": 1e-6})
