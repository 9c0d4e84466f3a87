"""TLS over TCP, decrypted as it comes by. Only the outline of the HTTP inside is kept."""

import bisect
import itertools
from typing import NamedTuple

from hyperframe import frame as h2
from hyperframe.exceptions import HyperframeError

from analysis.explain.reading.keys import Aead, Secrets, record_ciphers, secrets_for
from analysis.explain.reading.streams import Range, Reassembly

_RECORD_HEADER, _FRAME_HEADER = 5, 9
_FIRST_TYPE, _HANDSHAKE, _ENCRYPTED = 20, 22, 23  # the last also stands for application data inside
_END_OF_EARLY_DATA = b"\x05\0\0\0\x16"  # the message, and the type of a handshake's record
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_MOST_HANDSHAKE_RECORDS = 20
_MOST_AHEAD = 50_000  # segments behind a gap; then the capture has missed what fills it


class H2Frame(NamedTuple):
    kind: type[h2.Frame]
    stream: int
    is_last: bool
    start: int  # of its payload, in the plain text
    end: int
    body: h2.Frame | None  # only settings and credit are read


class Outline:
    """Of the plain text that one end sent."""

    def __init__(self) -> None:
        self.size, self.is_h2 = 0, False
        self.frames: list[H2Frame] = []
        self.header_ends: list[int] = []  # of HTTP/1.1: the first in each record
        self.record_starts: list[int] = []
        self._wire_starts: list[int] = []
        self._pending = bytearray()
        self._next_frame: float = 0

    def add(self, wire_start: int, text: bytes) -> None:
        start = self.size
        self.record_starts.append(start)
        self._wire_starts.append(wire_start)
        self.size += len(text)
        if not start:
            self._next_frame = len(_PREFACE) * text.startswith(_PREFACE)
            self.is_h2 = bool(self._next_frame) or not text[0]  # as a frame's length begins
        if not self.is_h2:
            if (at := text.find(b"\r\n\r\n")) >= 0:
                self.header_ends.append(start + at + 4)
        elif self._next_frame < self.size:
            self._pending += text[max(int(self._next_frame) - start, 0) :]
            try:
                self._read_frames()
            except HyperframeError:
                self._next_frame = float("inf")

    def _read_frames(self) -> None:
        pending = self._pending
        while len(pending) >= _FRAME_HEADER:
            frame, size = h2.Frame.parse_frame_header(memoryview(bytes(pending[:_FRAME_HEADER])))
            end, body = _FRAME_HEADER + size, None
            if isinstance(frame, h2.SettingsFrame | h2.WindowUpdateFrame):
                if len(pending) < end:
                    return
                (body := frame).parse_body(memoryview(bytes(pending[_FRAME_HEADER:end])))
            is_last = "END_STREAM" in frame.flags or isinstance(frame, h2.RstStreamFrame)
            at = int(self._next_frame)
            own = H2Frame(type(frame), frame.stream_id, is_last, at + _FRAME_HEADER, at + end, body)
            self.frames.append(own)
            self._next_frame += end
            del pending[:end]

    def on_wire(self, plain_at: int) -> int:
        record = bisect.bisect(self.record_starts, plain_at) - 1
        return self._wire_starts[record] + plain_at - self.record_starts[record]

    def chunks(self, start: int, end: int) -> list[Range]:
        """Where these plain bytes lie on the wire: in one place for each record."""
        end = min(end, self.size)
        inside = slice(*(bisect.bisect(self.record_starts, each) for each in (start, end - 1)))
        bounds = itertools.pairwise([start, *self.record_starts[inside], end])
        return [
            (at := self.on_wire(first), at + last - first) for first, last in bounds if first < last
        ]


class _Opener:
    """For the records under one secret."""

    def __init__(self, secret: bytes | None) -> None:
        self._ciphers: list[Aead] = list(record_ciphers(secret)) if secret else []
        self.count = 0

    def open(self, record: bytes) -> bytes | None:
        """Its text, which ends in its type."""
        for cipher in self._ciphers:
            opened = cipher.open(self.count, record[:_RECORD_HEADER], record[_RECORD_HEADER:])
            if opened is not None:
                self._ciphers, self.count = [cipher], self.count + 1
                return opened.rstrip(b"\0")
        return None


class Side:
    """What one end of a TCP connection sent."""

    def __init__(self) -> None:
        self.outline = Outline()
        self.is_tls = False
        self.hello = b""
        self.encrypted_starts: list[int] = []  # of its first few encrypted records
        self.early_data_end: int | None = None
        self.stream: Reassembly | None = Reassembly()  # None once no more of it can be read
        self._openers: tuple[_Opener, _Opener] | None = None  # for its data, and its early data
        self._early: list[tuple[int, bytes]] = []

    def read_records(self, session: "Session") -> None:
        stream = self.stream
        assert stream
        while self.stream and len(data := stream.data) >= _RECORD_HEADER:
            start, size = stream.start, _RECORD_HEADER + int.from_bytes(data[3:5])
            if not _FIRST_TYPE <= data[0] <= _ENCRYPTED or data[1] != 3:
                self.stream = None
            elif len(data) < size:
                break
            elif data[0] == _ENCRYPTED:
                self._open(start, stream.pop(size), session)
            else:
                record = stream.pop(size)
                self.hello = self.hello or record[_RECORD_HEADER:]
        if len(stream.ahead) > _MOST_AHEAD:
            self.stream = None

    def _open(self, start: int, record: bytes, session: "Session") -> None:
        if not self._openers:
            self._openers = session.openers(self)
        own, early = self._openers
        if (text := own.open(record)) is not None:
            self._take(start, text)
        elif own.count or len(self.encrypted_starts) > _MOST_HANDSHAKE_RECORDS:
            self.stream = None
        elif (text := early.open(record)) is None:  # those of the handshake have other keys
            self.encrypted_starts.append(start)
        elif text != _END_OF_EARLY_DATA:
            self._early.append((start, text))
        else:  # without this it was refused, and comes again
            self.early_data_end = start + _RECORD_HEADER
            for each in self._early:
                self._take(*each)

    def _take(self, start: int, text: bytes) -> None:
        if len(text) > 1 and text[-1] == _ENCRYPTED:
            self.outline.add(start + _RECORD_HEADER, text[:-1])


class Session:
    def __init__(self, key_log: dict[bytes, Secrets]) -> None:
        self.client, self.server, self._key_log = Side(), Side(), key_log

    @property
    def secrets(self) -> Secrets:
        return secrets_for(self.client.hello, self._key_log)

    def openers(self, side: Side) -> tuple[_Opener, _Opener]:
        name = "CLIENT" if side is self.client else "SERVER"
        own, early = f"{name}_TRAFFIC_SECRET_0", f"{name}_EARLY_TRAFFIC_SECRET"
        return _Opener(self.secrets.get(own)), _Opener(self.secrets.get(early))

    def add(self, is_down: bool, offset: int, data: bytes, *, is_whole: bool) -> None:
        side = self.server if is_down else self.client
        if not offset:
            side.is_tls = data[:2] == bytes([_HANDSHAKE, 3])
        if not is_whole:
            side.stream = None
        if side.stream:
            side.stream.add(offset, data)
            side.read_records(self)
