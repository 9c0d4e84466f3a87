"""A cell's network and servers as typed values, with the stack's defaults filled in."""

from dataclasses import dataclass
from typing import Self

from hosts.proxies import REVERSE_PROXY
from hosts.server import Server
from hosts.servers import SERVERS
from hosts.stacks import MATCHED, PUBLISHED, Stack
from quiclab.trial import Cell
from testbed import links
from testbed.flows import Flow, flows_in
from testbed.tunnel import Hop
from topologies import custom
from topologies.link import Direction

_LEAST_BUFFER_BYTES = 32 << 20
_MOST_BUFFER_BYTES = 1 << 30


@dataclass(frozen=True)
class Scenario:
    up: Direction
    down: Direction
    backhaul: Direction | None  # the same both ways; None if it is not shaped
    origin: Server
    proxy: Server | None  # a reverse proxy
    upstream: str | None
    stack: Stack
    asked_cc: str | None
    mobile: bool  # the migration layout
    next_up: Direction  # its second access link
    next_down: Direction
    mtu: int = 1500
    send_buffer_bytes: int | None = None
    own_topology: str | None = None  # its file
    rebinds: bool = False
    relays: int = 0  # hosts between the client and the origin
    hops: tuple[Hop, ...] = ()  # of a tunnel
    flows: tuple[Flow, ...] = ()  # in the dumbbell layout

    @classmethod
    def of(cls, cell: Cell) -> Self:
        backhaul = Direction(cell.get("backhaul_rate_mbit"), cell.get("backhaul_delay_ms") or 0)
        up, down = links.direction(cell, "up"), links.direction(cell, "down")
        topology = cell.get("topology", "baseline")
        own_topology = topology if topology.endswith(".py") else None
        if own_topology:
            backhaul = custom.beyond_access(own_topology)
        return cls(
            up=up,
            down=down,
            backhaul=None if backhaul == Direction() else backhaul,
            origin=SERVERS[cell.get("server", "nginx")],
            proxy=REVERSE_PROXY if topology == "proxy" else None,
            upstream=cell.get("upstream"),
            stack=PUBLISHED[cell["study"]] if cell.get("stack") == "published" else MATCHED,
            asked_cc=cell.get("cc"),
            mobile=cell.get("handover") is not None,
            next_up=links.after_move(cell, up, "up"),
            next_down=links.after_move(cell, down, "down"),
            mtu=cell["mtu"] or 1500,
            send_buffer_bytes=cell.get("send_buffer_bytes"),
            own_topology=own_topology,
            rebinds=cell.get("handover") == "rebind",
            relays=cell.get("hops") or int(topology in ("proxy", "masque")),
            hops=Hop.all_of(cell) if topology == "masque" else (),
            flows=flows_in(cell["flows"]) if "flows" in cell else (),
        )

    @property
    def directions(self) -> tuple[Direction, ...]:
        """Of the access links."""
        return self.up, self.down, self.next_up, self.next_down

    @property
    def beyond_netem(self) -> str | None:
        flags = [*(way.beyond_netem for way in self.directions), "--handover rebind" * self.rebinds]
        return next(filter(None, flags), None)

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
        """What the path and its queue hold when they are fullest."""
        beyond_ms = 2 * self.backhaul.delay_ms if self.backhaul else 0
        beyond_ms += 2 * max((flow.delay_ms for flow in self.flows), default=0)
        return max(
            round(down.peak_mbit * 125 * (up.longest_delay_ms + down.longest_delay_ms + beyond_ms))
            + down.queue_bytes
            for up, down in ((self.up, self.down), (self.next_up, self.next_down))
        )

    @property
    def buffer_bytes(self) -> int:
        """For receive windows, where a lost packet keeps the later ones waiting."""
        return min(max(16 * self.path_bytes, _LEAST_BUFFER_BYTES), _MOST_BUFFER_BYTES)
