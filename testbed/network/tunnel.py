"""A MASQUE tunnel's factors, and which cells exist.

The client host owns the origin's addresses too, and the tunnel's client listens on them. So every
program reaches the tunnel by the origin's name, and has no way round it.
"""

import dataclasses
from dataclasses import dataclass
from typing import Self

from hosts.clients.tunnels import TUNNEL_CLIENTS, TunnelClient
from hosts.declared import server_of
from hosts.masque.program import UNBOUNDED_BYTES
from hosts.proxies import TUNNEL_PROXIES
from hosts.server import Server
from hosts.tunnel import FRAMING_BYTES, Tunnel
from quiclab import units
from quiclab.errors import Unsupported
from quiclab.experiment import Factor
from quiclab.trial import Cell
from testbed.settings import HandoverSettings, Settings

SMALLEST_PACKET_BYTES = 1200  # that QUIC allows
_packet_bytes = units.whole(SMALLEST_PACKET_BYTES, 1472)
_UNBOUNDED = "unbounded"
_WRAPPING_BYTES = sum(FRAMING_BYTES.values())


@dataclass(frozen=True)
class TunnelSettings(Settings):
    mode: str = "none"
    proxy: str = "quiche"
    hops: int = 0
    tunnel_cc: str = "cubic"
    inner_size: int = 0
    outer_size: int = 0
    scheduler: str = "round-robin"
    buffer: str = "128KB"
    protocol: str = "h3"


def is_tunnelled(cell: Cell) -> bool:
    return bool(cell["topology"] == "masque" and cell["mode"] != "none")


def _for_a_tunnel(factor: Factor) -> Factor:
    needs = "--topology masque, with --mode datagram or stream"
    return dataclasses.replace(factor, applies=is_tunnelled, needs=needs)


def _has_queue(cell: Cell) -> bool:
    return is_tunnelled(cell) and TUNNEL_PROXIES[cell["proxy"]].has_tunnel_queue


def _usual_proxy(cell: Cell) -> str:
    """aioquic's for the study, and for what quiche's can't do."""
    resends_after_move = cell["mode"] == "stream" and HandoverSettings.of(cell).is_moving
    needs_aioquic = cell.get("stack") == "published" or cell["tunnel_cc"] == "none"
    return "aioquic" if needs_aioquic or resends_after_move else "quiche"


def _buffer(text: str) -> str:
    if text.strip().lower() == _UNBOUNDED:
        return _UNBOUNDED
    if not 1500 <= (size := units.size_bytes(text)) <= UNBOUNDED_BYTES:
        raise ValueError("a buffer is between 1500B and 256MiB, or unbounded")
    return units.format_size(size).replace(" ", "")


FACTORS = [
    Factor.among(
        "mode",
        ("none", "datagram", "stream"),
        "datagram",
        "the proxy host routes, or tunnels in QUIC datagrams, or reliably in capsules",
        applies=lambda cell: cell["topology"] == "masque",
        needs="--topology masque",
    ),
    _for_a_tunnel(
        Factor.among(
            "proxy",
            TUNNEL_PROXIES,
            None,
            "what ends the tunnel; quiche, unless the cell needs aioquic",
            otherwise=_usual_proxy,
        )
    ),
    _for_a_tunnel(Factor("hops", "hops", units.whole(1, 2), "1", "2 nests two tunnels")),
    _for_a_tunnel(
        Factor.among(
            "tunnel-cc",
            ("reno", "cubic", "bbr", "none"),
            "cubic",
            "the outer connection's congestion control",
        )
    ),
    Factor(
        "inner-size",
        "inner_size",
        _packet_bytes,
        "1280",
        "bytes in the origin's QUIC packets, if it can be told; others choose for themselves",
        applies=lambda cell: cell["topology"] == "masque" and server_of(cell).sets_packet_size,
        needs="--topology masque and --server aioquic, ngtcp2, quiche or quinn",
    ),
    _for_a_tunnel(
        Factor(
            "outer-size",
            "outer_size",
            _packet_bytes,
            "1380",
            "bytes in the outer connection's QUIC packets",
        )
    ),
    Factor.among(
        "scheduler",
        ("fixed", "round-robin"),
        "round-robin",
        "the order in which our proxy serves its tunnels' streams",
        applies=lambda cell: _has_queue(cell) and cell["mode"] == "stream",
        needs="--mode stream, and --proxy quiche or aioquic",
    ),
    Factor(
        "buffer",
        "buffer",
        _buffer,
        "128KB",
        "what may wait in each of our proxy's tunnels, or unbounded",
        applies=_has_queue,
        needs="a tunnel with --proxy quiche or aioquic",
    ),
]


@dataclass(frozen=True)
class Hop:
    host: str
    server: Server
    tunnel: Tunnel

    @property
    def client(self) -> TunnelClient:
        return TUNNEL_CLIENTS[self.server.tunnel_client]

    @classmethod
    def all_of(cls, cell: Cell) -> tuple[Self, ...]:
        """From the client's side. Each one's packets are the payloads of the one before."""
        if not is_tunnelled(cell):
            return ()
        asked = TunnelSettings.of(cell)
        buffer, server = asked.buffer, TUNNEL_PROXIES[asked.proxy]
        outer = Tunnel(
            mode=asked.mode,
            cc=asked.tunnel_cc,
            packet_bytes=asked.outer_size,
            buffer_bytes=UNBOUNDED_BYTES if buffer == _UNBOUNDED else units.size_bytes(buffer),
            fixed_order=asked.scheduler == "fixed",
            holds_acks=cell.get("stack") != "published",
        )
        nested_bytes = max(outer.packet_bytes - _WRAPPING_BYTES, SMALLEST_PACKET_BYTES)
        nested = dataclasses.replace(outer, packet_bytes=nested_bytes)
        return (cls("proxy", server, outer), cls("proxy2", server, nested))[: asked.hops]


def check_tunnel(cell: Cell, offered_ccs: tuple[str, ...], client_bytes: int) -> None:
    """`client_bytes` is the size of the packets that the client opens a connection with."""
    asked = TunnelSettings.of(cell)
    if asked.protocol != "h3":
        raise Unsupported(f"CONNECT-UDP carries no TCP, and so no {asked.protocol}")
    if asked.tunnel_cc not in offered_ccs:
        raise Unsupported(
            f"the {asked.proxy} proxy has no --tunnel-cc {asked.tunnel_cc}, "
            f"only {' and '.join(offered_ccs)}"
        )
    if asked.mode == "stream":
        if obstacle := TUNNEL_PROXIES[asked.proxy].stream_mode_obstacle:
            raise Unsupported(obstacle)
        if HandoverSettings.of(cell).is_moving and not TUNNEL_PROXIES[asked.proxy].follows_moves:
            raise Unsupported(f"in stream mode, {asked.proxy}'s proxy never recovers from a move")
        if asked.tunnel_cc == "none":
            raise Unsupported("a stream that resends without congestion control floods the link")
        return
    inner = max(asked.inner_size, client_bytes)
    if (needed := inner + asked.hops * _WRAPPING_BYTES) > asked.outer_size:
        parts = " + ".join(f"{size} {name}" for name, size in FRAMING_BYTES.items())
        raise Unsupported(
            f"a datagram can't be split: {inner} inner bytes + {asked.hops} x {_WRAPPING_BYTES} "
            f"({parts}) = {needed}, and an outer packet has {asked.outer_size}"
        )
