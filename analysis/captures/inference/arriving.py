"""The packets that came from the far end: when they were sent, and which are missing."""

import math

import numpy

from analysis.captures.inference import link
from analysis.captures.inference.link import Path
from analysis.captures.inference.view import View
from analysis.captures.inference.way import Unseen, Way
from analysis.explain.reading.conversation import CHANNEL_SPAN
from analysis.explain.reading.quic.conversation import FIRST_DATA_KEY, STREAM_SPAN
from analysis.explain.reading.streams import Ranges
from analysis.explain.spans import Indexes, Mask, Numbers, numbers

_MOST_MISSING = 20  # of QUIC's numbers in a row, for them to be a lost tail


def _first_beyond(values: Indexes) -> Indexes:
    """For each, the place of the first that was higher. That lies before it if it came late."""
    return numpy.maximum.accumulate(values).searchsorted(values, "right")


def sending_order(view: View, is_down: bool, path: Path) -> Indexes:
    headers = view.said.headers
    rows = numpy.flatnonzero(view.is_down == is_down)
    keys = headers.key[rows]
    is_main = keys // CHANNEL_SPAN == (
        is_down if view.is_tcp else FIRST_DATA_KEY // CHANNEL_SPAN + is_down
    )
    places = numpy.arange(len(rows))
    ahead = numpy.minimum(_first_beyond(numpy.where(is_main, keys, -1)), places)
    is_overtaken = is_main & (ahead < places)
    if view.is_tcp:  # or else it is a resend
        stamps, seen = headers.stamp[rows], view.seen[rows]
        is_newer = (stamps[ahead] - stamps) % (1 << 32) > 1 << 31
        is_overtaken &= ~is_newer & (seen - seen[ahead] < 0.8 * path.trip_s)
    return rows[numpy.lexsort((keys, numpy.where(is_overtaken, ahead - 0.5, places)))]


def infer(view: View, is_down: bool, path: Path, *, has_bulk: bool) -> Way:
    rows = sending_order(view, is_down, path)
    seen, sizes = view.seen[rows], view.size[rows]
    through = link.in_order(seen) - path.way_s
    rate = link.capacity(through, sizes, path) if has_bulk else math.inf
    took_s = link.service_s(sizes, rate)
    done = link.latest(through, took_s, path)

    stamped_s = view.delays_s(is_down, path.trip_s)[rows]
    waits_at, waits_s = numbers([]), numbers([])
    if (is_stamped := numpy.isfinite(stamped_s)).any():
        waits_at = done[is_stamped]
        waits_s = (stamped_s - (through - done) - took_s)[is_stamped].clip(0)
    elif has_bulk:
        waits_at, waits_s = _by_answers(view, is_down, through, path)
    waited_s, is_near = _between(done, waits_at, waits_s, path)
    gaps_s = numpy.diff(done, prepend=-math.inf)
    served = link.begun(done, took_s, is_near & (waited_s > path.queue_s) & (gaps_s < waited_s))
    entered = numpy.maximum.accumulate(
        numpy.maximum(done - took_s - waited_s, link.busy_since(served, done))
    )
    entered = numpy.minimum(entered, served)
    sent = numpy.minimum(entered, done - took_s - waited_s) if is_stamped.any() else entered
    sent = numpy.minimum(numpy.minimum.accumulate(sent[::-1])[::-1], seen)
    return Way(rows, sent, entered, served, done, seen, rate, waits_at, waits_s)


def _by_answers(view: View, is_down: bool, through: Numbers, path: Path) -> tuple[Numbers, Numbers]:
    """An answer to one of ours tells how long it waited, if others kept coming meanwhile."""
    _, answers, trips_s = view.samples(not is_down)
    order = answers.argsort()
    moments, waits_s = (
        view.seen[answers[order]] - path.way_s,
        (trips_s[order] - path.trip_s).clip(0),
    )
    if not len(moments):
        return moments, waits_s
    bounds = through.searchsorted(numpy.column_stack([moments - waits_s, moments + 1e-9]).ravel())
    gaps_s = numpy.append(numpy.diff(through, prepend=through[0]), 0)
    is_queue = (numpy.maximum.reduceat(gaps_s, bounds)[::2] < waits_s / 2) | (
        waits_s < path.queue_s
    )
    return moments, waits_s * is_queue


