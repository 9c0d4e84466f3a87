"""A trial's packets as files for Wireshark and qvis."""

import json
import math
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy

from analysis.explain.reading.connection import Connection
from analysis.explain.reading.quic import frames
from analysis.explain.reading.recorded import Batch
from analysis.explain.reading.traffic import BEYOND, NOT_IP, Traffic
from analysis.explain.spans import Mask, Numbers
from quiclab.record import FATES, Fate, PacketRecord

_ETHERNET, _SNAPSHOT_BYTES = 1, 262_144
_SECTION, _INTERFACE, _PACKET, _SECRETS = 0x0A0D0D0A, 1, 6, 10
_COMMENT, _NAME, _TLS_KEY_LOG = 1, 2, 0x544C534B


def write_captures(folder: Path, record: PacketRecord, traffic: Traffic, started_at: float) -> None:
    start = started_at + time.time() - time.monotonic()
    recorded, is_ip = traffic.recorded, traffic.kinds != NOT_IP
    _write(folder / "packets.pcapng", _pcapng(record, traffic, start))
    packets, access = recorded.packets, [each.is_access for each in record.links]
    on_access = is_ip & numpy.isfinite(packets.entered[:, access]).any(axis=1)
    at_client = [
        (recorded, on_access),
        *((e, numpy.ones(len(e.packets), bool)) for e in traffic.inner),
    ]
    _write(folder / "client" / "packets.pcap", _pcap(at_client, start, is_client=True))
    (folder / "client" / "tls.keys").write_text(record.keys)
    at_server = [(recorded, is_ip & (traffic.kinds != BEYOND))]
    _write(folder / "server.pcap", _pcap(at_server, start, is_client=False))


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.writelines(pieces)


def _by_time(moments: Iterable[Numbers]) -> Iterator[tuple[float, int, int]]:
    """The finite ones, each with the number of its batch and its row."""
    return iter(
        sorted(
            (at, number, row)
            for number, own in enumerate(moments)
            for row, at in enumerate(own.tolist())
            if at < math.inf
        )
    )


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _block(kind: int, body: bytes, option: int = 0, text: str = "") -> bytes:
    body = _padded(body)
    if option:
        body += struct.pack("<HH", option, len(text.encode())) + _padded(text.encode()) + bytes(4)
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size


def _pcapng(record: PacketRecord, traffic: Traffic, start: float) -> Iterator[bytes]:
    """Each packet as it left its sender: at a gap in TCP, Wireshark would stop decrypting."""
    yield _block(_SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    for name in ("links", "inside the tunnel"):
        yield _block(_INTERFACE, struct.pack("<HxxI", _ETHERNET, _SNAPSHOT_BYTES), _NAME, name)
    keys = record.keys.encode()
    yield _block(_SECRETS, struct.pack("<II", _TLS_KEY_LOG, len(keys)) + keys)
    batches = [traffic.recorded, *traffic.inner]
    moments = [each.packets.sent for each in batches]
    moments[0] = numpy.where(traffic.kinds == NOT_IP, math.inf, moments[0])
    for sent, number, row in _by_time(moments):
        packets, frame = batches[number].packets, batches[number].frame(row)
        high, low = divmod(round((start + sent) * 1e6), 1 << 32)
        head = struct.pack("<5I", min(number, 1), high, low, len(frame), len(frame))
        if (fate := Fate(packets.fate[row])) in FATES:
            comment = f"dropped on {record.links[packets.link[row]].name} by {FATES[fate]}"
        elif fate is Fate.DELIVERED:
            comment = f"arrived after {1000 * (packets.gone[row] - sent):.2f} ms"
        else:
            comment = "still on its way at the end"
        yield _block(_PACKET, head + frame, _COMMENT, comment)


def _pcap(chosen: list[tuple[Batch, Mask]], start: float, *, is_client: bool) -> Iterator[bytes]:
    """What one end sent and got, when it did."""
    yield struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, _SNAPSHOT_BYTES, _ETHERNET)
    moments = []
    for batch, is_chosen in chosen:
        seen = numpy.where(
            batch.packets.is_down == is_client, batch.packets.arrived, batch.packets.sent
        )
        moments.append(numpy.where(is_chosen, seen, math.inf))
    for at, number, row in _by_time(moments):
        frame = chosen[number][0].frame(row)
        yield struct.pack("<4I", *divmod(round((start + at) * 1e6), 10**6), len(frame), len(frame))
        yield frame


def write_qlog(folder: Path, traffic: Traffic) -> None:
    """Two traces for each QUIC connection: as its server saw it, and as its client did."""
    connections = [each for each in traffic.connections if each.transport == "quic"]
    traces = [
        {
            "title": f"connection {number} at its {'server' if is_server else 'client'}",
            "vantage_point": {"type": "server" if is_server else "client"},
            "common_fields": {"time_format": "relative", "reference_time": 0},
            "events": sorted(_events(connection, is_server), key=lambda each: each["time"]),
        }
        for number, connection in enumerate(connections)
        for is_server in (True, False)
    ]
    if traces:
        whole = {"qlog_version": "0.3", "qlog_format": "JSON", "title": "made from the packets"}
        (folder / "packets.qlog").write_text(json.dumps(whole | {"traces": traces}))


def _events(connection: Connection, is_server: bool) -> Iterator[dict[str, Any]]:
    packets = connection.packets
    arrived, is_dropped = packets.arrived, packets.is_dropped
    for row, parts in connection.parts.items():
        is_own = packets.is_down[row] == is_server
        at = float(packets.sent[row] if is_own else arrived[row])
        for part in parts if at < math.inf else ():
            header = {"packet_type": part.kind, "packet_number": max(part.number, 0)}
            logged = [{"frame_type": frames.name_of(each), **_fields(each)} for each in part.frames]
            data = {"header": header, "raw": {"length": part.size}, "frames": logged}
            moment = {"time": round(1000 * (at - connection.opened), 3)}
            name = "transport:packet_sent" if is_own else "transport:packet_received"
            yield moment | {"name": name, "data": data}
            if is_own and is_dropped[row]:
                yield moment | {"name": "recovery:packet_lost", "data": {"header": header}}


def _fields(frame: frames.Frame) -> dict[str, Any]:
    match frame:
        case frames.Stream(stream, offset, data, is_last):
            return {"stream_id": stream, "offset": offset, "length": len(data), "fin": is_last}
        case frames.Crypto(offset, data):
            return {"offset": offset, "length": len(data)}
        case frames.Datagram(data):
            return {"length": len(data)}
        case frames.Ack(ranges, delay_us):
            return {
                "ack_delay": delay_us / 1000,
                "acked_ranges": [[start, end - 1] for start, end in reversed(ranges)],
            }
        case frames.PathChallenge(data) | frames.PathResponse(data):
            return {"data": data.hex()}
        case frames.Other():
            return frame.fields
    return frame._asdict()
