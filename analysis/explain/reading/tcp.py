"""TCP connections. Sequence numbers and windows need no keys; the HTTP inside does."""

import math
import struct
from collections.abc import Iterable, Iterator

from analysis.explain.reading.connection import Connection, Limit, Range, acknowledge
from analysis.explain.reading.http import Side, read_http
from analysis.explain.reading.keys import Secrets
from analysis.explain.reading.packets import Endpoint, Packet

_HEADER = struct.Struct("!4xIIBBH")
_SYN, _ACK = 0x02, 0x10
_WINDOW_SCALE, _SACK = 3, 5
_WRAP = 0xFFFFFFFF
_ONLY_TIMESTAMPS = 32  # bytes of header


def tcp_connections(packets: Iterable[Packet], key_log: dict[bytes, Secrets]) -> list[Connection]:
    found: list[Connection] = []
    by_path: dict[tuple[Endpoint, Endpoint], Connection] = {}
    for packet in packets:
        path, segment = (packet.client, packet.server), packet.payload
        own = by_path.get(path)
        is_opening = segment[13] & (_SYN | _ACK) == _SYN and not packet.is_down
        if is_opening and not (own and own.packets[0].payload[4:8] == segment[4:8]):
            own = by_path[path] = Connection("tcp")
            own.wire = own.packets
            found.append(own)
        if own:
            own.packets.append(packet)
    for connection in found:
        _read(connection, key_log)
    return found


def _options(segment: bytes, end: int) -> Iterator[tuple[int, bytes]]:
    at, end = 20, min(end, len(segment))
    while at + 1 < end and segment[at]:
        size = 1 if segment[at] == 1 else max(segment[at + 1], 2)
        yield segment[at], segment[at + 2 : min(at + size, end)]
        at += size


def _read(connection: Connection, key_log: dict[bytes, Secrets]) -> None:
    sides = {False: Side(), True: Side()}  # by whether the server sends it
    firsts: dict[bool, int] = {}  # the sequence number of each side's first byte
    scales = {False: 0, True: 0}
    ends: list[int] = []
    cumulative: list[tuple[float, list[Range]]] = []
    selective: list[tuple[float, list[Range]]] = []
    window = Limit(None, None)
    for packet in connection.packets:
        segment, is_down = packet.payload, packet.is_down
        sequence, ack, offset, flags, room = _HEADER.unpack_from(segment)
        header = (offset >> 4) * 4
        if flags & _SYN:
            firsts[is_down] = sequence + 1
            scale = dict(_options(segment, header)).get(_WINDOW_SCALE, b"")
            scales[is_down] = min(int.from_bytes(scale), 14)
            continue
        if len(firsts) < 2:
            continue
        packet.number = start = (sequence - firsts[is_down]) & _WRAP
        if (data := segment[header:]) and start < 1 << 31:
            sides[is_down].add(start, data, packet)
            if is_down:
                connection.pieces.append((len(connection.data), start, start + len(data)))
                connection.data.append(packet)
                connection.sizes.append(len(data))
                ends.append(start + len(data))
        if not is_down and flags & _ACK and packet.arrived < math.inf:
            reached = (ack - firsts[True]) & _WRAP
            cumulative.append((packet.arrived, [(0, reached + 1)]))
            window.steps.append((packet.arrived, reached + (room << scales[False])))
            if header > _ONLY_TIMESTAMPS:
                blocks = dict(_options(segment, header)).get(_SACK, b"")
                edges = struct.iter_unpack("!II", blocks[: len(blocks) // 8 * 8])
                base = firsts[True] - 1  # a segment counts by its end
                ranges = [((left - base) & _WRAP, (right - base) & _WRAP) for left, right in edges]
                selective.append((packet.arrived, ranges))
    connection.released = acknowledge(ends, cumulative)
    connection.acknowledged = (
        acknowledge(ends, cumulative + selective) if selective else connection.released
    )
    if window.steps:
        window.slack = max(connection.sizes, default=0)
        connection.limits.append(window)
    read_http(connection, sides[False], sides[True], key_log)
