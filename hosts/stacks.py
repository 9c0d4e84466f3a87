"""How the programs are configured: like for like, as they come, or as a study had them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stack:
    cc: str  # the origin's, for TCP and, if its QUIC has the algorithm, for QUIC
    old_nginx: bool  # 1.26, whose QUIC has only a Reno of its own, instead of 1.28
    large_buffers: bool  # above the path's needs, instead of as shipped
    quic_retry: bool = False
    early_data: bool = False
    old_curl: bool = True  # for h3: on OpenSSL's QUIC, whose packets have 1200 bytes
    full_packets: bool = False  # a QUIC that can be told fills the MTU, as TCP does
    one_key_exchange: bool = False  # X25519, instead of what each TLS library prefers
    same_first_flight: bool = False  # TCP's initial window is that of the server's QUIC
    own_quic_cc: bool = False  # each server's default, instead of `cc`


MATCHED = Stack(
    cc="cubic",
    old_nginx=False,
    large_buffers=True,
    old_curl=False,
    full_packets=True,
    one_key_exchange=True,
    same_first_flight=True,
)
SHIPPED = Stack(cc="cubic", old_nginx=False, large_buffers=False, old_curl=False, own_quic_cc=True)
STACKS = {"matched": MATCHED, "shipped": SHIPPED}

PUBLISHED = {
    "liu": Stack(cc="reno", old_nginx=True, large_buffers=False),
    "galligan": Stack(
        cc="reno", old_nginx=True, large_buffers=False, quic_retry=True, early_data=True
    ),
    "kuehlewind": Stack(cc="reno", old_nginx=True, large_buffers=False),
    # Their nginx carried quiche, with CUBIC and without nginx's own 64 KB stream buffer.
    "saif": Stack(cc="cubic", old_nginx=False, large_buffers=True),
}
