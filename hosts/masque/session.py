"""One HTTP/3 connection that carries UDP tunnels, at either end. It does no I/O."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from aioquic.h3 import events
from aioquic.h3.connection import ErrorCode, Setting
from aioquic.h3.exceptions import H3Error
from aioquic.quic.events import QuicEvent

from hosts.aioquic_internals import TunnelConnection, TunnelHttp
from hosts.masque import capsules
from hosts.masque.targets import Target, Template, target_in

_CAPSULE_PROTOCOL = (b"capsule-protocol", b"?1")
_FORBIDDEN_WITH_CAPSULES = {b"content-length", b"content-type", b"transfer-encoding"}


@dataclass
class Counters:
    """Of UDP payloads. Several sessions may share one."""

    datagram_bytes_received: int = 0
    stream_bytes_received: int = 0
    oversized: int = 0  # dropped: too large for a QUIC datagram, or for the target's link
    overflowed: int = 0  # dropped: the buffer was full
    unknown_context: int = 0  # dropped
    peak_buffer_bytes: int = 0  # waiting in one connection's tunnels together


@dataclass(frozen=True)
class Requested:
    """For a proxy, which has to `accept` or `refuse` it."""

    stream: int
    path: str
    target: Target


@dataclass(frozen=True)
class Answered:
    stream: int
    status: int


@dataclass(slots=True)
class Payload:
    stream: int
    data: bytes


@dataclass(frozen=True)
class Closed:
    stream: int
    reason: str


Event = Requested | Answered | Payload | Closed


class Session(ABC):
    """Payloads go as QUIC datagrams if both ends offer those, and otherwise as capsules."""

    def __init__(
        self, quic: TunnelConnection, counters: Counters, buffer_bytes: int, *, datagrams: bool
    ) -> None:
        self.quic, self.counters = quic, counters
        self.http = TunnelHttp(quic, enable_datagrams=datagrams)
        self._buffer_bytes, self._offers_datagrams = buffer_bytes, datagrams
        self._tunnels: dict[int, capsules.CapsuleReader] = {}

    @property
    def uses_datagrams(self) -> bool:
        settings = self.http.received_settings or {}
        return self._offers_datagrams and settings.get(Setting.H3_DATAGRAM) == 1

    def send(self, stream: int, payload: bytes) -> None:
        """Drops what it can't carry, as a link would."""
        counters = self.counters
        if stream not in self._tunnels:
            return
        if len(payload) > capsules.MAX_UDP_PAYLOAD_BYTES:
            counters.oversized += 1
            return
        if self.quic.waiting_bytes(stream) + len(payload) > self._buffer_bytes:
            counters.overflowed += 1
            return
        datagram = capsules.wrap(payload)
        try:
            if not self.uses_datagrams:
                capsule = capsules.capsule(capsules.DATAGRAM_CAPSULE, datagram)
                self.http.send_data(stream, capsule, end_stream=False)
            elif len(datagram) <= (self.http.get_datagram_capacity(stream) or 0):
                self.http.send_datagram(stream, datagram)
            else:  # as a capsule it would arrive, and mislead the inner path MTU discovery
                counters.oversized += 1
        except H3Error:
            return  # the stream has just been stopped, and its event is on the way

    def note_buffer(self) -> None:
        """Call it when all that can go has gone."""
        waiting_bytes = sum(map(self.quic.waiting_bytes, self._tunnels))
        self.counters.peak_buffer_bytes = max(self.counters.peak_buffer_bytes, waiting_bytes)

    def close(self, stream: int, error: int = ErrorCode.H3_NO_ERROR) -> None:
        if reader := self._tunnels.pop(stream, None):
            self.counters.unknown_context += reader.unknown_contexts
        if error != ErrorCode.H3_NO_ERROR:
            self.http.terminate_request(stream, error_code=error)
        elif self.quic.can_send_stream_data(stream):
            self.http.send_data(stream, b"", end_stream=True)

    def handle(self, event: QuicEvent) -> list[Event]:
        found: list[Event] = []
        for message in self.http.handle_event(event):
            if self.quic.is_closing():
                break
            if isinstance(message, events.DatagramReceived):
                found += self._datagram(message.stream_id, message.data)
            elif isinstance(message, events.DataReceived):
                found += self._data(message.stream_id, message.data, message.stream_ended)
            elif isinstance(message, events.HeadersReceived):
                if not message.is_trailers:
                    found += self._headers(message.stream_id, message.headers)
                found += self._data(message.stream_id, b"", message.stream_ended)
            elif isinstance(message, events.ResetReceived | events.StopReceived):
                found += self._end(message.stream_id, "reset", ErrorCode.H3_REQUEST_CANCELLED)
        return found

    @abstractmethod
    def _headers(self, stream: int, headers: events.Headers) -> list[Event]: ...

    def _end(self, stream: int, reason: str, error: int) -> list[Event]:
        was_tunnel = stream in self._tunnels
        self.close(stream, error)
        return [Closed(stream, reason)] if was_tunnel else []

    def _datagram(self, stream: int, datagram: bytes) -> list[Event]:
        if stream not in self._tunnels and self.quic.configuration.is_client:
            return []  # on its way when we closed the tunnel
        try:
            if stream not in self._tunnels:
                raise capsules.Malformed("this request has no use for datagrams")
            payload = capsules.unwrap(datagram)
        except capsules.Malformed as error:
            return self._end(stream, str(error), ErrorCode.H3_DATAGRAM_ERROR)
        if payload is None:
            self.counters.unknown_context += 1
            return []
        self.counters.datagram_bytes_received += len(payload)
        return [Payload(stream, payload)]

    def _data(self, stream: int, data: bytes, is_last: bool) -> list[Event]:
        if stream not in self._tunnels:
            return []
        try:
            payloads = self._tunnels[stream].feed(data, is_last=is_last)
        except capsules.Malformed as error:
            return self._end(stream, str(error), ErrorCode.H3_MESSAGE_ERROR)
        self.counters.stream_bytes_received += sum(map(len, payloads))
        found: list[Event] = [Payload(stream, payload) for payload in payloads]
        return found + (self._end(stream, "ended", ErrorCode.H3_NO_ERROR) if is_last else [])


