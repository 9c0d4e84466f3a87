"""How the servers are configured: like for like, or as one of the studies had them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stack:
    cc: str  # the origin's, for TCP and, if its QUIC has the algorithm, for QUIC
    old_nginx: bool  # 1.26, whose QUIC has only a Reno of its own, instead of 1.28
    large_buffers: bool  # above the path's needs, instead of as shipped
    quic_retry: bool = False
    early_data: bool = False


MATCHED = Stack(cc="cubic", old_nginx=False, large_buffers=True)

PUBLISHED = {
    "liu": Stack(cc="reno", old_nginx=True, large_buffers=False),
    "galligan": Stack(
        cc="reno", old_nginx=True, large_buffers=False, quic_retry=True, early_data=True
    ),
    "kuehlewind": Stack(cc="reno", old_nginx=True, large_buffers=False),
    # Their nginx carried quiche, with CUBIC and without nginx's own 64 KB stream buffer.
    "saif": MATCHED,
}
