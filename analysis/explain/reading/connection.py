"""What TCP and QUIC have in common, as far as one end's sending goes.

That end is the server, but for an upload, whose request's body then stands for a response. All
that it sends lies on one *axis* of bytes. For TCP that is its sequence numbers. QUIC's
streams lie on it one after another, far apart.
"""

import bisect
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from analysis.explain.reading.packets import Packet

Range = tuple[int, int]  # from its first byte, up to but not including the second


@dataclass
class Response:
    stream: int
    asked: float  # when the request was first sent
    heard: float  # and when it had reached the server
    chunks: list[Range] = field(default_factory=list)  # its body; its headers if it has none
    is_finished: bool | None = False  # None: nothing that can be read says so
    cancelled: float = math.inf  # when one end gave it up; QUIC then resends none of it


@dataclass
class Limit:
    """A receiver's credit: from each moment on, the server knew that it may send so much."""

    stream: int | None  # None: the whole connection
    chunks: Sequence[Range] | None  # that count against it; None: all new bytes
    steps: list[tuple[float, int]] = field(default_factory=list)
    slack: int = 64  # so little room is none, as no sender would make a packet of it


@dataclass
class Connection:
    transport: str  # tcp or quic
    packets: list[Packet] = field(default_factory=list)
    wire: list[Packet] = field(default_factory=list)  # the same, or those of its tunnel
    protocol: str | None = None
    unread: str | None = None  # what could not be read, and why
    is_tunnel: bool = False
    key_exchange: str | None = None
    offered_credit: int | None = None  # by a QUIC server, for a request's first bytes

    # The sender's packets with data. The four lists after it have an entry for each.
    data: list[Packet] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)  # as its congestion control counts them
    acknowledged: list[float] = field(default_factory=list)  # when the server heard of it
    released: list[float] = field(default_factory=list)  # when its buffer could let go of it
    pieces: list[tuple[int, int, int]] = field(default_factory=list)  # (packet, start, end)

    responses: list[Response] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    validations: list[tuple[float, float]] = field(default_factory=list)  # of a new path
    handshake_resends: list[float] = field(default_factory=list)  # by a QUIC server

    @property
    def opened(self) -> float:
        return self.packets[0].sent

    @property
    def client_sends(self) -> bool:
        return self.packets[0].is_forward


def acknowledge(keys: Sequence[int], acks: Iterable[tuple[float, Iterable[Range]]]) -> list[float]:
    """For each key, when the first of these acknowledgements that covers it arrived."""
    waiting, times = sorted(set(keys)), dict[int, float]()
    seen: set[Range] = set()
    for at, ranges in sorted(acks, key=lambda each: each[0]):
        for covered in ranges:
            if covered not in seen:
                seen.add(covered)
                first = bisect.bisect_left(waiting, covered[0])
                last = bisect.bisect_left(waiting, covered[1], first)
                for key in waiting[first:last]:
                    times[key] = at
                del waiting[first:last]
    return [times.get(key, math.inf) for key in keys]


class Reassembly:
    """A stream's bytes from its start, as far as they have no gap."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._ahead: dict[int, bytes] = {}

    def add(self, offset: int, data: bytes) -> None:
        if offset > len(self.data):
            if len(data) > len(self._ahead.get(offset, b"")):
                self._ahead[offset] = data
            return
        self.data += data[len(self.data) - offset :]
        while self._ahead and (first := min(self._ahead)) <= len(self.data):
            self.data += self._ahead.pop(first)[len(self.data) - first :]
