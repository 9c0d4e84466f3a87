"""How the programs are configured: like for like, as they come, or as a study had them."""

from dataclasses import dataclass

KEY_EXCHANGES = {"x25519": "X25519", "mlkem": "X25519MLKEM768"}  # with OpenSSL's names
USUAL_CHAIN_BYTES = 2329  # the median of the domains with QUIC, in Nawrocki et al., CoNEXT 2022


@dataclass(frozen=True)
class Stack:
    cc: str  # the origin's, for TCP and, if its QUIC has the algorithm, for QUIC
    old_nginx: bool  # 1.26, whose QUIC has only a Reno of its own, instead of 1.28
    large_buffers: bool  # above the path's needs, instead of as shipped
    quic_retry: bool = False
    quic_gso: bool = False  # nginx's, also where the kernel has to cut the batches up
    early_data: bool = False
    old_curl: bool = True  # for h3: on OpenSSL's QUIC, whose packets have 1200 bytes
    full_packets: bool = False  # a QUIC that can be told fills the MTU, as TCP does
    key_exchange: str | None = None  # of KEY_EXCHANGES, instead of what each TLS library prefers
    certificate_bytes: int = 0  # what a server sends of its chain; 0: as small as can be
    holds_back_tcp: bool = False  # the kernel takes little more than it can send, as a QUIC does
    same_first_flight: bool = False  # TCP's initial window is that of the server's QUIC
    own_quic_cc: bool = False  # each server's default, instead of `cc`
    sends_priorities: bool = False  # the clients, as a browser does

    @property
    def group(self) -> str | None:
        return KEY_EXCHANGES.get(self.key_exchange or "")


MATCHED = Stack(
    cc="cubic",
    old_nginx=False,
    large_buffers=True,
    old_curl=False,
    full_packets=True,
    key_exchange="x25519",
    certificate_bytes=USUAL_CHAIN_BYTES,
    holds_back_tcp=True,
    same_first_flight=True,
    early_data=True,
    sends_priorities=True,
)
SHIPPED = Stack(
    cc="cubic",
    old_nginx=False,
    large_buffers=False,
    old_curl=False,
    own_quic_cc=True,
    sends_priorities=True,
    certificate_bytes=USUAL_CHAIN_BYTES,
)
STACKS = {"matched": MATCHED, "shipped": SHIPPED}

PUBLISHED = {
    "liu": Stack(cc="reno", old_nginx=True, large_buffers=False),
    "galligan": Stack(
        cc="reno",
        old_nginx=True,
        large_buffers=False,
        quic_retry=True,
        quic_gso=True,
        early_data=True,
    ),
    "kuehlewind": Stack(cc="reno", old_nginx=True, large_buffers=False),
    # Their nginx carried quiche, with CUBIC and without nginx's own 64 KB stream buffer.
    "saif": Stack(cc="cubic", old_nginx=False, large_buffers=True, key_exchange="x25519"),
}
