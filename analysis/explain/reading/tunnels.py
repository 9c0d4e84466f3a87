"""The packets inside a CONNECT-UDP tunnel, from the origin to the client's program and back."""

import bisect
import itertools
import math
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy
from aioquic.buffer import Buffer  # type: ignore[attr-defined]

from analysis.explain.reading.connection import Connection
from analysis.explain.reading.packets import Packets
from analysis.explain.reading.quic.frames import Datagram, Part, Stream, h3_data
from analysis.explain.reading.recorded import Batch
from analysis.explain.reading.segments import UDP_BYTES, Endpoint, Segment, segment_in
from analysis.explain.reading.streams import Carriage, Ranges, Reassembly
from analysis.explain.spans import Indexes
from quiclab.record import Fate

# A tunnel carries no addresses. These stand in for them, with a port for each of its streams.
_CLIENT, _SERVER = bytes([192, 0, 2, 2]), bytes([192, 0, 2, 1]) + (443).to_bytes(2)
_FIRST_PORT, _PORTS = 10_000, 50_000
_TWIN_BYTES = 40  # that tell one encrypted datagram from all others


def unwrap(tunnels: Sequence[Connection], earlier: int) -> Batch:
    """`earlier` tunnels have had their ports. A packet left with one, and fared as another."""
    parts, frames = [], []
    for number, tunnel in enumerate(tunnels, earlier):
        firsts, lasts = array("q"), array("q")
        for stream, datagram, first, last in carried(tunnel.parts, tunnel.packets):
            port = _FIRST_PORT + (number * 1000 + stream // 4) % _PORTS
            frames.append(
                _frame(_CLIENT + port.to_bytes(2), tunnel.packets.is_down[first], datagram)
            )
            firsts.append(first)
            lasts.append(last)
        parts.append(inner := tunnel.packets[numpy.array(lasts)])
        inner.sent, inner.is_marked[:] = tunnel.packets.sent[numpy.array(firsts)], False
    return _in_order(Packets.joined(parts), frames)


def carried(
    parts: dict[int, list[Part]], packets: Packets
) -> Iterator[tuple[int, bytes, int, int]]:
    """Each datagram after its stream, then the row that first had its end, and that with which it
    could be read."""
    streams: dict[tuple[bool, int], tuple[Reassembly, array[int]]]
    streams = defaultdict(lambda: (Reassembly(), array("q")))
    for row, own in parts.items():
        for frame in (each for part in own for each in part.frames):
            if isinstance(frame, Datagram):
                with suppress(ValueError):
                    buffer = Buffer(data=frame.data)
                    stream, context = 4 * buffer.pull_uint_var(), buffer.pull_uint_var()
                    if not context:
                        yield stream, frame.data[buffer.tell() :], row, row
            elif isinstance(frame, Stream) and not frame.stream_id % 4:
                whole, pieces = streams[bool(packets.is_down[row]), frame.stream_id]
                whole.add(frame.offset, frame.data)
                pieces.extend((row, frame.offset, frame.offset + len(frame.data)))
    for (_, stream), (whole, pieces) in streams.items():
        carriage = Carriage(Ranges.of(pieces), packets)
        for datagram, end in _capsules(whole.data):
            yield stream, datagram, carriage.first_carrier(end - 1), carriage.completer(end - 1)


def _capsules(stream: bytearray) -> Iterator[tuple[bytes, int]]:
    """Each payload, and where it ends."""
    ranges = list(h3_data(stream))
    content = b"".join(stream[start:end] for start, end in ranges)
    content_ends = list(itertools.accumulate(end - start for start, end in ranges))
    buffer = Buffer(data=content)
    with suppress(ValueError, OverflowError):
        while True:
            kind, value = buffer.pull_uint_var(), buffer.pull_bytes(buffer.pull_uint_var())
            row = bisect.bisect_left(content_ends, buffer.tell())
            if kind == 0 and value[:1] == b"\0":  # a datagram, with a UDP payload
                yield value[1:], ranges[row][1] - (content_ends[row] - buffer.tell())


def _frame(client: Endpoint, is_down: bool, datagram: bytes) -> bytes:
    """It has no checksums."""
    source, target = (_SERVER, client) if is_down else (client, _SERVER)
    size = UDP_BYTES + min(len(datagram), 65_507)
    ip = struct.pack("!BxH4xBB2x4s4s", 0x45, 20 + size, 64, 17, source, target)
    udp = struct.pack("!2s2sH2x", source[-2:], target[-2:], size)
    return bytes(12) + b"\x08\0" + ip + udp + datagram[: size - UDP_BYTES]


def _in_order(packets: Packets, frames: Sequence[bytes]) -> Batch:
    packets.size = numpy.fromiter(map(len, frames), numpy.int64)
    order = packets.sent.argsort(kind="stable")
    return Batch(packets[order], [frames[row] for row in order].__getitem__)


def _datagram(batch: Batch, row: int) -> tuple[Endpoint, bytes]:
    """After its client."""
    segment = segment_in(batch.frame(row)) or Segment()
    return segment.target if batch.packets.is_down[row] else segment.source, segment.data


def join_backhaul(inner: Batch, recorded: Batch, beyond: Indexes) -> Batch:
    """Adds each one's way between the proxy and the origin, and those that got no further."""
    packets, outer = inner.packets, recorded.packets
    last_in = packets.sent[packets.is_down].max(initial=0)
    datagrams = {row: _datagram(recorded, row) for row in beyond.tolist()}
    twins = {data[:_TWIN_BYTES]: row for row, (_, data) in datagrams.items()}
    clients: dict[Endpoint, Endpoint] = {}  # by the proxy's own socket
    twin_of = numpy.full(len(packets), -1)
    for row in range(len(packets)):
        client, data = _datagram(inner, row)
        if (twin := twins.pop(data[:_TWIN_BYTES], None)) is not None:
            clients[datagrams[twin][0]], twin_of[row] = client, twin
    down, up = (numpy.flatnonzero((twin_of >= 0) & e) for e in (packets.is_down, ~packets.is_down))
    packets.sent[down] = outer.sent[twin_of[down]]
    packets.add_passages(down, outer[twin_of[down]])
    packets.go_on_as(up, outer[twin_of[up]])

    rows = [e for e in twins.values() if outer.is_down[e] and datagrams[e][0] in clients]
    stuck = outer[numpy.array(rows, numpy.int64)]
    # One that reached the proxy after the tunnel last carried any may be waiting.
    is_waiting = (stuck.fate == Fate.DELIVERED) & (stuck.gone >= last_in)
    stuck.fate[stuck.fate == Fate.DELIVERED] = Fate.PROXY
    stuck.gone[is_waiting], stuck.fate[is_waiting] = math.inf, Fate.ON_ITS_WAY
    frames = [*map(inner.frame, range(len(packets)))]
    frames += (_frame(clients[datagrams[row][0]], True, datagrams[row][1]) for row in rows)
    return _in_order(Packets.joined([packets, stuck]), frames)
