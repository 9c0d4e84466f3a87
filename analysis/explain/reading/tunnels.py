"""The packets inside a CONNECT-UDP tunnel, from the origin to the client's program and back."""

import bisect
import itertools
import math
import operator
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from aioquic.buffer import Buffer  # type: ignore[attr-defined]

from analysis.explain.reading.connection import Connection, Reassembly
from analysis.explain.reading.http import h3_data
from analysis.explain.reading.packets import Endpoint, Packet
from quiclab.record import Fate

# A tunnel carries no addresses. These stand in for them, with a port for each of its streams.
_CLIENT, _SERVER = bytes([192, 0, 2, 2]), (bytes([192, 0, 2, 1]), 443)
_FIRST_PORT, _PORTS = 10_000, 50_000
_TWIN_BYTES = 40  # that tell one encrypted datagram from all others


def unwrap(tunnel: Connection, number: int) -> list[Packet]:
    """In the order in which they went in. `number` tells its ports from other tunnels'."""
    inner: list[Packet] = []
    streams: dict[tuple[bool, int], list[tuple[int, bytes, Packet]]] = defaultdict(list)

    def carried(stream: int, datagram: bytes, first: Packet, last: Packet) -> Packet:
        client = _CLIENT, _FIRST_PORT + (number * 1000 + stream // 4) % _PORTS
        frame = _framed(client, datagram, first.is_down)
        ends = client, _SERVER
        packet = Packet(
            frame, datagram, False, first.is_down, ends, first.sent, last.gone, last.fate
        )
        packet.passages = last.passages
        return packet

    for packet in tunnel.packets:
        for frame in (frame for part in packet.parts for frame in part.frames):
            if frame[0] == "datagram":
                with suppress(ValueError):
                    buffer = Buffer(data=frame[1])
                    stream, context = 4 * buffer.pull_uint_var(), buffer.pull_uint_var()
                    if not context:
                        inner.append(carried(stream, frame[1][buffer.tell() :], packet, packet))
            elif frame[0] == "stream" and not frame[1] % 4:
                streams[packet.is_down, frame[1]].append((frame[2], frame[3], packet))
    for (_, stream), pieces in streams.items():
        inner += itertools.starmap(lambda *each, at=stream: carried(at, *each), _capsules(pieces))
    return sorted(inner, key=operator.attrgetter("sent"))


def _capsules(pieces: list[tuple[int, bytes, Packet]]) -> Iterator[tuple[bytes, Packet, Packet]]:
    """Each payload, the packet that first had its end, and the one with which it could be read."""
    stream, sent_ends, senders = Reassembly(), [0], [pieces[0][2]]
    for offset, data, packet in pieces:
        stream.add(offset, data)
        if offset + len(data) > sent_ends[-1]:
            sent_ends.append(offset + len(data))
            senders.append(packet)
    arrived, arrived_ends, completers = Reassembly(), list[int](), list[Packet]()
    for offset, data, packet in sorted(pieces, key=lambda each: each[2].arrived):
        arrived.add(offset, data)
        arrived_ends.append(len(arrived.data))
        completers.append(packet)

    ranges = list(h3_data(stream.data))
    content = b"".join(stream.data[start:end] for start, end in ranges)
    content_ends = list(itertools.accumulate(end - start for start, end in ranges))
    buffer = Buffer(data=content)
    with suppress(ValueError, OverflowError):
        while True:
            kind, value = buffer.pull_uint_var(), buffer.pull_bytes(buffer.pull_uint_var())
            row = bisect.bisect_left(content_ends, buffer.tell())
            end = ranges[row][1] - (content_ends[row] - buffer.tell())
            if kind == 0 and value[:1] == b"\0":  # a datagram, with a UDP payload
                first = senders[bisect.bisect_left(sent_ends, end)]
                yield value[1:], first, completers[bisect.bisect_left(arrived_ends, end)]


def _framed(client: Endpoint, datagram: bytes, is_down: bool) -> bytes:
    """As an Ethernet frame without checksums, for a capture."""
    (source, source_port), (target, target_port) = (_SERVER, client)[:: 1 if is_down else -1]
    size = min(len(datagram), 65_507)
    ip = struct.pack("!BxH4xBB2x4s4s", 0x45, 28 + size, 64, 17, source, target)
    udp = struct.pack("!HHH2x", source_port, target_port, 8 + size)
    return bytes(12) + b"\x08\0" + ip + udp + datagram[:size]


def join_backhaul(inner: list[Packet], beyond: Sequence[Packet], last_in: float) -> list[Packet]:
    """Adds each one's way between the proxy and the origin, and those that got no further.

    One that reached the proxy after `last_in`, when the tunnel last carried any, may be waiting.
    """
    twins = {packet.payload[:_TWIN_BYTES]: packet for packet in beyond}
    ends: dict[Endpoint, tuple[Endpoint, Endpoint]] = {}  # by the proxy's own socket
    for packet in inner:
        if twin := twins.pop(packet.payload[:_TWIN_BYTES], None):
            ends[twin.client] = packet.client, packet.server
            if packet.is_down:
                packet.sent, packet.passages = twin.sent, twin.passages + packet.passages
            else:
                packet.go_on_as(twin)
    for twin in (each for each in twins.values() if each.is_down and each.client in ends):
        gone, fate = twin.gone, twin.fate
        if fate == Fate.DELIVERED:
            gone, fate = (gone, Fate.PROXY) if gone < last_in else (math.inf, Fate.ON_ITS_WAY)
        own = ends[twin.client]
        frame = _framed(own[0], twin.payload, True)
        inner.append(Packet(frame, twin.payload, False, True, own, twin.sent, gone, fate))
        inner[-1].passages = twin.passages
    return sorted(inner, key=operator.attrgetter("sent"))
