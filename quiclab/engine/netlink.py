"""Reading one netlink message, for the places that can't wait for a library to load."""

import struct

HEADER = struct.Struct("IHHII")  # length, type, flags, sequence, sender
_ATTRIBUTE = struct.Struct("HH")  # length, type


def attributes(message: bytes, kind: int, fixed_bytes: int) -> dict[int, bytes]:
    """The attributes that follow the fixed part, or none if the message is of another kind."""
    found: dict[int, bytes] = {}
    if len(message) < HEADER.size or HEADER.unpack_from(message)[1] != kind:
        return found
    at = HEADER.size + fixed_bytes
    while at + _ATTRIBUTE.size <= len(message):
        length, number = _ATTRIBUTE.unpack_from(message, at)
        found[number] = message[at + _ATTRIBUTE.size : at + length]
        at += max(_ATTRIBUTE.size, (length + 3) & ~3)
    return found
