"""A MASQUE tunnel's factors, which cells exist, and its clients on the client host.

The client host owns the origin's addresses too, and the tunnel's client listens on them. So every
program reaches the tunnel by the origin's name, and has no way round it.
"""

import dataclasses
from dataclasses import dataclass
from typing import Self

from hosts.masque.program import UNBOUNDED_BYTES
from hosts.proxies import TUNNEL_PROXIES
from hosts.server import Server
from hosts.tunnel import FRAMING_BYTES, Tunnel
from quiclab import units
from quiclab.errors import Unsupported
from quiclab.experiment import Factor
from quiclab.trial import Cell

SMALLEST_PACKET_BYTES = 1200  # that QUIC allows
_packet_bytes = units.whole(SMALLEST_PACKET_BYTES, 1472)
_UNBOUNDED = "unbounded"


def is_tunnelled(cell: Cell) -> bool:
    return bool(cell["topology"] == "masque" and cell["mode"] != "none")


def _is_ours(cell: Cell) -> bool:
    return is_tunnelled(cell) and cell["proxy"] == "aioquic"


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
    ),
    Factor.among("proxy", TUNNEL_PROXIES, "aioquic", "what ends the tunnel", applies=is_tunnelled),
    Factor("hops", "hops", units.whole(1, 2), "1", "2 nests two tunnels", applies=is_tunnelled),
    Factor.among(
        "tunnel-cc",
        ("reno", "cubic", "bbr", "none"),
        "cubic",
        "the outer connection's congestion control",
        applies=is_tunnelled,
    ),
    Factor(
        "inner-size",
        "inner_size",
        _packet_bytes,
        "1280",
        "bytes in the aioquic origin's QUIC packets; other servers choose for themselves",
        applies=lambda cell: cell["topology"] == "masque" and cell["server"] == "aioquic",
    ),
    Factor(
        "outer-size",
        "outer_size",
        _packet_bytes,
        "1380",
        "bytes in the outer connection's QUIC packets",
        applies=is_tunnelled,
    ),
    Factor.among(
        "scheduler",
        ("fixed", "round-robin"),
        "round-robin",
        "the order in which our proxy serves its tunnels' streams",
        applies=lambda cell: _is_ours(cell) and cell["mode"] == "stream",
    ),
    Factor(
        "buffer",
        "buffer",
        _buffer,
        "128KB",
        "what may wait in each of our proxy's tunnels, or unbounded",
        applies=_is_ours,
    ),
]


@dataclass(frozen=True)
class Hop:
    host: str
    server: Server
    tunnel: Tunnel

    @classmethod
    def all_of(cls, cell: Cell) -> tuple[Self, ...]:
        """From the client's side. Each one's packets are the payloads of the one before."""
        if not is_tunnelled(cell):
            return ()
        buffer, server = cell["buffer"] or "128KB", TUNNEL_PROXIES[cell["proxy"]]
        outer = Tunnel(
            mode=cell["mode"],
            cc=cell["tunnel_cc"],
            packet_bytes=cell["outer_size"],
            buffer_bytes=UNBOUNDED_BYTES if buffer == _UNBOUNDED else units.size_bytes(buffer),
            fixed_order=cell["scheduler"] == "fixed",
        )
        nested_bytes = max(outer.payload_bytes, SMALLEST_PACKET_BYTES)
        nested = dataclasses.replace(outer, packet_bytes=nested_bytes)
        return (cls("proxy", server, outer), cls("proxy2", server, nested))[: cell["hops"]]


def check_tunnel(cell: Cell, offered_ccs: tuple[str, ...], client_bytes: int) -> None:
    """`client_bytes` is the size of the packets that the client opens a connection with."""
    if cell.get("protocol", "h3") != "h3":
        raise Unsupported(f"CONNECT-UDP carries no TCP, and so no {cell['protocol']}")
    if cell["tunnel_cc"] not in offered_ccs:
        raise Unsupported(
            f"the {cell['proxy']} proxy has no --tunnel-cc {cell['tunnel_cc']}, "
            f"only {' and '.join(offered_ccs)}"
        )
    if cell["mode"] == "stream":
        if cell["proxy"] == "envoy":
            raise Unsupported("Envoy 1.40 crashes if a tunnel's client offers no QUIC datagrams")
        if cell["tunnel_cc"] == "none":
            raise Unsupported("a stream that resends without congestion control floods the link")
        return
    inner, framing = max(cell["inner_size"] or 0, client_bytes), sum(FRAMING_BYTES.values())
    if (needed := inner + cell["hops"] * framing) > cell["outer_size"]:
        parts = " + ".join(f"{size} {name}" for name, size in FRAMING_BYTES.items())
        raise Unsupported(
            f"a datagram can't be split: {inner} inner bytes + {cell['hops']} x {framing} "
            f"({parts}) = {needed}, and an outer packet has {cell['outer_size']}"
        )
