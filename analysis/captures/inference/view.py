"""A connection as it was seen at one place, and the round trips to either side of that."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from analysis.explain.reading.conversation import CHANNEL_SPAN, Said
from analysis.explain.reading.streams import Ranges
from analysis.explain.spans import Indexes, Mask, Numbers, numbers

_CLOCKS_HZ = (10, 100, 250, 1000, 1_000_000)  # of TCP's timestamps
_MOST_DRIFT, _DRIFT_SHOWS_S = 2e-4, 20
_FEW = 10
_AT_HAND_S = 0.002  # an end that answers so soon is where the capture was taken


class Samples(NamedTuple):
    """Packets, each with the one that acknowledged it as the latest."""

    rows: Indexes
    answers: Indexes
    trips_s: Numbers  # without the time for which the receiver says that it held back


@dataclass
class View:
    said: Said
    seen: Numbers  # rising
    size: Indexes
    is_tcp: bool
    is_late: bool
    duplicates: Ranges  # the keys that TCP's receivers say they got twice

    @functools.cached_property
    def is_down(self) -> Mask:
        return self.said.headers.is_down > 0

    @functools.cached_property
    def tick_s(self) -> float:
        """Logs may count in milliseconds."""
        thousandths = 1000 * self.seen
        return 0.001 if (abs(thousandths - thousandths.round()) < 0.002).all() else 0.0

    @functools.cached_property
    def answers(self) -> Indexes:
        """The row that first acknowledged each, or -1."""
        rows, keys = numbers(numpy.arange(len(self.seen))), self.said.headers.key
        first = numpy.minimum(self.said.acks.least(keys, rows), self.said.sacks.least(keys, rows))
        return numpy.where(first < math.inf, first, -1).astype(numpy.int64)

    @functools.cached_property
    def acknowledged(self) -> Numbers:
        return numpy.where(self.answers >= 0, self.seen[self.answers], math.inf)

    @functools.cached_property
    def held_s(self) -> Numbers:
        """For how long each packet's acknowledgement was held back, as far as it says."""
        return numbers(self.said.headers.stamp.clip(0) * (not self.is_tcp) / 1e6)

    def samples(self, is_down: bool) -> Samples:
        keys, answers = self.said.headers.key, self.answers
        rows = numpy.flatnonzero((self.is_down == is_down) & (answers > numpy.arange(len(keys))))
        _, places, copies = numpy.unique(keys[rows], return_inverse=True, return_counts=True)
        _, from_last = numpy.unique(answers[rows][::-1], return_index=True)
        latest = len(rows) - 1 - from_last
        rows = numpy.sort(rows[latest[copies[places[latest]] == 1]])  # of a repeated one, who knows
        trips_s = self.acknowledged[rows] - self.seen[rows]
        # That time is for the highest number in an acknowledgement.
        highest = numpy.zeros(len(keys), numpy.int64)
        numpy.maximum.at(highest, self.said.acks.packet, self.said.acks.end - 1)
        held_s = self.held_s[answers[rows]] * (highest[answers[rows]] == keys[rows])
        return Samples(rows, answers[rows], trips_s - held_s * (held_s < trips_s))

    def least_trip_s(self, is_down: bool) -> float | None:
        """From here to where such packets go, and back."""
        rows, answers, trips_s = self.samples(is_down)
        # A packet that has overtaken others took a short cut, and so may its answer have.
        is_usual = ~self._has_overtaken(rows) & ~self._is_early(answers)
        trips_s = trips_s[is_usual]
        if len(trips_s) > _FEW:  # or it was alone on its way, and then stands out from the others
            usual_s = numpy.median(sliding_window_view(trips_s, 5), axis=1).min()
            trips_s = trips_s[trips_s >= 0.75 * min(usual_s, trips_s[:2].max())]
        trips_s = numpy.append(trips_s, self._echoes_s(is_down))
        return float(trips_s.min()) if len(trips_s) else self._first_answer_s(is_down)

    def _has_overtaken(self, rows: Indexes) -> Mask:
        if self.is_tcp or not len(rows):  # TCP's gaps are those of losses too
            return numpy.zeros(len(rows), bool)
        own = (self.is_down == self.is_down[rows[0]]) & (self.answers >= 0)
        latest = numpy.maximum.accumulate(numpy.where(own, self.answers, -1))
        return numpy.asarray(latest[rows] > self.answers[rows])

    def _is_early(self, rows: Indexes) -> Mask:
        """Whether one of their sender's with a lower number came later."""
        keys = self.said.headers.key
        if self.is_tcp or not len(rows):
            return numpy.zeros(len(rows), bool)
        own = keys // CHANNEL_SPAN == keys[rows].max() // CHANNEL_SPAN
        lowest = numpy.minimum.accumulate(numpy.where(own, keys, keys.max())[::-1])[::-1]
        return numpy.asarray(own[rows] & (lowest[rows] < keys[rows]))

    def ticks(self, is_down: bool) -> tuple[Indexes, Indexes, Indexes, Indexes] | None:
        """One end's rows and TCP timestamps, and the other's rows and their echoes of those."""
        headers = self.said.headers
        own = numpy.flatnonzero((self.is_down == is_down) & (headers.stamp >= 0))
        other = numpy.flatnonzero((self.is_down != is_down) & (headers.echo > 0))
        if not self.is_tcp or not len(own) or not len(other):
            return None
        zero = headers.stamp[own[0]] - (1 << 31)
        stamps, echoes = (
            (e - zero) % (1 << 32) - (1 << 31) for e in (headers.stamp[own], headers.echo[other])
        )
        return own, stamps, other, echoes

    def _echoes_s(self, is_down: bool) -> Numbers:
        if not (found := self.ticks(is_down)):
            return numbers([])
        own, stamps, other, echoes = found
        _, first, echoed = numpy.intersect1d(stamps, echoes, return_indices=True)
        trips_s = self.seen[other[echoed]] - self.seen[own[first]]
        return numbers(trips_s[trips_s >= 0])

    def _first_answer_s(self, is_down: bool) -> float | None:
        """In a handshake each end answers the other at once."""
        turns = numpy.flatnonzero(numpy.diff(self.is_down)) + 1
        if self.is_late or self.is_down[0] or len(turns) <= is_down:
            return None
        return float(self.seen[turns[int(is_down)]] - self.seen[turns[0] if is_down else 0])

    def ends_trips_s(self) -> tuple[str, float | None, float]:
        """The end that is nearer, the round trip to the other, and that to the nearer one."""
        to_server, to_client = self.least_trip_s(False), self.least_trip_s(True)
        if to_client is None:
            is_server = to_server is not None and to_server < _AT_HAND_S
        else:
            is_server = to_client > (_AT_HAND_S if to_server is None else to_server)
        far_s, near_s = (to_client, to_server) if is_server else (to_server, to_client)
        return "server" if is_server else "client", far_s, near_s or 0.0

    def delays_s(self, is_down: bool, trip_s: float) -> Numbers:
        """By how much each was longer on its way than the quickest. NaN without TCP's stamps."""
        delays_s = numpy.full(len(self.seen), numpy.nan)
        if not (found := self.ticks(is_down)):
            return delays_s
        rows, stamps = found[:2]
        elapsed_s = self.seen[rows] - self.seen[rows[0]]
        # The slowest clock by which no packet arrives long before it is sent.
        allowed_s = 1.25 * elapsed_s + (1 if self.is_late else 0.6 * trip_s) + 0.002
        rate = next((each for each in _CLOCKS_HZ if ((stamps - 1) / each <= allowed_s).all()), 0)
        if not rate or stamps.max() / rate < elapsed_s[-1] / 2 - 5 or not stamps.any():
            return delays_s
        own_s = elapsed_s - stamps / rate
        if elapsed_s[-1] > _DRIFT_SHOWS_S:
            first, last = (
                own_s[e].min()
                for e in (elapsed_s <= elapsed_s[-1] / 3, elapsed_s >= elapsed_s[-1] / 1.5)
            )
            own_s -= elapsed_s * numpy.clip(
                1.5 * (last - first) / elapsed_s[-1], -_MOST_DRIFT, _MOST_DRIFT
            )
        delays_s[rows] = (own_s - own_s.min() - 1 / rate).clip(0)
        return delays_s
