"""What a link is asked to do, and what it reports having done. Both back ends share these."""

from dataclasses import dataclass
from typing import NamedTuple

from quiclab.units import FRAME_BYTES, MAX_QUEUE_BYTES


@dataclass(frozen=True)
class Direction:
    """Loss, then the queue, then serialisation of whole Ethernet frames, then delay."""

    rate_mbit: float | None = None  # None: unlimited, and so without a queue
    delay_ms: float = 0.0
    loss_pct: float = 0.0
    queue: str = "200ms"  # as units.queue spells it; it counts frames that wait, not the one sent

    @property
    def queue_packets(self) -> int | None:
        return int(self.queue[:-1]) if self.queue.endswith("p") else None

    @property
    def queue_bytes(self) -> int:
        if self.queue_packets is not None:
            return self.queue_packets * FRAME_BYTES
        if self.queue.endswith("B"):
            return int(self.queue[:-1])
        size = float(self.queue[:-2]) * (self.rate_mbit or 0) * 125
        return min(max(round(size), FRAME_BYTES), MAX_QUEUE_BYTES)


@dataclass(frozen=True)
class Shape:
    up: Direction  # from the link's first node, which is the one nearer the client
    down: Direction
    backend: str = "userspace"
    seed: int = 0


@dataclass(frozen=True)
class Counters:
    sent: int
    sent_bytes: int
    lost: int  # at random, as asked
    dropped: int  # by the full queue
    late: int | None  # delivered over 1 ms after it was due; netem doesn't tell
    stray: int  # dropped for a reason that nobody asked for


class End(NamedTuple):
    interface: str
    network: int | None
