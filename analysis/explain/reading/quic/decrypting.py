"""Sorts UDP datagrams into QUIC connections, and decrypts them."""

import itertools

from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.quic.crypto import CryptoPair
from aioquic.quic.packet import QuicHeader, QuicPacketType, pull_quic_header

from analysis.explain.reading.keys import PacketOpener, Secrets, secrets_for
from analysis.explain.reading.quic import frames
from analysis.explain.reading.quic.conversation import QuicConversation
from analysis.explain.reading.quic.frames import Part
from analysis.explain.reading.segments import Endpoint, Segment

_IS_LONG, _LEAST_FIRST_BYTES = 0x80, 1200
_LEAST_PACKET_BYTES, _MOST_DATAGRAM_BYTES = 21, 1500
_MOST_SEARCHES = 5  # in a row that find nothing
_MOST_PEERS = 300  # the latest connections, of which one may have moved
_KINDS = {
    QuicPacketType.INITIAL: "initial",
    QuicPacketType.HANDSHAKE: "handshake",
    QuicPacketType.ZERO_RTT: "0RTT",
    QuicPacketType.RETRY: "retry",
    QuicPacketType.VERSION_NEGOTIATION: "version_negotiation",
}
# By the kind of packet, and whether the server sent it.
_LABELS = {
    ("0RTT", False): "CLIENT_EARLY_TRAFFIC_SECRET",
    ("handshake", False): "CLIENT_HANDSHAKE_TRAFFIC_SECRET",
    ("handshake", True): "SERVER_HANDSHAKE_TRAFFIC_SECRET",
    ("1RTT", False): "CLIENT_TRAFFIC_SECRET_0",
    ("1RTT", True): "SERVER_TRAFFIC_SECRET_0",
}


class _Decryptor:
    def __init__(self, conversation: QuicConversation, key_log: dict[bytes, Secrets]) -> None:
        self.conversation = conversation
        self.initial_ids: list[bytes] = []  # from which the first keys come; a Retry adds one
        self._key_log, self._version = key_log, 1  # of the latest handshake packet
        self._openers: dict[tuple[str, bool, int, bytes], PacketOpener] = {}
        self._ids = {False: b"", True: b""}  # that a direction's packets were first sent to
        self._batch_bytes, self._searches = 0, 0  # of each datagram in an offloaded batch

    @property
    def has_keys(self) -> bool:
        return bool(secrets_for(self.conversation.hello.data, self._key_log))

    def is_named_in(self, datagram: bytes, is_down: bool) -> bool:
        return bool(self._ids[is_down]) and datagram.startswith(self._ids[is_down], 1)

    def read(self, rest: bytes, is_down: bool) -> list[Part]:
        parts: list[Part] = []
        while rest:
            if rest[0] & _IS_LONG:
                rest = self._read_long(rest, is_down, parts)
            elif part := self._read_short(rest, is_down):
                parts.append(part)
                rest = rest[part.size :]
            else:
                break
        return parts

    def _read_short(self, data: bytes, is_down: bool) -> Part | None:
        """Nothing says where it ends in a batch that a network card has yet to cut up."""
        if not (opener := self._opener("1RTT", is_down, self._version)):
            return None
        number_at = 1 + len(self._ids[is_down])
        if len(data) <= _MOST_DATAGRAM_BYTES and (part := _opened("1RTT", opener, data, number_at)):
            return part
        sizes = [self._batch_bytes, len(data)]
        if len(data) > _MOST_DATAGRAM_BYTES and self._searches < _MOST_SEARCHES:
            self._searches += 1
            sizes += range(_MOST_DATAGRAM_BYTES, _LEAST_PACKET_BYTES, -1)
        for size in sizes:
            if part := _opened("1RTT", opener, data[:size], number_at):
                self._batch_bytes, self._searches = size, 0
                return part
        return None

    def _read_long(self, data: bytes, is_down: bool, parts: list[Part]) -> bytes:
        """Returns what follows this packet in its datagram."""
        if not (found := _long_header(data)):
            return b""
        header, number_at = found
        kind, own = _KINDS[header.packet_type], data[: header.packet_length]
        if kind in ("retry", "version_negotiation"):
            self.initial_ids = [*self.initial_ids[-3:], header.source_cid]
            parts.append(Part(kind, -1, len(own), []))
            return b""
        version = header.version or 1  # which the server may change in its first answer
        for first_id in reversed(self.initial_ids) if kind == "initial" else [b""]:
            opener = self._opener(kind, is_down, version, first_id)
            if opener and (part := _opened(kind, opener, own, number_at)):
                parts.append(part)
                self._ids[not is_down] = header.source_cid
                self._version = version if is_down else self._version
                if kind == "initial" and not is_down:
                    for frame in (each for each in part.frames if isinstance(each, frames.Crypto)):
                        self.conversation.hello.add(frame.offset, frame.data)
                break
        return data[header.packet_length :]

    def _opener(
        self, kind: str, is_down: bool, version: int, first_id: bytes = b""
    ) -> PacketOpener | None:
        if (key := (kind, is_down, version, first_id)) not in self._openers:
            if kind == "initial":
                (pair := CryptoPair()).setup_initial(first_id, is_client=True, version=version)
                secret = (pair.recv if is_down else pair.send).secret
            else:
                secrets = secrets_for(self.conversation.hello.data, self._key_log)
                secret = secrets.get(_LABELS.get((kind, is_down), ""))
            if not secret:
                return None
            self.conversation.has_keys |= kind != "initial"
            self._openers[key] = PacketOpener(secret, version)
        return self._openers[key]


