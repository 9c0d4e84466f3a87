"""Sorts a capture's frames into connections. Unlike a link, it doesn't say who is the client."""

from collections import Counter
from collections.abc import Iterable

from analysis.captures.containers import Frame
from analysis.captures.contents import MOST_CONNECTIONS, Contents
from analysis.explain.reading.conversation import Conversation
from analysis.explain.reading.keys import Secrets
from analysis.explain.reading.quic.decrypting import QuicSorter, may_be_first
from analysis.explain.reading.segments import (
    CONGESTED,
    ETHERNET_BYTES,
    Endpoint,
    Segment,
    port_of,
    segment_in,
)
from analysis.explain.reading.tcp.conversation import ACK, SYN, TcpSorter
from quiclab.units import counted

# By the link's type: where it names what it carries, and where that begins.
_ETHERNET, _COOKED, _COOKED_2 = 1, 113, 276
_TYPED = {_ETHERNET: (12, 14), _COOKED: (14, 16), _COOKED_2: (0, 20)}
_ONLY_IP = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}  # BSD's loopback, and raw IP
_PPP, _PPP_FRAMING = 9, b"\xff\x03"  # as the QUIC interop runner's simulator writes
_IP, _VLAN = (b"\x08\0", b"\x86\xdd"), (b"\x81\0", b"\x88\xa8", b"\x91\0")
_QUIC_PORTS, _QUIC_BIT = (443, 853, 4433, 8443), 0x40
_LEAST_QUIC_PACKETS = 10  # without a handshake
_TWIN_S, _MOST_TWINS = 0.001, 10_000


def _ip_start(link: int, frame: bytes) -> int | None:
    if link == _PPP:
        return 4 if frame.startswith(_PPP_FRAMING) else 2
    if link not in _TYPED:
        return _ONLY_IP.get(link)
    kind_at, start = _TYPED[link]
    while (kind := frame[kind_at : kind_at + 2]) in _VLAN:
        kind_at, start = start + 2, start + 4
    return start if kind in _IP else None


def _is_from_server(segment: Segment) -> bool:
    """By the first packet of its path."""
    if segment.is_tcp and segment.data[13] & SYN:
        return bool(segment.data[13] & ACK)
    source, target = port_of(segment.source), port_of(segment.target)
    if source in _QUIC_PORTS or target in _QUIC_PORTS:
        return target not in _QUIC_PORTS
    return (segment.is_tcp or not may_be_first(segment)) and source < target


class Sorter:
    def __init__(self, contents: Contents, key_log: dict[bytes, Secrets]) -> None:
        self._contents = contents
        self._quic, self._tcp = (e(key_log, takes_late=True) for e in (QuicSorter, TcpSorter))
        self._is_down: dict[tuple[bool, Endpoint, Endpoint], bool] = {}
        self._without_bit: Counter[Endpoint] = Counter()  # by the client, of UDP's datagrams
        self._latest: dict[bytes, float] = {}
        self._skipped: Counter[str] = Counter()

    def read(self, frames: Iterable[Frame]) -> None:
        """If that raises, the contents have all that came before."""
        try:
            for at_s, link, frame in frames:
                self._add(at_s, link, frame)
        finally:
            found = [*self._tcp.found, *filter(self._is_quic, self._quic.found)]
            self._contents.conversations = [each for each in found if each.count]
            self._contents.notes += (
                f"It has {counted(count, 'packet')} {what}."
                for what, count in self._skipped.items()
            )

    def _add(self, at_s: float, link: int, frame: bytes) -> None:
        start = _ip_start(link, frame)
        if start is None or not (segment := segment_in(frame, start)) or not segment.source:
            self._contents.add(at_s, len(frame), 0)
            if link not in (*_TYPED, *_ONLY_IP, _PPP):
                self._skipped[f"of link type {link}, which is not Ethernet, cooked, PPP or IP"] += 1
            return
        size, frame_bytes = max(len(frame), segment.end), segment.end - start + ETHERNET_BYTES
        row = self._contents.add(at_s, size, frame_bytes, segment.ecn == CONGESTED)
        if link in (_COOKED, _COOKED_2) and self._is_twin(at_s, frame[start : start + 6], segment):
            self._skipped["that a second interface saw again, and that count once"] += 1
            return
        path = segment.is_tcp, segment.source, segment.target
        if (is_down := self._is_down.get(path)) is None:
            if len(self._is_down) >= 2 * MOST_CONNECTIONS:
                self._skipped[f"beyond the limit of {MOST_CONNECTIONS:,} connections"] += 1
                return
            is_down = self._is_down[path] = _is_from_server(segment)
            self._is_down[segment.is_tcp, segment.target, segment.source] = not is_down
        if segment.is_tcp:
            self._tcp.add(row, segment, is_down)
            return
        if segment.data and not segment.data[0] & _QUIC_BIT:
            self._without_bit[segment.target if is_down else segment.source] += 1
        self._quic.add(row, segment, is_down)

    def _is_twin(self, at_s: float, ip: bytes, segment: Segment) -> bool:
        """`tcpdump -i any` has a packet once for each bridge or router port that it passes."""
        if len(self._latest) > _MOST_TWINS:
            self._latest = {k: v for k, v in self._latest.items() if at_s - v < _TWIN_S}
            self._latest = self._latest if len(self._latest) < _MOST_TWINS // 2 else {}
        name = ip + segment.source + segment.data[:16] + segment.data[18:60]  # without a checksum
        earlier_s, self._latest[name] = self._latest.get(name), at_s
        return earlier_s is not None and at_s - earlier_s < _TWIN_S

    def _is_quic(self, each: Conversation) -> bool:
        if not each.is_late:
            return True
        has_bit = not self._without_bit[each.clients[0]]  # which a sender may also grease
        return each.count >= _LEAST_QUIC_PACKETS and (
            has_bit or port_of(each.server) in _QUIC_PORTS
        )
