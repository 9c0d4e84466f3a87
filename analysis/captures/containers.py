"""The frames in a pcap or pcapng file, one at a time."""

import struct
from collections.abc import Callable, Iterator
from typing import IO

import dpkt

from analysis.captures.contents import Unreadable

PCAPNG_MAGIC = b"\n\r\r\n"
_MOST_BLOCK_BYTES = 1 << 26
_BIG_ENDIAN, _SECRETS, _TLS_KEY_LOG = b"\x1a\x2b\x3c\x4d", 10, 0x544C534B

Frame = tuple[float, int, bytes]  # its time, its link's type and what was captured of it


class _Exact:
    """dpkt would pass a cut frame on, and try to read whatever length a damaged file names."""

    def __init__(self, file: IO[bytes]) -> None:
        self._read = file.read

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MOST_BLOCK_BYTES:
            raise Unreadable("it is damaged")
        if 0 < len(data := self._read(size)) < size:
            raise Unreadable("it is cut short")
        return data


def is_pcap(head: bytes) -> bool:
    return int.from_bytes(head[:4]) in dpkt.pcap.MAGIC_TO_PKT_HDR


def pcap_frames(file: IO[bytes]) -> Iterator[Frame]:
    try:
        reader = dpkt.pcap.Reader(_Exact(file))
    except (dpkt.UnpackError, ValueError):
        raise Unreadable("it is cut short") from None
    link = reader.datalink() & 0xFFFF
    for at_s, frame in reader:
        if frame:
            yield float(at_s), link, frame


def pcapng_frames(file: IO[bytes], take_keys: Callable[[bytes], None]) -> Iterator[Frame]:
    """dpkt's own reader knows neither keys nor a second interface, so it only reads the blocks."""
    read, order, interfaces = _Exact(file).read, "<", list[tuple[int, float, int]]()
    try:
        while head := read(12):
            if head.startswith(PCAPNG_MAGIC):
                order, interfaces = ">" if head[8:] == _BIG_ENDIAN else "<", []
            kind, size, first = struct.unpack(f"{order}3I", head)
            body = read(size - len(head))
            if len(head) + len(body) != size or (head + body[-4:])[-4:] != head[4:8]:
                raise Unreadable("it is damaged or cut short")
            if kind == dpkt.pcapng.PCAPNG_BT_EPB:
                link, tick_s, offset_s = interfaces[first]
                high, low, captured = struct.unpack_from(f"{order}3I", body)
                yield offset_s + (high << 32 | low) * tick_s, link, body[16 : 16 + captured]
            elif kind == dpkt.pcapng.PCAPNG_BT_IDB:
                interfaces.append(_interface(head + body, order))
            elif kind == _SECRETS and first == _TLS_KEY_LOG:
                take_keys(body[4 : 4 + struct.unpack_from(f"{order}I", body)[0]])
    except (dpkt.UnpackError, struct.error, IndexError, UnicodeError):
        raise Unreadable("it is damaged") from None


def _interface(block: bytes, order: str) -> tuple[int, float, int]:
    """Its link's type, and its clock's tick and start."""
    blocks = dpkt.pcapng
    read = blocks.InterfaceDescriptionBlock if order == ">" else blocks.InterfaceDescriptionBlockLE
    interface = read(block)
    options = {each.code: each.data for each in interface.opts}
    power = options.get(blocks.PCAPNG_OPT_IF_TSRESOL, b"\x06")[0]
    (offset_s,) = struct.unpack(f"{order}q", options.get(blocks.PCAPNG_OPT_IF_TSOFFSET, bytes(8)))
    return interface.linktype, (2.0 if power & 0x80 else 10.0) ** -(power & 0x7F), offset_s
