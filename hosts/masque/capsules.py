"""The bytes of RFC 9297's capsules, and of RFC 9298's payloads in HTTP datagrams."""

from aioquic.buffer import encode_uint_var

DATAGRAM_CAPSULE = 0
UDP_CONTEXT = 0
MAX_UDP_PAYLOAD_BYTES = 65_527


class Malformed(ValueError):
    """The peer broke a rule for which the stream has to be aborted."""


def read_varint(data: bytes | bytearray, at: int) -> tuple[int, int] | None:
    """The integer and where it ends, or None if the data ends first."""
    if at >= len(data) or (end := at + (1 << (data[at] >> 6))) > len(data):
        return None
    return int.from_bytes(data[at:end]) & ((1 << (8 * (end - at) - 2)) - 1), end


def wrap(payload: bytes) -> bytes:
    """A UDP payload as an HTTP datagram's."""
    return b"\0" + payload


def unwrap(datagram: bytes) -> bytes | None:
    """The UDP payload in an HTTP datagram, or None if it belongs to a context that we lack."""
    found = read_varint(datagram, 0)
    if found is None:
        raise Malformed("an HTTP datagram has no context ID")
    context, start = found
    return datagram[start:] if _is_udp(context, len(datagram) - start) else None


def capsule(kind: int, value: bytes) -> bytes:
    return encode_uint_var(kind) + encode_uint_var(len(value)) + value


def _is_udp(context: int, payload_bytes: int) -> bool:
    if context == UDP_CONTEXT and payload_bytes > MAX_UDP_PAYLOAD_BYTES:
        raise Malformed(f"a UDP payload of {payload_bytes} bytes can't exist")
    return context == UDP_CONTEXT


class CapsuleReader:
    """Finds the UDP payloads in a stream of capsules. It holds one payload at most."""

    def __init__(self) -> None:
        self.unknown_contexts = 0
        self._held = bytearray()
        self._to_skip = 0

    def feed(self, data: bytes, *, is_last: bool = False) -> list[bytes]:
        self._held += data
        payloads: list[bytes] = []
        at = 0
        while True:
            skipped = min(self._to_skip, len(self._held) - at)
            self._to_skip -= skipped
            at += skipped
            if (after := self._read_capsule(at, payloads)) is None:
                break
            at = after
        del self._held[:at]
        if is_last and (self._held or self._to_skip):
            raise Malformed("the stream ends inside a capsule")
        return payloads

    def _read_capsule(self, at: int, payloads: list[bytes]) -> int | None:
        """Where to go on reading, or None if more has to arrive first."""
        held = self._held
        if not (kind := read_varint(held, at)) or not (size := read_varint(held, kind[1])):
            return None
        length, start = size
        if kind[0] == DATAGRAM_CAPSULE:
            if not length or (start < len(held) and 1 << (held[start] >> 6) > length):
                raise Malformed("a DATAGRAM capsule has no room for its context ID")
            if not (context := read_varint(held, start)):
                return None
            end = start + length
            if _is_udp(context[0], end - context[1]):
                if end > len(held):
                    return None
                payloads.append(bytes(held[context[1] : end]))
                return end
            self.unknown_contexts += 1
        self._to_skip = length
        return start
