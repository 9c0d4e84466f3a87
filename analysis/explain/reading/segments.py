"""What an IP packet carries."""

import ipaddress
import socket
import struct

from msgspec import Struct

ETHERNET_BYTES, UDP_BYTES = 14, 8
CONGESTED = 3  # in the ECN bits

_IPV4 = struct.Struct("!BBH2xH1xB2x4s4s")
_IPV6 = struct.Struct("!xB2xHBx16s16s")
_IS_FRAGMENT = 0x3FFF
_EXTENSIONS = (0, 43, 60)  # of IPv6's, those that only stand in the way
_TCP, _UDP = socket.IPPROTO_TCP, socket.IPPROTO_UDP
_WITHOUT_PORTS = (socket.IPPROTO_ICMP, socket.IPPROTO_ICMPV6, socket.IPPROTO_FRAGMENT)

Endpoint = bytes  # an address, and then a port


class Segment(Struct, gc=False):
    """A TCP segment or a UDP datagram. ICMP and fragments have no endpoints."""

    is_tcp: bool = False
    source: Endpoint = b""
    target: Endpoint = b""
    data: bytes = b""  # UDP's payload, or TCP's whole segment
    length: int = 0  # that `data` had before a capture cut it
    end: int = 0  # of the IP packet in its frame, likewise
    ecn: int = 0


def segment_in(frame: bytes, at: int = ETHERNET_BYTES) -> Segment | None:
    """`at` is where the IP header begins."""
    if len(frame) < at + 28:
        return None
    if frame[at] >> 4 == 4:
        first, ecn, length, fragment, protocol, source, target = _IPV4.unpack_from(frame, at)
        start, end = at + (first & 15) * 4, at + length
    elif frame[at] >> 4 == 6 and len(frame) >= at + _IPV6.size:
        ecn, length, protocol, source, target = _IPV6.unpack_from(frame, at)
        start, end, fragment, ecn = at + _IPV6.size, at + _IPV6.size + length, 0, ecn >> 4
        while protocol in _EXTENSIONS and start + 2 <= len(frame):
            protocol, start = frame[start], start + 8 + 8 * frame[start + 1]
    else:
        return None
    if not length:  # offloading leaves that to the network card
        end = len(frame)
    is_tcp = protocol == _TCP
    if not is_tcp and protocol != _UDP:
        return Segment() if protocol in _WITHOUT_PORTS else None
    if fragment & _IS_FRAGMENT or min(end, len(frame)) < start + (20 if is_tcp else UDP_BYTES):
        return Segment()
    source, target = source + frame[start : start + 2], target + frame[start + 2 : start + 4]
    start += 0 if is_tcp else UDP_BYTES
    return Segment(is_tcp, source, target, frame[start:end], end - start, end, ecn & 3)


def address_of(endpoint: Endpoint) -> str:
    return str(ipaddress.ip_address(endpoint[:-2]))


def port_of(endpoint: Endpoint) -> int:
    return int.from_bytes(endpoint[-2:])