def _opened(kind: str, opener: PacketOpener, data: bytes, number_at: int) -> Part | None:
    opened = opener.open(data, number_at)
    return Part(kind, opened[0], len(data), frames.read_frames(opened[1])) if opened else None


def _long_header(data: bytes) -> tuple[QuicHeader, int] | None:
    """With the place of its packet number."""
    buffer = Buffer(data=bytes([data[0] | 0x40]) + data[1:])  # which a sender may grease
    try:
        return pull_quic_header(buffer), buffer.tell()
    except (ValueError, OverflowError):
        return None


def may_be_first(segment: Segment) -> bool:
    """Of a client's."""
    return segment.length >= _LEAST_FIRST_BYTES and segment.data[:1] >= bytes([_IS_LONG])


class QuicSorter:
    """Keys tell whose a packet is: a connection keeps them when it moves, and the next one on the
    same port has others. The first keys come from the connection's ID."""

    def __init__(
        self, key_log: dict[bytes, Secrets], *, takes_late: bool, keeps_frames: bool = False
    ) -> None:
        self.found: list[QuicConversation] = []
        self._key_log, self._takes_late, self._keeps_frames = key_log, takes_late, keeps_frames
        self._opened: list[_Decryptor] = []
        self._by_path: dict[tuple[Endpoint, Endpoint], list[_Decryptor]] = {}

    def add(self, row: int, segment: Segment, is_down: bool) -> None:
        if not segment.length:
            return
        path = (segment.target, segment.source) if is_down else (segment.source, segment.target)
        on_path = self._by_path.setdefault(path, [])
        for own in reversed(on_path):
            if parts := own.read(segment.data, is_down):
                break
        else:
            if not (found := self._elsewhere(path, segment, is_down)):
                return
            own, parts = found
            if own not in on_path:
                on_path.append(own)
        own.conversation.is_cut |= len(segment.data) < segment.length
        if len(parts) < 2 or all(each.kind != "1RTT" for each in parts[:-1]):
            own.conversation.note(row, path[0], is_down, segment.length, parts)
        else:  # an offloaded batch
            for part in parts:
                own.conversation.note(row, path[0], is_down, part.size, [part])

    def _elsewhere(
        self, path: tuple[Endpoint, Endpoint], segment: Segment, is_down: bool
    ) -> tuple[_Decryptor, list[Part]] | None:
        """For a datagram that no connection on its path can decrypt."""
        data, is_first = segment.data, not is_down and may_be_first(segment)
        if is_first and (found := _long_header(data)):
            own = self._new(path, is_late=False)
            own.initial_ids.append(found[0].destination_cid)
            if parts := own.read(data, is_down):
                self.found.append(own.conversation)
                self._opened.append(own)
                return own, parts
        if on_path := self._by_path[path]:
            return on_path[-1], []
        for peer in itertools.islice(reversed(self._opened), _MOST_PEERS):
            if _may_be_one(peer.conversation.server, path[1]) and not is_first:
                # Where every beginning was seen, a stranger can only be one that has moved.
                is_known = peer.is_named_in(data, is_down) or not self._takes_late
                if (parts := peer.read(data, is_down)) or (is_known and not peer.has_keys):
                    return peer, parts
        if not self._takes_late:
            return None
        own = self._new(path, is_late=not is_first)
        self.found.append(own.conversation)
        return own, []

    def _new(self, path: tuple[Endpoint, Endpoint], *, is_late: bool) -> _Decryptor:
        own = QuicConversation(*path, is_late=is_late, keeps_frames=self._keeps_frames)
        return _Decryptor(own, self._key_log)


def _may_be_one(first: Endpoint, second: Endpoint) -> bool:
    """A server has an address in each version of IP."""
    return first == second or len(first) != len(second)
