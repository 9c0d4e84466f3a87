"""TCP connections. Sequence numbers and windows need no keys; the HTTP inside does."""

import struct
from dataclasses import dataclass, field

from analysis.explain.reading.connection import Connection, Limit
from analysis.explain.reading.conversation import CHANNEL_SPAN, Conversation, Said
from analysis.explain.reading.keys import Secrets
from analysis.explain.reading.segments import Endpoint, Segment
from analysis.explain.reading.streams import Carriage, Ranges
from analysis.explain.reading.tcp.http import read_http
from analysis.explain.reading.tcp.tls import Session
from analysis.explain.spans import numbers
from quiclab.tcp_options import MP_CAPABLE, MP_DSS, MP_JOIN, mptcp_options, options

_HEADER, _TWO_NUMBERS = struct.Struct("!4xIIBBH"), struct.Struct("!II")
SYN, RESET, ACK = 0x02, 0x04, 0x10
_MSS, _WINDOW_SCALE, _SACK, _TIMESTAMPS = 2, 3, 5, 8
_ONLY_TIMESTAMPS = b"\x01\x01\x08\x0a"
_WRAP, _HALF = 0xFFFFFFFF, 1 << 31
_LEAST_SEGMENT, _USUAL_SEGMENT = 536, 1460


class TcpSorter:
    """A subflow that joins belongs to the latest connection of Multipath TCP."""

    def __init__(self, key_log: dict[bytes, Secrets], *, takes_late: bool) -> None:
        self.found: list[TcpConversation] = []
        self._key_log, self._takes_late = key_log, takes_late
        self._by_path: dict[tuple[Endpoint, Endpoint], tuple[TcpConversation, bytes]] = {}
        self._multipath: TcpConversation | None = None

    def add(self, row: int, segment: Segment, is_down: bool) -> None:
        data = segment.data
        path = (segment.target, segment.source) if is_down else (segment.source, segment.target)
        own, first = self._by_path.get(path, (None, b""))
        if data[13] & (SYN | ACK) == SYN and not is_down and first != data[4:8]:
            kinds = mptcp_options(data)
            if not (own := self._multipath if MP_JOIN in kinds else None):
                own = TcpConversation(*path, self._key_log, is_multipath=MP_CAPABLE in kinds)
                self.found.append(own)
            self._multipath = own if MP_CAPABLE in kinds else self._multipath
            self._by_path[path] = own, data[4:8]
        elif not own and self._takes_late:
            self.found.append(own := TcpConversation(*path, {}, is_late=True))
            self._by_path[path] = own, b""
        if own:
            own.note(row, path[0], is_down, segment)


@dataclass
class _Way:
    """One direction of a subflow. Plain TCP has one subflow."""

    channel: int  # its first key
    first: int | None = None  # the first byte's sequence number
    reached: int = 0
    scale: int | None = None
    most_bytes: int = _USUAL_SEGMENT  # that its sender takes in a segment
    shift: int = 0  # from a place in this subflow to that in the whole connection

    def place(self, number: int) -> int:
        """Sequence numbers wrap around after 4 GB."""
        assert self.first is not None
        return self.reached + (number - self.first - self.reached + _HALF & _WRAP) - _HALF


@dataclass
class _Subflow:
    path: int
    ways: tuple[_Way, _Way] = field(init=False)  # up and down

    def __post_init__(self) -> None:
        self.ways = _Way(2 * self.path * CHANNEL_SPAN), _Way((2 * self.path + 1) * CHANNEL_SPAN)


