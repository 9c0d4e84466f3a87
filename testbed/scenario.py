"""A cell's network and servers as typed values, with the stack's defaults filled in."""

from dataclasses import dataclass
from typing import Self

from hosts.proxies import REVERSE_PROXY
from hosts.server import Server
from hosts.servers import SERVERS
from hosts.stacks import MATCHED, PUBLISHED, Stack
from quiclab.trial import Cell
from testbed.tunnel import Hop
from topologies.link import Direction

_LEAST_BUFFER_BYTES = 32 << 20
_MOST_BUFFER_BYTES = 1 << 30


@dataclass(frozen=True)
class Scenario:
    up: Direction
    down: Direction
    backhaul: Direction | None  # the same both ways; None if it is not shaped
    origin: Server
    proxy: Server | None
    upstream: str | None
    stack: Stack
    asked_cc: str | None
    mobile: bool  # the migration layout
    relays: int = 0  # hosts between the client and the origin
    hops: tuple[Hop, ...] = ()  # of a tunnel

    @classmethod
    def of(cls, cell: Cell) -> Self:
        backhaul = Direction(cell["backhaul_rate_mbit"], cell["backhaul_delay_ms"] or 0)
        return cls(
            up=_direction(cell, "up"),
            down=_direction(cell, "down"),
            backhaul=None if backhaul == Direction() else backhaul,
            origin=SERVERS[cell["server"]],
            proxy=REVERSE_PROXY if cell["topology"] == "proxy" else None,
            upstream=cell["upstream"],
            stack=PUBLISHED[cell["study"]] if cell["stack"] == "published" else MATCHED,
            asked_cc=cell["cc"],
            mobile="handover" in cell,
            relays=cell.get("hops") or int(cell["topology"] != "baseline"),
            hops=Hop.all_of(cell),
        )

    @property
    def front_name(self) -> str:
        """The host that answers the client's requests."""
        return "proxy" if self.proxy else "origin"

    @property
    def front(self) -> Server:
        return self.proxy or self.origin

    @property
    def tcp_cc(self) -> str:
        """On the access link."""
        return self.asked_cc or ("bbr" if self.proxy else self.stack.cc)

    def quic_cc(self, server: Server) -> str:
        """TCP's, if the server's QUIC has it too, or else its own default."""
        wanted = self.tcp_cc if server is self.front else self.stack.cc
        offered = server.quic_ccs(self.stack)
        return wanted if wanted in offered else offered[0]

    def sender_cc(self, protocol: str) -> str:
        return self.quic_cc(self.front) if protocol == "h3" else self.tcp_cc

    @property
    def round_trip_s(self) -> float:
        """Between the client and the front."""
        beyond_ms = 2 * self.backhaul.delay_ms if self.backhaul and not self.proxy else 0
        return (self.up.delay_ms + self.down.delay_ms + beyond_ms) / 1000

    @property
    def path_bytes(self) -> int:
        """What the path and its queue hold when they are full."""
        beyond_s = 2 * self.backhaul.delay_ms / 1000 if self.backhaul and self.proxy else 0
        in_flight = (self.down.rate_mbit or 0) * 125_000 * (self.round_trip_s + beyond_s)
        return round(in_flight + self.down.queue_bytes)

    @property
    def buffer_bytes(self) -> int:
        """For receive windows, where a lost packet keeps the later ones waiting."""
        return min(max(16 * self.path_bytes, _LEAST_BUFFER_BYTES), _MOST_BUFFER_BYTES)


def _direction(cell: Cell, way: str) -> Direction:
    settings = {}
    for name, unit in (("rate", "_mbit"), ("delay", "_ms"), ("loss", "_pct"), ("queue", "")):
        own = cell[f"{name}_{way}{unit}"]
        settings[name + unit] = cell[name + unit] if own is None else own
    return Direction(**settings)
