"""A cell's network and servers as typed values, with the stack's defaults filled in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from hosts.browser.adapter import Browser
from hosts.client import Client
from hosts.clients import BROWSERS, CLIENTS
from hosts.content.certificates import Certificates
from hosts.proxies import REVERSE_PROXY
from hosts.server import Server, Serving, buffer_for
from hosts.servers import SERVERS
from hosts.stacks import PUBLISHED, STACKS, Stack
from quiclab import per_run
from quiclab.trial import Cell
from testbed.network import links
from testbed.network.flows import Flow, flows_in
from testbed.network.tunnel import Hop
from testbed.settings import HandoverSettings, ServingSettings
from topologies import addresses, custom
from topologies.link import Direction

TCP_CCS = "reno", "cubic", "bbr"
_IP_AND_UDP_BYTES = 28

_latest: list[tuple[Cell, dict[str, Server], "Scenario"]] = []
per_run.on_reset(_latest.clear)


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
    settings: ServingSettings = field(default_factory=ServingSettings)
    handover: HandoverSettings = field(default_factory=HandoverSettings)

    @classmethod
    def of(cls, cell: Cell) -> "Scenario":
        """The latest is remembered, since several checks ask for each of a plan's cells."""
        if not _latest or _latest[0][:2] != (cell, SERVERS):
            _latest[:] = [(dict(cell), dict(SERVERS), cls._made_from(cell))]
        return _latest[0][2]

    @classmethod
    def _made_from(cls, cell: Cell) -> Self:
        asked, handover = ServingSettings.of(cell), HandoverSettings.of(cell)
        backhaul = Direction(asked.backhaul_rate_mbit, asked.backhaul_delay_ms)
        up, down = links.direction(cell, "up"), links.direction(cell, "down")
        own_topology = asked.topology if asked.topology.endswith(".py") else None
        if own_topology:
            backhaul = custom.beyond_access(own_topology)
        hops = Hop.all_of(cell) if asked.topology == "masque" else ()
        return cls(
            up=up,
            down=down,
            backhaul=None if backhaul == Direction() else backhaul,
            origin=SERVERS[asked.server],
            proxy=REVERSE_PROXY if asked.topology == "proxy" else None,
            upstream=asked.upstream,
            stack=PUBLISHED[asked.study] if asked.stack == "published" else STACKS[asked.stack],
            asked_cc=asked.cc,
            mobile=handover.handover is not None,
            next_up=links.after_move(cell, up, "up"),
            next_down=links.after_move(cell, down, "down"),
            mtu=asked.mtu,
            send_buffer_bytes=asked.send_buffer_bytes,
            own_topology=own_topology,
            rebinds=handover.handover == "rebind",
            relays=len(hops) or int(asked.topology in ("proxy", "masque")),
            hops=hops,
            flows=flows_in(asked.flows) if asked.flows else (),
            settings=asked,
            handover=handover,
        )

    @property
    def servers(self) -> dict[str, Server]:
        """By host."""
        servers = {"origin": self.origin, **({"proxy": self.proxy} if self.proxy else {})}
        servers |= {hop.host: hop.server for hop in self.hops}
        return servers | {host: flow.server for host, flow in self._flows_by_server.items()}

    @property
    def _flows_by_server(self) -> dict[str, Flow]:
        return {f"server{number}": flow for number, flow in enumerate(self.flows, 1)}

    def serving(self, host: str, folder: Path, root: Path, issued: Certificates) -> Serving:
        """What the cell asks of this host's server."""
        server = self.servers[host]
        tunnel = next((hop.tunnel for hop in self.hops if hop.host == host), None)
        own = tunnel or self._flows_by_server.get(host)
        return Serving(
            folder=folder,
            root=root,
            certificates=issued,
            stack=self.stack,
            path_bytes=self.path_bytes,
            quic_cc=own.cc if own else self.quic_cc(server),
            upstream=self.upstream or "h2",
            upstream_address=addresses.ORIGIN,
            packet_bytes=self.settings.inner_size or self._full_packet_bytes,
            faces_client=not (self.proxy and host == "origin"),
            initial_window=self.settings.initial_window if server is self.front else None,
            stream_buffer_bytes=self.send_buffer_bytes if server is self.front else None,
            directives=self.settings.nginx_directives,
            configuration=self.settings.nginx_config,
            tunnel=tunnel,
        )

    @property
    def _full_packet_bytes(self) -> int | None:
        """Only where the access link is known to be the narrowest."""
        if not self.stack.full_packets or self.relays or self.own_topology:
            return None
        return min(self.mtu - _IP_AND_UDP_BYTES, self.client.largest_packet_bytes)

    @property
    def client(self) -> Client:
        """The build of it that this cell runs."""
        asked = self.settings
        return CLIENTS[asked.browser or asked.client].build_for(self.stack, asked.protocol or "h3")

    @property
    def browser(self) -> Browser:
        return BROWSERS[self.settings.browser or "chromium"]

    @property
    def initial_segments(self) -> int:
        """TCP's initial window on the access link."""
        own = self.front.initial_segments if self.stack.same_first_flight else 10
        return self.settings.initial_window or own

    @property
    def quirks(self) -> list[str]:
        """Of the server that answers the client."""
        if self.flows:
            return []
        found = list(self.front.quirks(self.stack))
        found += ["only_h3"] if self.front.protocols == ("h3",) else []
        return found + (["copy"] if self.front.is_copy else [])

    @property
    def directions(self) -> tuple[Direction, ...]:
        """Of the access links."""
        return self.up, self.down, self.next_up, self.next_down

    @property
    def beyond_netem(self) -> str | None:
        flag = next(filter(None, (way.beyond_netem for way in self.directions)), None)
        return flag or ("--handover rebind" if self.rebinds else None)

    @property
    def front_name(self) -> str:
        """The host that answers the client's requests."""
        return "proxy" if self.proxy else "origin"

    @property
    def front(self) -> Server:
        return self.proxy or self.origin

    @property
    def front_program(self) -> str:
        """Its name, for messages."""
        return self.proxy.program(self.stack).name if self.proxy else self.settings.server

    @property
    def tcp_cc(self) -> str:
        """On the access link."""
        asked = self.asked_cc if self.asked_cc in TCP_CCS else None
        return asked or ("bbr" if self.proxy else self.stack.cc)

    def quic_cc(self, server: Server) -> str:
        """TCP's, if the server's QUIC has it too, or else its own default."""
        wanted = self.asked_cc or self.tcp_cc if server is self.front else self.stack.cc
        offered = server.quic_ccs(self.stack)
        is_own = self.stack.own_quic_cc and not (self.asked_cc and server is self.front)
        return wanted if wanted in offered and not is_own else offered[0]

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
        """For receive windows."""
        return buffer_for(self.path_bytes)
