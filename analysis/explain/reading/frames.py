"""QUIC's frames, as tuples that start with the name that qlog has for them."""

from typing import Any

from aioquic.buffer import Buffer  # type: ignore[attr-defined]

Frame = tuple[Any, ...]

# Frames that are a row of numbers, with qlog's names for those.
NUMBERS = {
    0x01: ("ping",),
    0x04: ("reset_stream", "stream_id", "error_code", "final_size"),
    0x05: ("stop_sending", "stream_id", "error_code"),
    0x10: ("max_data", "maximum"),
    0x11: ("max_stream_data", "stream_id", "maximum"),
    0x12: ("max_streams", "maximum"),
    0x13: ("max_streams", "maximum"),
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


def read_frames(payload: bytes) -> list[Frame]:
    """Ends with ("unknown",) where it can't go on: nothing says how long such a frame is.

    ("stream", id, offset, data, is last), ("crypto", offset, data), ("datagram", data),
    ("ack", ranges), ("path_challenge", data), ("path_response", data),
    ("connection_close", code, reason), and those of NUMBERS.
    """
    buffer, size, frames = Buffer(data=payload), len(payload), list[Frame]()
    number = buffer.pull_uint_var
    try:
        while buffer.tell() < size:
            kind = number()
            if 0x08 <= kind <= 0x0F:
                stream, offset = number(), number() if kind & 4 else 0
                data = buffer.pull_bytes(number() if kind & 2 else size - buffer.tell())
                frames.append(("stream", stream, offset, data, bool(kind & 1)))
            elif kind in (0x02, 0x03):
                frames.append(("ack", _acknowledged(buffer)))
                for _ in range(3 if kind == 0x03 else 0):
                    number()
            elif kind == 0x00:
                buffer.seek(size - len(payload[buffer.tell() :].lstrip(b"\0")))
            else:
                frames.append(_other_frame(kind, buffer))
    except (ValueError, OverflowError):
        frames.append(("unknown",))
    return frames


def _acknowledged(buffer: Buffer) -> list[tuple[int, int]]:
    number = buffer.pull_uint_var
    end, _delay, count = number() + 1, number(), number()
    start = end - 1 - number()
    ranges = [(start, end)]
    for _ in range(count):
        end = start - number() - 1
        start = end - 1 - number()
        ranges.append((start, end))
    return ranges


def _other_frame(kind: int, buffer: Buffer) -> Frame:
    number = buffer.pull_uint_var
    if kind in NUMBERS:
        name, *fields = NUMBERS[kind]
        return name, *(number() for _ in fields)
    if kind in (0x30, 0x31):
        return "datagram", buffer.pull_bytes(
            number() if kind & 1 else buffer.capacity - buffer.tell()
        )
    if kind == 0x06:
        return "crypto", number(), buffer.pull_bytes(number())
    if kind == 0x07:
        buffer.pull_bytes(number())
        return ("new_token",)
    if kind == 0x18:
        number(), number(), buffer.pull_bytes(buffer.pull_uint8() + 16)
        return ("new_connection_id",)
    if kind in (0x1A, 0x1B):
        return "path_challenge" if kind == 0x1A else "path_response", buffer.pull_bytes(8)
    if kind in (0x1C, 0x1D):
        code = number()
        if kind == 0x1C:
            number()
        return "connection_close", code, buffer.pull_bytes(number()).decode(errors="replace")
    raise ValueError(kind)