class TcpConversation(Conversation):
    transport = "tcp"

    def __init__(
        self,
        client: Endpoint,
        server: Endpoint,
        key_log: dict[bytes, Secrets],
        *,
        is_late: bool = False,
        is_multipath: bool = False,
    ) -> None:
        super().__init__(client, server, is_late=is_late)
        self._is_multipath, self._session = is_multipath, Session(key_log)
        self._subflows: dict[Endpoint, _Subflow] = {}
        self._data_firsts: dict[bool, int] = {}  # in Multipath TCP's own numbers

    def note(self, row: int, client: Endpoint, is_down: bool, segment: Segment) -> None:
        if not (flow := self._subflows.get(client)):
            flow = self._subflows[client] = _Subflow(self._path(client))
        own, other, data = flow.ways[is_down], flow.ways[not is_down], segment.data
        sequence, ack, offset, flags, room = _HEADER.unpack_from(data)
        header, stamps, blocks = max(offset >> 4, 5) * 4, (-1, -1), b""
        if header == 32 <= len(data) and data[20:24] == _ONLY_TIMESTAMPS:
            stamps = _TWO_NUMBERS.unpack_from(data, 24)
        elif header > 20:
            found = dict(options(data))
            blocks = found.get(_SACK, b"")
            if len(found.get(_TIMESTAMPS, b"")) == 8:
                stamps = _TWO_NUMBERS.unpack(found[_TIMESTAMPS])
        if flags & SYN:
            _begin(own, sequence, dict(options(data)))
        elif own.first is None and flags & ACK and not flags & RESET:  # its SYN was not seen
            own.first = sequence
        if other.first is None and flags & ACK:
            other.first = ack
        if own.first is None or flags & RESET:
            self._add(row, is_down, flow.path, 0, -1, -1, stamps)
            return

        if flags & ACK:
            reached = self._note_acks(other, other.place(ack), blocks)
            limit = self._read_signal(data, is_down, own) if self._is_multipath else reached
            if limit is not None and not flags & SYN and not self.is_late:
                scale = 0 if own.scale is None or other.scale is None else own.scale
                self._grants.extend((self.count, -1, limit + (room << scale)))
        start, size = own.place(sequence), segment.length - header
        whole_start = start + own.shift + _HALF & _WRAP if self._is_multipath else start + _HALF
        whole_start -= _HALF
        if flags & SYN:
            self._add(row, is_down, flow.path, 0, -1, own.channel, stamps)
        elif size <= 0 or min(start, whole_start) < 0:
            self._add(row, is_down, flow.path, 0, whole_start, -1, stamps)
        else:
            self.is_cut |= len(data) < segment.length
            self._session.add(is_down, whole_start, data[header:], is_whole=not self.is_cut)
            own.reached = max(own.reached, start + size)
            # A network card cuts an offloaded segment up, and the link loses single pieces.
            most = other.most_bytes - (header - 20)
            most = most if size > other.most_bytes else size
            for at in range(0, size, most):
                end = min(at + most, size)
                self._pieces.extend((self.count, whole_start + at, whole_start + end))
                key = own.channel + start + end
                self._add(row, is_down, flow.path, end - at, whole_start + at, key, stamps)

    def _add(
        self,
        row: int,
        is_down: bool,
        path: int,
        size: int,
        number: int,
        key: int,
        stamps: tuple[int, ...],
    ) -> None:
        self._headers.extend((row, is_down, path, size, size, number, key, *stamps))
        self.count += 1

    def _note_acks(self, way: _Way, reached: int, blocks: bytes) -> int:
        """A segment's key is its end."""
        base = way.channel + 1
        self._acks.extend((self.count, way.channel, base + reached))
        if blocks:
            edges = _TWO_NUMBERS.iter_unpack(blocks[: len(blocks) // 8 * 8])
            ranges = [(way.place(left), way.place(right)) for left, right in edges]
            for left, right in ranges:
                self._sacks.extend((self.count, base + max(left, 0), base + right))
            for left, right in ranges[:1]:  # RFC 2883
                if right <= reached or any(a <= left and right <= b for a, b in ranges[1:2]):
                    self.duplicates.extend((self.count, base + max(left, 0), base + right))
        return reached

    def _read_signal(self, segment: bytes, is_down: bool, way: _Way) -> int | None:
        """Follows a Data Sequence Signal's mapping (RFC 8684), and returns its acknowledgement."""
        signal = mptcp_options(segment).get(MP_DSS, bytes(2))
        ack_bytes = (8 if signal[1] & 2 else 4) if signal[1] & 1 else 0
        number_bytes = (8 if signal[1] & 8 else 4) if signal[1] & 4 else 0
        ack, mapping = signal[2 : 2 + ack_bytes], signal[2 + ack_bytes :]
        own = int.from_bytes(mapping[number_bytes : number_bytes + 4]) if number_bytes else 0
        if own:
            # On the first subflow, which has the first mapping, both kinds of places start alike.
            moved = int.from_bytes(mapping[:number_bytes]) - (own - 1)
            way.shift = moved - self._data_firsts.setdefault(is_down, moved)
        first = self._data_firsts.get(not is_down)
        return (int.from_bytes(ack) - first) & _WRAP if ack and first is not None else None

    def _complete(self, connection: Connection, said: Said) -> None:
        packets, grants = connection.packets, Ranges.of(self._grants)
        grants = grants.at(~connection.is_forward(packets)[grants.packet])
        if len(grants.packet):
            slack = int(connection.payload_bytes[connection.data].max(initial=0))
            heard = packets.arrived[grants.packet]
            connection.limits.append(Limit(None, None, heard, numbers(grants.end), slack))
        is_down = packets.is_down[said.pieces.packet]
        client, server = (Carriage(said.pieces.at(each), packets) for each in (~is_down, is_down))
        read_http(connection, self._session, client, server, self.obstacle)


def _begin(way: _Way, sequence: int, offered: dict[int, bytes]) -> None:
    way.first = sequence + 1
    if _WINDOW_SCALE in offered:
        way.scale = min(int.from_bytes(offered[_WINDOW_SCALE]), 14)
    if _MSS in offered:
        way.most_bytes = max(int.from_bytes(offered[_MSS][:2]), _LEAST_SEGMENT)
