"""What a link is asked to do, and what it reports having done. Both back ends share these."""

from dataclasses import dataclass
from typing import NamedTuple

from quiclab.units import FRAME_BYTES, MAX_QUEUE_BYTES
from topologies.link.capacity import Capacity
from topologies.link.schedule import Change

AQMS = ("droptail", "codel", "fq_codel")


@dataclass(frozen=True)
class Direction:
    """Loss, then the queue, then serialisation of whole Ethernet frames, then delay."""

    rate_mbit: float | None = None  # None: unlimited, and so without a queue; a trace's mean
    delay_ms: float = 0.0
    loss_pct: float = 0.0
    queue: str = "200ms"  # as units.queue spells it; it counts frames that wait, not the one sent
    burst: float | None = None  # the mean number of frames lost in a row
    jitter_ms: float = 0.0  # each delay is up to this much shorter or longer
    jitter_reorders: bool = False
    reorder_pct: float = 0.0  # of frames that skip the delay
    aqm: str = "droptail"
    ecn: bool = False
    udp_mbit: float | None = None  # what a policer lets through; 0 blocks UDP
    cross_traffic_mbit: float = 0.0
    schedule: tuple[Change, ...] = ()
    trace: Capacity | None = None
    trace_offset_s: float = 0.0
    black_hole_mtu: int | None = None  # larger IP packets vanish
    nat_timeout_s: float | None = None  # after which the NAT forgets an idle UDP flow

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

    @property
    def capacity(self) -> Capacity:
        return self.trace or Capacity.of_schedule(self.rate_mbit or 0, self.schedule)

    @property
    def peak_mbit(self) -> float:
        return self.trace.peak_mbit if self.trace else self._most("rate", self.rate_mbit or 0)

    @property
    def longest_delay_ms(self) -> float:
        return self._most("delay", self.delay_ms) + self.jitter_ms

    def _most(self, setting: str, first: float) -> float:
        return max([first, *(each.value for each in self.schedule if each.setting == setting)])

    @property
    def beyond_netem(self) -> str | None:
        """The flag that only our emulator can obey, if there is one."""
        asked = {
            "--trace": self.trace,
            "--schedule": self.schedule,  # changing a qdisc comes late, or loses its packets
            "--jitter": self.jitter_ms,  # netem that also has a rate adds up delays
            "--reorder": self.reorder_pct,
            "--udp": self.udp_mbit is not None,
            "--mtu-black-hole": self.black_hole_mtu,
            "--nat-timeout": self.nat_timeout_s,
        }
        return next((flag for flag, value in asked.items() if value), None)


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
    lost: int  # as asked: at random, in an outage, by a policer or a NAT
    dropped: int  # by the queue
    late: int | None  # delivered over 1 ms after it was due; netem doesn't tell
    stray: int  # dropped for a reason that nobody asked for
    marked: int | None = None  # with ECN
    served: int | None = None  # frames that have left the queue,
    waited_ns: int | None = None  # and their time in it; netem doesn't tell
    queued_bytes: int = 0  # now


class End(NamedTuple):
    interface: str
    network: int | None
