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
from analysis.explain.reading.connection import Connection
from analysis.explain.reading.quic.conversation import STREAM_SPAN
from analysis.explain.spans import Indexes, Numbers, Spans, Timeline, numbers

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


def pack_packets(budgets: Sequence[Budget], most_bytes: int) -> tuple[list[dict[str, Any]], int]:
    """The attachment, and how many packets each of its plain ones stands for."""
    count = sum(len(each.delivery.connection.packets) for each in budgets)
    every = count // _FIRST_ROWS + 1
    while True:
        parts = [_rows(each.delivery, number, every) for number, each in enumerate(budgets)]
        packed = pack(
            {name: numpy.concatenate([e[name] for e in parts]) for name in parts[0]}, _STEPS
        )
        if (size := len(json.dumps(packed))) <= most_bytes or every > 8 * count:
            return packed, every
        every = max(every + 1, int(every * size / most_bytes))


def _rows(delivery: Delivery, number: int, every: int) -> Table:
    """The sender's packets with data, then all others. Drops and resends are the last to go."""
    connection, is_quic = delivery.connection, delivery.connection.transport == "quic"
    others = numpy.setdiff1d(numpy.arange(len(connection.packets)), connection.data)
    others = others[
        numpy.lexsort((connection.packets.sent[others], connection.packets.is_down[others]))
    ]
    rows = numpy.append(connection.data, others)
    resent = numpy.where(delivery.by_timer, Kind.RESENT_BY_TIMER, Kind.RESENT)
    resent = numpy.where(delivery.spurious_bytes > 0, Kind.SPURIOUS, resent)
    kind = numpy.where(delivery.resent_bytes > 0, resent, Kind.DATA)
    kind = numpy.append(kind, numpy.full(len(others), Kind.CONTROL))
    is_special = connection.packets.is_dropped[rows] | (kind > Kind.DATA)
    is_kept = (numpy.arange(len(rows)) + number) % every == 0
    is_kept |= is_special & (is_special.cumsum() % (every // 8 + 1) == 0)

    packets, own = connection.packets[rows[is_kept]], is_kept[: len(connection.data)]
    ends, delays_s = delivery.last_ends[own], delivery.resent_at[own] - delivery.sent[own]
    of_data = {
        "stream": ends // STREAM_SPAN if is_quic else _h2_streams(connection, ends),
        "offset": ends % STREAM_SPAN,
        "in_flight_bytes": delivery.in_flight[own],
        "credit_bytes": delivery.in_flight[own] + delivery.room[own],
        "round_trip_s": delivery.round_trips[own],
        "resent_after_s": numpy.where(delivery.is_dropped[own], delays_s, math.nan),
    }
    blanks, named = (
        numpy.full(len(packets) - len(ends), math.nan),
        connection.numbers[rows[is_kept]],
    )
    table = {
        "is_down": packets.is_down,
        "sent_s": packets.sent,
        "flight_s": packets.gone - packets.sent,
        "size_bytes": packets.size,
        "number": numpy.where(named < 0, math.nan, named),
        "fate": packets.fate,
        "link": packets.link,
        "queue_s": packets.queued_s,
        "is_quic": numpy.full(len(packets), is_quic),
        "kind": kind[is_kept],
        **{name: numpy.append(each, blanks) for name, each in of_data.items()},
        "connection": numpy.full(len(packets), number),
    }
    return {name: numbers(each) for name, each in table.items()}


def _h2_streams(connection: Connection, ends: Indexes) -> Numbers:
    """The stream of the last body byte up to each of these ends."""
    starts = sorted(
        (start, each.stream) for each in connection.responses for start, _ in each.chunks
    )
    rows = numpy.searchsorted([start for start, _ in starts], ends)
    return numbers(numbers([math.nan, *(stream for _, stream in starts)])[rows])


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