def _between(moments: Numbers, at: Numbers, waits_s: Numbers, path: Path) -> tuple[Numbers, Mask]:
    """The wait at each moment, and whether one was measured near it."""
    if not len(at):
        return numpy.zeros(len(moments)), numpy.zeros(len(moments), bool)
    waited_s, bounds = (
        numpy.interp(moments, at, waits_s),
        numpy.concatenate([[-math.inf], at, [math.inf]]),
    )
    after = bounds.searchsorted(moments)
    away_s = numpy.minimum(bounds[after] - moments, moments - bounds[after - 1])
    return waited_s, away_s < 2 * (path.trip_s + waited_s)


def missing(view: View, way: Way, path: Path) -> Unseen:
    """Data that was sent after later data must have been sent before too."""
    count, headers = len(way.rows), view.said.headers
    places = numpy.full(len(view.seen), -1)
    places[way.rows] = numpy.arange(count)
    pieces = view.said.pieces._replace(packet=places[view.said.pieces.packet])
    pieces = pieces.at(pieces.packet >= 0)
    pieces = pieces.at(numpy.lexsort((pieces.packet, pieces.start // STREAM_SPAN)))
    ahead = _first_beyond(pieces.end).clip(max=max(len(pieces.end) - 1, 0))
    is_first = pieces.least(pieces.start, numbers(numpy.arange(count))) == pieces.packet
    is_resend = (ahead < numpy.arange(len(ahead))) & is_first
    lost, followers = pieces.at(is_resend), pieces.packet[ahead[is_resend]]
    # What comes after a silence was sent for a timer, long after the loss.
    before = way.sent[(followers - 1).clip(0)]
    sent = numpy.where(
        way.sent[followers] - before > 1.5 * path.trip_s, before + 1e-6, way.sent[followers] - 1e-6
    )
    # A resend may be cut otherwise, so the bytes of each gap are counted off into full packets.
    order = numpy.lexsort((lost.start, followers))
    lost, followers, sent = lost.at(order), followers[order], sent[order]
    sizes = lost.end - lost.start
    so_far = sizes.cumsum() - sizes
    so_far -= so_far[followers.searchsorted(followers)]
    full = numpy.quantile(pieces.end - pieces.start, 0.9) if len(sizes) else 1
    names = followers * (len(sizes) + 1) + ((so_far + sizes / 2) // (1.05 * full)).clip(
        max=len(sizes)
    )
    _, firsts, own = numpy.unique(names, return_index=True, return_inverse=True)
    carriers = lost.packet[firsts]
    tails = _lost_tails(view, way, path)
    tails = tails[~numpy.isin(tails, followers)]
    like = way.rows[numpy.append(carriers, tails)]
    keys = headers.key[like] if view.is_tcp else numpy.full(len(like), -1)
    sent = numpy.append(sent[firsts], way.sent[tails - 1] + 1e-6)
    return Unseen(
        like, Ranges(own, lost.start, lost.end), keys, sent, numpy.full(len(like), math.inf)
    )


def _lost_tails(view: View, way: Way, path: Path) -> Indexes:
    """The places of those that end a silence and skip numbers. Senders also skip some at will."""
    keys = view.said.headers.key[way.rows]
    skipped = numpy.diff(keys) - 1
    is_late = numpy.diff(way.sent) > 1.2 * path.trip_s
    return 1 + numpy.flatnonzero(
        (skipped > 0) & (skipped <= _MOST_MISSING) & is_late & (not view.is_tcp)
    )
