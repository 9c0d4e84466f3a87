"""A cell's network and servers as typed values, with the stack's defaults filled in."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hosts.browser.adapter import Browser
from hosts.client import Client
from hosts.clients import BROWSERS
from hosts.content.certificates import Certificates
from hosts.declared import Adapters
from hosts.proxies import REVERSE_PROXY
from hosts.server import Server, Serving, buffer_for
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
_IP_AND_UDP_BYTES = {4: 28, 6: 48}

_latest: list[tuple[Cell, "Scenario"]] = []
per_run.on_reset(_latest.clear)


def _stack_of(asked: ServingSettings) -> Stack:
    stack = PUBLISHED[asked.study] if asked.stack == "published" else STACKS[asked.stack]
    key_exchange = None if asked.chooses_own_groups else asked.key_exchange or stack.key_exchange
    certificate_bytes = asked.certificate_bytes or stack.certificate_bytes
    return replace(stack, key_exchange=key_exchange, certificate_bytes=certificate_bytes)


@dataclass(frozen=True)
class Scenario:
    up: Direction
    down: Direction
    backhaul: Direction | None  # the same both ways; None if it is not shaped
    origin: Server
    client: Client  # the build of it that this cell runs
    proxy: Server | None  # a reverse proxy
    stack: Stack
    mobile: bool  # the migration layout
    next_up: Direction  # its second access link
    next_down: Direction
    own_topology: str | None  # its file
    rebinds: bool
    relays: int  # hosts between the client and the origin
    hops: tuple[Hop, ...]  # of a tunnel
    flows: tuple[Flow, ...]  # in the dumbbell layout
    settings: ServingSettings
    handover: HandoverSettings

    @classmethod
    def of(cls, cell: Cell) -> "Scenario":
        """The latest is remembered, since several checks ask for each of a plan's cells."""
        if not _latest or _latest[0][0] != cell:
            _latest[:] = [(dict(cell), cls._made_from(cell))]
        return _latest[0][1]

    @classmethod
    def _made_from(cls, cell: Cell) -> Self:
        asked, handover = ServingSettings.of(cell), HandoverSettings.of(cell)
        backhaul = Direction(asked.backhaul_rate_mbit, asked.backhaul_delay_ms)
        up, down = links.direction(cell, "up"), links.direction(cell, "down")
        own_topology = asked.topology if asked.topology.endswith(".py") else None
        if own_topology:
            backhaul = custom.beyond_access(own_topology)
        hops = Hop.all_of(cell) if asked.topology == "masque" else ()
        adapters = Adapters.of(cell)
        stack, origin = _stack_of(asked), adapters.servers[asked.server]
        proxy = REVERSE_PROXY if asked.topology == "proxy" else None
        client = BROWSERS[asked.browser] if asked.browser else adapters.clients[asked.client]
        client = client.build_for(stack, asked.protocol or "h3", proxy or origin)
        return cls(
            up=up,
            down=down,
            backhaul=None if backhaul == Direction() and not asked.records_backhaul else backhaul,
            origin=origin,
            client=client.for_resuming() if asked.resume_session else client,
            proxy=proxy,
            stack=stack,
            mobile=handover.handover is not None,
            next_up=links.after_move(cell, up, "up"),
            next_down=links.after_move(cell, down, "down"),
            own_topology=own_topology,
            rebinds=handover.handover == "rebind",
            relays=len(hops) or int(asked.topology in ("proxy", "masque")),
            hops=hops,
            flows=flows_in(asked.flows, adapters.servers) if asked.flows else (),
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
        is_sender = server is self.front and not self.client_sends
        flow = self._flows_by_server.get(host)
        is_chosen = host == "origin" or (flow and flow.origin == self.settings.server)
        of_origin = self.settings if is_chosen else ServingSettings()
        return Serving(
            folder=folder,
            root=root,
            certificates=issued,
            stack=self.stack,
            path_bytes=self.path_bytes,
            quic_cc=own.cc if own else self.quic_cc(server),
            upstream=self.settings.upstream or "h2",
            upstream_address=self.address(addresses.ORIGIN),
            packet_bytes=self.settings.inner_size or self.full_packet_bytes,
            faces_client=not (self.proxy and host == "origin"),
            initial_window=self.settings.initial_window if is_sender else None,
            stream_buffer_bytes=self.settings.send_buffer_bytes if is_sender else None,
            has_ipv6=6 in self.families,
            receives=self.takes_bodies,
            directives=of_origin.directives,
            configuration=of_origin.configuration,
            workers=of_origin.workers,
            clients=self.settings.clients,
            reloads=bool(of_origin.reload_at_s),
            think_s=of_origin.think_ms / 1000,
            offers_qpack_table=not (self.stack.old_curl or self.client.hangs_on_qpack_table),
            tunnel=tunnel,
            offloads=self.down.offload and host == self.front_name,
            has_checksum_offload=not self.mobile,
        )

    @property
    def is_direct(self) -> bool:
        """The access link ends at the host that answers the client."""
        is_routed = self.relays and not self.proxy
        return not (is_routed or self.mobile or self.flows or self.own_topology)

    @property
    def full_packet_bytes(self) -> int | None:
        """Only where the access link is known to be the narrowest, and to carry its MTU."""
        is_known = not (self.relays or self.own_topology)
        is_known &= self.down.largest_packet_bytes >= self.settings.mtu
        if not self.stack.full_packets or not is_known:
            return None
        return min(self.settings.mtu - self.header_bytes, self.client.largest_packet_bytes)

    @property
    def header_bytes(self) -> int:
        """Of IP and UDP."""
        return _IP_AND_UDP_BYTES[max(self.families)]

    @property
    def families(self) -> list[int]:
        """The versions of IP, the client's first one first."""
        return list(dict.fromkeys(map(self.family_on, addresses.ACCESS_SWITCHES)))

    def family_on(self, access: int) -> int:
        return (access > 1 and self.settings.next_ip) or self.settings.ip

    def address(self, ipv4: str) -> str:
        """One of the lab's addresses, in the family that the client starts with."""
        return addresses.in_family(ipv4, self.settings.ip)

    @property
    def client_sends(self) -> bool:
        return self.settings.client_sends

    @property
    def takes_bodies(self) -> bool:
        return self.client_sends or self.settings.takes_bodies

    @property
    def has_application(self) -> bool:
        return self.takes_bodies or bool(self.settings.think_ms)

    @property
    def sender_name(self) -> str:
        """The host that sends the body over the access link."""
        return "client" if self.client_sends else self.front_name

    @property
    def way(self) -> str:
        """In which the body goes."""
        return "up" if self.client_sends else "down"

    @property
    def forward(self) -> Direction:
        """The access link in the body's direction."""
        return self.up if self.client_sends else self.down

    @property
    def browser(self) -> Browser:
        return BROWSERS[self.settings.browser or "chromium"]

    @property
    def initial_segments(self) -> int:
        """TCP's initial window on the access link."""
        is_matched = self.stack.same_first_flight and not self.client_sends
        own = self.front.initial_segments if is_matched else 10
        return self.settings.initial_window or own

    @property
    def quirks(self) -> tuple[str, ...]:
        """Of the server that answers the client."""
        if self.flows:
            return ()
        found = () if self.client_sends else self.front.quirks(self.stack)
        is_clash = self.client.shuffles_hello and self.front.needs_plain_hello
        is_clash &= self.settings.connection != "warm"
        found += ("loses_hellos",) if is_clash and self.settings.protocol == "h3" else ()
        found += ("only_h3",) if self.front.protocols == ("h3",) else ()
        return found + (("copy",) if self.front.is_copy else ())

    @property
    def directions(self) -> tuple[Direction, ...]:
        """Of the access links."""
        return self.up, self.down, self.next_up, self.next_down

    @property
    def beyond_netem(self) -> str | None:
        flag = next(filter(None, (way.beyond_netem for way in self.directions)), None)
        flag = flag or ("--server-cpu" if self.settings.server_cpu_pct else None)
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
        asked = self.settings.cc if self.settings.cc in TCP_CCS else None
        return asked or ("bbr" if self.proxy and not self.client_sends else self.stack.cc)

    def quic_cc(self, server: Server) -> str:
        """TCP's, if the server's QUIC has it too, or else its own default."""
        is_sender = server is self.front and not self.client_sends
        return self._choose_cc(server.quic_ccs(self.stack), is_sender=is_sender)

    def _choose_cc(self, offered: tuple[str, ...], *, is_sender: bool) -> str:
        wanted = self.settings.cc or self.tcp_cc if is_sender else self.stack.cc
        is_own = self.stack.own_quic_cc and not (self.settings.cc and is_sender)
        return wanted if wanted in offered and not is_own else offered[0]

    @property
    def sender_quic_ccs(self) -> tuple[str, ...]:
        return self.client.quic_ccs if self.client_sends else self.front.quic_ccs(self.stack)

    def sender_cc(self, protocol: str) -> str:
        if protocol != "h3":
            return self.tcp_cc
        return self._choose_cc(self.sender_quic_ccs, is_sender=True)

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
        links = (self.up, self.down), (self.next_up, self.next_down)
        return max(
            round(way.peak_mbit * 125 * (back.longest_delay_ms + way.longest_delay_ms + beyond_ms))
            + max(each.queue_bytes for each in way.queues().values())
            for back, way in (each[::-1] if self.client_sends else each for each in links)
        )

    @property
    def buffer_bytes(self) -> int:
        """For receive windows."""
        return buffer_for(self.path_bytes)
