"""A TCP segment's options, which both the probe and the reader of packets look at."""

from collections.abc import Iterator

MP_CAPABLE, MP_JOIN, MP_DSS = 0, 1, 2  # RFC 8684
_MPTCP = 30


def options(segment: bytes) -> Iterator[tuple[int, bytes]]:
    """Each one's kind and value."""
    at, end = 20, min((segment[12] >> 4) * 4, len(segment))
    while at + 1 < end and segment[at]:
        size = 1 if segment[at] == 1 else max(segment[at + 1], 2)
        yield segment[at], segment[at + 2 : min(at + size, end)]
        at += size


def mptcp_options(segment: bytes) -> dict[int, bytes]:
    """Their values, by subtype."""
    return {
        value[0] >> 4: value for kind, value in options(segment) if kind == _MPTCP and value[1:]
    }
