"""The packets that left for the far end: which were dropped, and when the others arrived."""

import math

import numpy

from analysis.captures.inference import link
from analysis.captures.inference.link import Path
from analysis.captures.inference.view import View
from analysis.captures.inference.way import Way
from analysis.explain.reading.conversation import CHANNEL_SPAN
from analysis.explain.spans import Indexes, Mask, Numbers, numbers

_REACTION_S = 0.001
_LEAST_WAITING = 100


def dropped(view: View, is_down: bool, path: Path) -> Mask:
    """For each row."""
    headers, seen, is_own = view.said.headers, view.seen, view.is_down == is_down
    pieces = view.said.pieces.at(is_own[view.said.pieces.packet])
    again = numpy.full(len(seen), math.inf)  # when its data was sent once more
    last = -pieces.least(pieces.start, -seen)
    numpy.minimum.at(again, pieces.packet, numpy.where(last > seen[pieces.packet], last, math.inf))
    if not view.is_tcp:
        is_passed = numpy.zeros(len(seen), bool)
        for channel in numpy.unique(headers.key[is_own & (view.answers >= 0)] // CHANNEL_SPAN):
            own = headers.key // CHANNEL_SPAN == channel
            is_passed |= own & (headers.key < headers.key[own & (view.answers >= 0)].max())
        is_open = is_own & (view.answers < 0) & (headers.counted_bytes > 0)
        return numpy.asarray(is_open & (is_passed | (again < math.inf)))
    rows = numpy.flatnonzero(is_own & (headers.key >= 0))
    rows = rows[headers.key[rows].argsort(kind="stable")]
    has_copy = numpy.diff(headers.key[rows]) == 0
    again[rows[:-1][has_copy]] = seen[rows[1:][has_copy]]
    came_twice = view.duplicates.least(headers.key, seen) < math.inf
    is_answer_to_copy = (again < math.inf) & (again + 0.9 * path.trip_s <= view.acknowledged)
    return numpy.asarray(is_answer_to_copy & ~came_twice)


def infer(view: View, rows: Indexes, path: Path, back: Way, *, has_bulk: bool) -> Way:
    """`rows` got through, and their answers came the way `back`."""
    sent, sizes, answers = view.seen[rows], view.size[rows], view.answers[rows]
    is_down = bool(view.is_down[rows[:1]].any())
    returning_s = numpy.zeros(len(view.seen))  # by which an answer was late on its own way
    returning_s[back.rows] = (back.arrived - back.sent - path.way_s).clip(0)
    returning_s *= returning_s.max(initial=0) > path.queue_s
    # It was through the link a round trip before its answer came, or sooner.
    is_answered = answers > rows
    by = view.acknowledged[rows] - path.trip_s - returning_s[answers]
    by = numpy.where(is_answered, numpy.maximum(by, sent), math.inf)
    through = numpy.full(len(rows), math.inf)
    through[is_answered] = link.in_order(by[is_answered])
    through = numpy.minimum.accumulate(through[::-1])[::-1]

    order = by[is_answered].argsort(kind="stable")
    rate = (
        link.capacity(by[is_answered][order], sizes[is_answered][order], path)
        if has_bulk
        else math.inf
    )
    # A program that pauses logs many answers at once, which looks like a faster link.
    if has_bulk and (queued := _rate_of_queue(sent, through, sizes, path)) < rate / 2:
        rate = queued
    took_s = link.service_s(sizes, rate)
    done = numpy.minimum(link.soonest(sent, took_s), through)

    sampled, answering, trips_s = view.samples(is_down)
    waits_at, waits_s = view.seen[sampled], (trips_s - path.trip_s - returning_s[answering]).clip(0)
    has_waited = (
        _has_waited(rows, sampled, waits_s, view.seen[answering], path) & has_bulk & is_answered
    )
    done[has_waited] = link.latest(through[has_waited], took_s[has_waited], path)
    if not has_bulk:
        proven = _by_echoes(view, rows, back, path)
        has_waited = proven - sent > path.queue_s
        done = numpy.where(has_waited, proven, done)
    done = numpy.maximum.accumulate(numpy.maximum(done, sent))
    served = numpy.maximum(link.begun(done, took_s, has_waited), sent)
    is_passed = is_answered & (by > numpy.minimum.accumulate(by[::-1])[::-1]) & (not view.is_tcp)
    arrived = numpy.where(is_passed, by, numpy.minimum(done, by)) + path.way_s
    if has_bulk and not view.is_tcp:  # one that was answered before an earlier one has overtaken it
        heard = numpy.where(is_answered, view.acknowledged[rows], -math.inf)
        is_ahead = is_answered & (heard < numpy.maximum.accumulate(heard))
        arrived[is_ahead] = numpy.clip(heard - path.way_s, sent, arrived)[is_ahead]
    if not has_bulk:  # an error must not put an acknowledgement behind the data that it frees
        arrived -= min(_REACTION_S, path.trip_s / 20)
    return Way(rows, sent, sent, served, done, arrived, rate, waits_at, waits_s)


def _rate_of_queue(sent: Numbers, through: Numbers, sizes: Indexes, path: Path) -> float:
    """At which others got through while a packet waited. Infinite unless most of them did wait."""
    waits_s = through - sent
    rows = numpy.flatnonzero((waits_s > 2 * path.queue_s) & (waits_s < math.inf))
    if 2 * len(rows) < max(len(sent), _LEAST_WAITING):
        return math.inf
    totals = numpy.append(0, sizes.cumsum())
    passed = totals[rows + 1] - totals[through.searchsorted(sent[rows])]
    return float(numpy.median(passed / waits_s[rows]))


def _has_waited(
    rows: Indexes, sampled: Indexes, waits_s: Numbers, heard: Numbers, path: Path
) -> Mask:
    """Two answers in a row were late, and came sooner after each other than that."""
    both_s = numpy.minimum(waits_s, numpy.append(0, waits_s[:-1]))
    is_queued = (both_s > path.queue_s) & (numpy.diff(heard, prepend=0) < both_s)
    return numpy.asarray(numpy.append(is_queued, False)[sampled.searchsorted(rows)])


def _by_echoes(view: View, rows: Indexes, back: Way, path: Path) -> Numbers:
    """Each was still in the link while the far end echoed an earlier of TCP's timestamps."""
    proven = numpy.full(len(view.seen), -math.inf)
    if len(rows) and (found := view.ticks(bool(view.is_down[rows[0]]))):
        own, stamps, other, echoes = found
        sent = numpy.zeros(len(view.seen))
        sent[back.rows] = back.sent
        older = numpy.maximum.accumulate(echoes).searchsorted(stamps)
        moments = numpy.append(-math.inf, sent[other] - path.way_s)
        proven[own] = numpy.where(older < len(other), moments[older], -math.inf)
    return numbers(proven[rows])
