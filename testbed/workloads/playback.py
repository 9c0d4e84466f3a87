"""What a viewer got, from samples of the video element and the segments that the player loaded."""

import bisect
import itertools
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

LEAST_STALL_S = 0.15  # a shorter pause is within the noise of sampling


class Sample(NamedTuple):
    at_s: float
    position_s: float
    buffer_s: float


@dataclass(frozen=True)
class Playback:
    startup_s: float
    stalls: list[tuple[float, float]]  # start and length
    bitrates: list[tuple[float, float]]  # when each rung began to be shown
    seconds_by_rung: dict[float, float]
    buffers_s: list[float]
    outran_s: float  # how far the clock went on with an empty buffer, which would hide a stall

    @classmethod
    def of(cls, samples: Sequence[Sample], segments: Sequence[Mapping[str, Any]]) -> Self | None:
        """None if nothing was ever shown."""
        first = next((at for at, each in enumerate(samples) if each.position_s > 0), None)
        if first is None or not segments:
            return None
        samples = samples[first:]
        seconds: Counter[float] = Counter()
        bitrates: list[tuple[float, float]] = []
        rungs = _Rungs(segments)
        for before, now in itertools.pairwise([Sample(0, 0, 0), *samples]):
            if (played_s := now.position_s - before.position_s) > 0:
                rung = rungs.at(now.position_s - played_s / 2, now.at_s)
                seconds[rung] += played_s  # type: ignore[assignment]
                if not bitrates or bitrates[-1][1] != rung:
                    bitrates.append((now.at_s, rung))
        # Once all the rest is buffered, the buffer only shows how much video is left.
        end_s = max(each.position_s + each.buffer_s for each in samples)
        filling = [each for each in samples if each.position_s + each.buffer_s < end_s - 0.01]
        since_before_s = min(samples[0].position_s, 0.1)
        return cls(
            samples[0].at_s - since_before_s,
            _stalls(samples),
            [*bitrates, (samples[-1].at_s, bitrates[-1][1])],
            dict(sorted(seconds.items())),
            [each.buffer_s for each in filling or samples[:1]],
            sum(
                now.position_s - before.position_s
                for before, now in itertools.pairwise(samples)
                if not before.buffer_s and not now.buffer_s
            ),
        )

    @property
    def metrics(self) -> dict[str, float]:
        rungs, buffers = self.seconds_by_rung, sorted(self.buffers_s)
        return {
            "bitrate_mbit": sum(rung * s for rung, s in rungs.items()) / sum(rungs.values()),
            "startup_s": self.startup_s,
            "switches": len(self.bitrates) - 2,
            "rebuffers": len(self.stalls),
            "rebuffer_s": sum((length_s for _, length_s in self.stalls), 0.0),
            "buffer_median_s": statistics.median(buffers),
            "buffer_q1_s": buffers[(len(buffers) - 1) // 4],
            "top_bitrate_mbit": max(rungs),
        }


class _Rungs:
    def __init__(self, segments: Sequence[Mapping[str, Any]]) -> None:
        self._versions: dict[float, list[Mapping[str, Any]]] = {}
        for segment in segments:
            self._versions.setdefault(round(segment["media_s"] * 2) / 2, []).append(segment)
        self._starts = sorted(self._versions)
        self._exact = [self._versions[start][0]["media_s"] for start in self._starts]
        self._shown: dict[float, float] = {}

    def at(self, position_s: float, at_s: float) -> float:
        """A player may replace a segment. Once it has begun, Chromium goes on with the old one."""
        start = self._starts[max(0, bisect.bisect(self._exact, position_s) - 1)]
        versions = self._versions[start]
        loaded = [each for each in versions if each["ended_s"] <= at_s] or versions[:1]
        return self._shown.setdefault(start, float(loaded[-1]["bitrate_mbit"]))


def _stalls(samples: Sequence[Sample]) -> list[tuple[float, float]]:
    """Each is the time that passed around a standstill, less the video that was shown in it."""
    stalls, steps = [], itertools.pairwise(samples)

    def is_slow(step: tuple[Sample, Sample]) -> bool:
        before, now = step
        return now.position_s - before.position_s < 0.8 * (now.at_s - before.at_s)

    for slow, run in itertools.groupby(steps, is_slow):
        pairs = list(run)
        start, end = pairs[0][0], pairs[-1][1]
        length_s = (end.at_s - start.at_s) - (end.position_s - start.position_s)
        if slow and length_s >= LEAST_STALL_S:
            stalls.append((start.at_s, length_s))
    return stalls
