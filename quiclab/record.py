"""The packet record: each frame's way through each shaped link. Both back ends write this format.

A link's record is a row of entries in the order in which its frames entered it. Each is ENTRY and
then the frame, padded to eight bytes. topologies/link/emulator/record.c has the same layout.
"""

import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

# On the monotonic clock, in ns: when it entered, when its sending began and ended, and when it
# left or was dropped. Then its length, whether it went towards the client, its Fate, and whether
# it got an ECN mark.
ENTRY = struct.Struct("=4qIBBBx")


class Fate(IntEnum):
    ON_ITS_WAY = 0  # when the record ended
    DELIVERED = 1
    LOSS = 2
    QUEUE = 3
    AQM = 4
    OUTAGE = 5
    POLICER = 6
    NAT = 7
    LINK_DOWN = 8
    STRAY = 9
    PROXY = 10  # no link's doing: it reached a tunnel's proxy, and never went in
    BLACK_HOLE = 11
    BUCKET = 12


# Why a packet did not arrive.
FATES = {
    Fate.LOSS: "random loss",
    Fate.QUEUE: "a full queue",
    Fate.AQM: "queue management",
    Fate.OUTAGE: "an outage",
    Fate.POLICER: "the UDP policer",
    Fate.NAT: "the NAT",
    Fate.LINK_DOWN: "an unplugged link",
    Fate.STRAY: "a fault of the lab",
    Fate.PROXY: "the tunnel's proxy",
    Fate.BLACK_HOLE: "the MTU black hole",
    Fate.BUCKET: "the policer",
}


def most_bytes() -> int:
    """Of one link's record, which lies in memory. Later frames are not recorded."""
    return max(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8, 460_000_000)


def entry(times_ns: Sequence[int], frame: bytes, is_down: bool, fate: Fate, marked: bool) -> bytes:
    return ENTRY.pack(*times_ns, len(frame), is_down, fate, marked) + frame + bytes(-len(frame) % 8)


@dataclass(frozen=True)
class LinkRecord:
    name: str  # its two ends, the one nearer the client first
    is_access: bool
    entries: memoryview
    is_cut: bool = False  # more frames came than are recorded
    outages: tuple[tuple[float, float], ...] = ()  # in seconds since the first packet


@dataclass(frozen=True)
class PacketRecord:
    links: Sequence[LinkRecord]
    keys: str = ""  # the clients' TLS key log
    tunnels: int = 0  # that are nested on the access link
    clients: frozenset[str] = field(default_factory=frozenset)  # their addresses
    client_sends: bool = False  # the body that is measured
    timed: tuple[float, float] | None = None  # the start and the end, on the monotonic clock
