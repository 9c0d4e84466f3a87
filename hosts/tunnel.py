"""How a MASQUE tunnel is set up, for the adapters at both of its ends."""

from dataclasses import dataclass

from quiclab.process import Word
from quiclab.programs import Program

QUICHE_TUNNEL = Program("quiche-tunnel", "quiche-tunnel", "quiche-tunnel", replaceable=False)

# Around a UDP payload in a QUIC datagram, at most. aioquic leaves room for the longest ID.
FRAMING_BYTES = {
    "flags": 1,
    "connection ID": 20,
    "packet number": 2,
    "DATAGRAM frame": 3,
    "stream ID": 2,
    "context ID": 1,
    "tag": 16,
}


@dataclass(frozen=True)
class Tunnel:
    mode: str  # datagram or stream
    cc: str
    packet_bytes: int  # of the outer connection, without UDP's and IP's headers
    buffer_bytes: int  # for what waits in one tunnel
    fixed_order: bool
    holds_acks: bool = False

    def flags(self) -> list[Word]:
        """For each of our programs."""
        flags: list[Word] = ["--cc", self.cc, "--packet-bytes", self.packet_bytes]
        return [
            *flags,
            "--buffer-bytes",
            self.buffer_bytes,
            *(["--fixed-order"] if self.fixed_order else []),
            *(["--hold-acks"] if self.holds_acks else []),
        ]