class ClientSession(Session):
    def is_ready(self) -> bool:
        """Whether the proxy's settings are here. Raises ConnectionError if they won't do."""
        settings = self.http.received_settings
        if settings is None:
            return False
        if settings.get(Setting.ENABLE_CONNECT_PROTOCOL) != 1:
            raise ConnectionError("the proxy offers no extended CONNECT")
        if self._offers_datagrams and not self.uses_datagrams:
            raise ConnectionError("the proxy offers no HTTP/3 datagrams")
        return True

    def open(self, template: Template, target: Target) -> int:
        stream = self.quic.get_next_available_stream_id()
        request = {
            ":method": "CONNECT",
            ":protocol": "connect-udp",
            ":scheme": "https",
            ":authority": template.authority,
            ":path": template.expand(target),
        }
        headers = [(name.encode(), value.encode()) for name, value in request.items()]
        self.http.send_headers(stream, [*headers, _CAPSULE_PROTOCOL])
        self._tunnels[stream] = capsules.CapsuleReader()
        return stream

    def _headers(self, stream: int, headers: events.Headers) -> list[Event]:
        fields = dict(headers)
        status = int(fields[b":status"])
        if status < 200 or stream not in self._tunnels:
            return []
        if status >= 300:
            refusal = self._end(stream, f"status {status}", ErrorCode.H3_REQUEST_CANCELLED)
            return [Answered(stream, status), *refusal]
        if status in (204, 205, 206) or _FORBIDDEN_WITH_CAPSULES & fields.keys():
            return self._end(stream, "the response can't have capsules", ErrorCode.H3_MESSAGE_ERROR)
        return [Answered(stream, status)]


class ProxySession(Session):
    def accept(self, stream: int) -> bool:
        """False if the client has given the request up meanwhile."""
        is_open = self._respond(stream, [(b":status", b"200"), _CAPSULE_PROTOCOL], is_last=False)
        return is_open and stream in self._tunnels

    def refuse(self, stream: int, status: int, error_type: str) -> None:
        """`error_type` is one of RFC 9209's."""
        self._tunnels.pop(stream, None)
        headers = [(b":status", b"%d" % status)]
        headers += [(b"allow", b"CONNECT")] if status == 405 else []
        headers.append((b"proxy-status", f"quiclab; error={error_type}".encode()))
        self._respond(stream, headers, is_last=True)

    def _respond(self, stream: int, headers: events.Headers, *, is_last: bool) -> bool:
        try:
            self.http.send_headers(stream, headers, is_last)
        except H3Error:
            return False
        return True

    def _headers(self, stream: int, headers: events.Headers) -> list[Event]:
        fields = dict(headers)
        if fields[b":method"] != b"CONNECT":
            return self._refused(stream, 405)
        if fields.get(b":protocol") != b"connect-udp":
            return self._refused(stream, 501)
        is_whole = fields.get(b":scheme") and fields.get(b":path")
        if not is_whole or _FORBIDDEN_WITH_CAPSULES & fields.keys():
            return self._end(stream, "malformed request", ErrorCode.H3_MESSAGE_ERROR)
        path = fields[b":path"].decode("latin-1")
        try:
            target = target_in(path)
        except ValueError:
            return self._refused(stream, 400)
        if target is None:
            return self._refused(stream, 404)
        self._tunnels[stream] = capsules.CapsuleReader()
        return [Requested(stream, path, target)]

    def _data(self, stream: int, data: bytes, is_last: bool) -> list[Event]:
        if is_last and stream in self._tunnels and not self.http.has_responded(stream):
            # Ended before it was answered, so there is no response to end.
            return self._end(stream, "ended", ErrorCode.H3_REQUEST_CANCELLED)
        return super()._data(stream, data, is_last)

    def _refused(self, stream: int, status: int) -> list[Event]:
        self.refuse(stream, status, "http_request_error")
        return [Answered(stream, status)]
