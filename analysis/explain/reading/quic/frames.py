"""QUIC's frames. They and their numbers are named as in qlog."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from aioquic.buffer import Buffer  # type: ignore[attr-defined]


class Stream(NamedTuple):
    stream_id: int
    offset: int
    data: bytes
    is_last: bool


class Crypto(NamedTuple):
    offset: int
    data: bytes


class Datagram(NamedTuple):
    data: bytes


class Ack(NamedTuple):
    ranges: list[tuple[int, int]]  # of packet numbers, each up to but not including its second
    delay_us: int = 0


class ResetStream(NamedTuple):
    stream_id: int
    error_code: int
    final_size: int


class StopSending(NamedTuple):
    stream_id: int
    error_code: int


class MaxData(NamedTuple):
    maximum: int


class MaxStreamData(NamedTuple):
    stream_id: int
    maximum: int


class MaxStreams(NamedTuple):
    stream_type: str
    maximum: int


class PathChallenge(NamedTuple):
    data: bytes


class PathResponse(NamedTuple):
    data: bytes


class Other(NamedTuple):
    """One that is only counted and logged."""

    name: str
    fields: dict[str, int | str]


UNKNOWN = Other("unknown", {})
_Credit = MaxData | MaxStreamData | MaxStreams
_Control = ResetStream | StopSending | _Credit | PathChallenge | PathResponse
Frame = Stream | Crypto | Datagram | Ack | _Control | Other


class Part(NamedTuple):
    """A QUIC packet, of which a datagram may hold several."""

    kind: str  # as qlog names packet types
    number: int
    size: int
    frames: list[Frame]


_USUAL_DELAY_EXPONENT = 3
# Other frames that are a row of numbers.
_OTHERS = {
    0x01: ("ping",),
    0x14: ("data_blocked", "limit"),
    0x15: ("stream_data_blocked", "stream_id", "limit"),
    0x16: ("streams_blocked", "limit"),
    0x17: ("streams_blocked", "limit"),
    0x19: ("retire_connection_id", "sequence_number"),
    0x1E: ("handshake_done",),
    0x1F: ("immediate_ack",),
    0x24: ("reset_stream_at", "stream_id", "error_code", "final_size", "reliable_size"),
    0xAF: ("ack_frequency", "sequence_number", "threshold", "max_ack_delay", "reordering"),
}


def name_of(frame: Frame) -> str:
    if isinstance(frame, Other):
        return frame.name
    return re.sub(r"\B(?=[A-Z])", "_", type(frame).__name__).lower()


def read_frames(payload: bytes) -> list[Frame]:
    """Ends with one named `unknown` where it can't go on: nothing says how long that is."""
    buffer, size, frames = Buffer(data=payload), len(payload), list[Frame]()
    number = buffer.pull_uint_var
    try:
        while buffer.tell() < size:
            kind = number()
            if 0x08 <= kind <= 0x0F:
                stream, offset = number(), number() if kind & 4 else 0
                data = buffer.pull_bytes(number() if kind & 2 else size - buffer.tell())
                frames.append(Stream(stream, offset, data, bool(kind & 1)))
            elif kind in (0x02, 0x03):
                frames.append(_ack(buffer))
                for _ in range(3 if kind == 0x03 else 0):
                    number()
            elif kind == 0x00:
                buffer.seek(size - len(payload[buffer.tell() :].lstrip(b"\0")))
            else:
                frames.append(_rare_frame(kind, buffer))
    except (ValueError, OverflowError, KeyError):
        frames.append(UNKNOWN)
    return frames


def _ack(buffer: Buffer) -> Ack:
    number = buffer.pull_uint_var
    end, delay, count = number() + 1, number(), number()
    start = end - 1 - number()
    ranges = [(start, end)]
    for _ in range(count):
        end = start - number() - 1
        start = end - 1 - number()
        ranges.append((start, end))
    if start < 0:
        raise ValueError
    return Ack(ranges, min(delay, 1 << 32) << _USUAL_DELAY_EXPONENT)


def _rare_frame(kind: int, buffer: Buffer) -> Frame:
    number = buffer.pull_uint_var
    match kind:
        case 0x04:
            return ResetStream(number(), number(), number())
        case 0x05:
            return StopSending(number(), number())
        case 0x06:
            return Crypto(number(), buffer.pull_bytes(number()))
        case 0x07:
            buffer.pull_bytes(number())
            return Other("new_token", {})
        case 0x10:
            return MaxData(number())
        case 0x11:
            return MaxStreamData(number(), number())
        case 0x12 | 0x13:
            return MaxStreams("unidirectional" if kind & 1 else "bidirectional", number())
        case 0x18:
            number(), number(), buffer.pull_bytes(buffer.pull_uint8() + 16)
            return Other("new_connection_id", {})
        case 0x1A:
            return PathChallenge(buffer.pull_bytes(8))
        case 0x1B:
            return PathResponse(buffer.pull_bytes(8))
        case 0x1C | 0x1D:
            code = number()
            if kind == 0x1C:
                number()
            reason = buffer.pull_bytes(number()).decode(errors="replace")
            return Other("connection_close", {"raw_error_code": code, "reason": reason})
        case 0x30 | 0x31:
            size = number() if kind & 1 else buffer.capacity - buffer.tell()
            return Datagram(buffer.pull_bytes(size))
    name, *fields = _OTHERS[kind]
    return Other(name, {field: number() for field in fields})


def h3_data(stream: bytes | bytearray) -> Iterator[tuple[int, int]]:
    """Where the payloads of an HTTP/3 stream's DATA frames lie."""
    buffer = Buffer(data=bytes(stream))
    with suppress(ValueError, OverflowError):
        while True:
            kind, size = buffer.pull_uint_var(), buffer.pull_uint_var()
            if kind == 0 and size:
                yield buffer.tell(), buffer.tell() + size
            buffer.seek(buffer.tell() + size)
