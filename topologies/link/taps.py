"""The packet record of the kernel's back end, from copies of its frames between the stages.

The copies wait in their sockets until the trial is over, so nothing has to read meanwhile.
"""

import math
import socket
import struct
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from quiclab.engine import linux
from quiclab.record import Fate, entry, most_bytes
from topologies.link.direction import Direction

_ETH_P_ALL = 0x0003
_SO_RCVBUFFORCE, _SO_TIMESTAMPNS = 33, 35
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_MOST_BUFFER_BYTES = 2_000_000_000  # of a socket
_LATE_NS = 1_000_000
_IPV6 = b"\x86\xdd"


class Copy(NamedTuple):
    at_ns: int
    frame: bytes


class Tap:
    def __init__(self, interface: str) -> None:
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        half_bytes = min(most_bytes(), _MOST_BUFFER_BYTES) // 2  # which the kernel doubles
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, half_bytes)
        self._socket.bind((interface, _ETH_P_ALL))
        self._copies: tuple[list[Copy], list[Copy]] = [], []
        self.full_at_ns = math.inf  # from when it has missed frames

    def read(self) -> tuple[list[Copy], list[Copy]]:
        """What the interface has received, and what it has sent, so far."""
        copies, offset_ns, at_ns = self._copies, linux.stamp_offset_ns(), 0
        with suppress(BlockingIOError):
            while True:
                frame, ((_, _, stamp),), _, (_, _, kind, *_) = self._socket.recvmsg(2048, 64)
                seconds, rest_ns = struct.unpack("ll", stamp)
                at_ns = seconds * 10**9 + rest_ns - offset_ns
                copies[kind == socket.PACKET_OUTGOING].append(Copy(at_ns, frame))
        _, missed = struct.unpack("II", self._socket.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
        if missed:
            self.full_at_ns = min(self.full_at_ns, at_ns)
        return copies


def _identity(frame: bytes) -> bytes:
    """Without what an ECN mark changes."""
    return frame[18:100] if frame[12:14] == _IPV6 else frame[16:24] + frame[26:80]


def _is_congested(frame: bytes) -> bool:
    return frame[15] >> (4 if frame[12:14] == _IPV6 else 0) & 3 == 3


def late_frames(entered: list[Copy], left: list[Copy], way: Direction, since_ns: float) -> int:
    """Of those that passed the last stage, which serialises and delays them in order."""
    exits: dict[bytes, deque[int]] = defaultdict(deque)
    for copy in left:
        exits[_identity(copy.frame)].append(copy.at_ns)
    ns_per_byte = 8000 / way.rate_mbit if way.rate_mbit else 0
    late, free_ns = 0, 0.0
    for at_ns, frame in entered:
        free_ns = max(free_ns, at_ns) + len(frame) * ns_per_byte
        if own := exits[_identity(frame)]:
            late += own.popleft() - free_ns - way.delay_ms * 1e6 > _LATE_NS and at_ns >= since_ns
    return late


def follow(
    stages: Sequence[tuple[list[Copy], Fate]], way: Direction, is_down: bool, until_ns: float
) -> list[tuple[int, bytes]]:
    """One direction's entries, each after the moment of its arrival.

    Each stage is the copies at its end, and the fate of a frame that is missing among them. The
    first stage is the link's entrance.
    """
    (arrivals, _), *later = stages
    passed: list[dict[bytes, deque[Copy]]] = [defaultdict(deque) for _ in later]
    for by_identity, (copies, _) in zip(passed, later, strict=True):
        for copy in copies:
            by_identity[_identity(copy.frame)].append(copy)
    ns_per_byte = 8000 / way.rate_mbit if way.rate_mbit else 0
    delay_ns = round(way.delay_ms * 1e6)
    # A frame that entered later than this, and was not overtaken, may still have been on its way.
    settled_ns = min(until_ns, time.monotonic_ns()) - delay_ns - way.queue_bytes * ns_per_byte
    if exits := later[-1][0]:
        newest = _identity(exits[-1].frame)
        entered = (each.at_ns for each in reversed(arrivals) if _identity(each.frame) == newest)
        settled_ns = max(settled_ns, next(entered, 0))

    entries = []
    for first in (each for each in arrivals if each.at_ns < until_ns):
        last, fate, times = first, Fate.DELIVERED, [first.at_ns, 0, 0, 0]
        for by_identity, (_, lack) in zip(passed, later, strict=True):
            if not (copies_left := by_identity[_identity(first.frame)]):
                fate = lack if lack is Fate.LOSS or first.at_ns < settled_ns else Fate.ON_ITS_WAY
                break
            last = copies_left.popleft()
        if fate is Fate.DELIVERED:
            times[2] = max(last.at_ns - delay_ns, first.at_ns)
            times[1] = max(times[2] - round(len(first.frame) * ns_per_byte), first.at_ns)
        times[3] = max(last.at_ns, first.at_ns)  # two taps' stamps may be a moment apart
        marks = [_is_congested(each.frame) for each in (first, last)]
        entries.append(
            (first.at_ns, entry(times, first.frame, is_down, fate, marks == [False, True]))
        )
    return entries
