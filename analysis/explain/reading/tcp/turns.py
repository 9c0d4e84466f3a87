"""Requests and responses where nothing can be decrypted, from how the two ends take turns."""

import itertools
import math

import numpy

from analysis.explain.reading.connection import Response
from analysis.explain.reading.streams import Carriage

_MOST_CONTROL_BYTES = 48  # of a record with HTTP/2's credit or a ping
_MOST_FAREWELL_BYTES, _FAREWELL_AFTER_S = 100, 1.0


def downloads(up: Carriage, down: Carriage, first: float) -> list[Response]:
    """The client's data from `first` on are requests, if it had all that was sent before them."""
    is_new = numpy.diff(up.reached, prepend=0) > 0
    rows = numpy.flatnonzero(is_new & (up.pieces.end > first))
    turns: list[tuple[float, float, int]] = []  # asked, heard, and the answer's first piece
    if first == -math.inf and len(down.moments):
        turns.append((down.moments[0], down.moments[0], 0))
    for row in rows:
        start, end = int(max(up.pieces.start[row], first)), int(up.pieces.end[row])
        if turns and end - start <= _MOST_CONTROL_BYTES:
            continue
        asked, heard = up.sent(start), up.arrived(start)
        answer = int(down.moments.searchsorted(heard))
        if not turns or (
            answer > turns[-1][2] and down.arrived(down.reached[answer - 1] - 1) <= asked
        ):
            turns.append((asked, heard, answer))
    bounds = itertools.pairwise([*(answer for _, _, answer in turns), len(down.moments)])
    return [
        Response(number, asked, heard, _chunks(down, *own), None)
        for number, ((asked, heard, _), own) in enumerate(zip(turns, bounds, strict=True))
        if not number or own[0] < own[1]
    ]


def upload(up: Carriage, first: float) -> list[Response]:
    row = int(up.reached.searchsorted(first, "right"))
    if row == len(up.moments):
        return []
    return [Response(0, up.moments[row], up.moments[row], _chunks(up, row, len(up.moments)), None)]


def _chunks(sender: Carriage, first: int, end: int) -> list[tuple[int, int]]:
    """What these pieces added, without the few bytes with which an idle connection is closed."""
    if first >= end:
        return []
    start = int(sender.reached[first - 1]) if first else int(sender.pieces.start.min())
    moments, reached = sender.moments[first:end], sender.reached[first:end]
    is_last = (numpy.diff(moments) > _FAREWELL_AFTER_S) & (
        reached[-1] - reached[:-1] < _MOST_FAREWELL_BYTES
    )
    last = int(reached[is_last.argmax()] if is_last.any() else reached[-1])
    return [(start, last)] if start < last else []
