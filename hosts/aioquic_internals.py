"""The only place that reaches into aioquic's private parts. A test notices when they change."""

from collections import Counter
from typing import Any

from aioquic.buffer import encode_uint_var
from aioquic.h3.connection import (
    H3Connection,
    H3Stream,
    HeadersState,
    MessageError,
    Setting,
    encode_frame,
)
from aioquic.h3.events import H3Event, ResetReceived
from aioquic.quic.connection import QuicConnection
from aioquic.quic.stream import QuicStream
from aioquic.tls import Epoch

from hosts.masque.capsules import read_varint
from hosts.priorities import Rank

_PRIORITY_UPDATE = 0xF0700  # for a request, in RFC 9218
_HELD_ACK_S = 0.005  # well within the 25 ms that aioquic announces


class MobileConnection(QuicConnection):
    path_challenges = 0  # received

    def _handle_path_challenge_frame(self, *arguments: Any, **keywords: Any) -> None:
        self.path_challenges += 1
        super()._handle_path_challenge_frame(*arguments, **keywords)

    def repeat_acknowledgement(self, now: float) -> None:
        """Puts an ACK into the next packet although nothing new has arrived."""
        space = self._spaces[Epoch.ONE_RTT]
        if len(space.ack_queue):
            space.ack_at = now


def send_priority_update(http: H3Connection, stream_id: int, priority: str) -> None:
    """Chromium sends this frame beside the header, and some servers read only one of the two."""
    frame = encode_frame(_PRIORITY_UPDATE, encode_uint_var(stream_id) + priority.encode())
    assert http._local_control_stream_id is not None
    http._quic.send_stream_data(http._local_control_stream_id, frame)


def serve_by_rank(quic: QuicConnection, ranks: dict[int, Rank]) -> None:
    """aioquic has its streams take turns, which they then do only within a rank."""
    write: Any = quic._write_stream_frame

    def write_in_order(*, stream: Any, **keywords: Any) -> Any:
        if own := ranks.get(stream.stream_id):
            ahead = (e for e in quic._streams_queue if ranks.get(e.stream_id or 0, own) < own)
            if any(_has_data_and_credit(each) for each in ahead):
                return 0
        return write(stream=stream, **keywords)

    quic._write_stream_frame = write_in_order  # type: ignore[method-assign,assignment]


def _has_data_and_credit(stream: QuicStream) -> bool:
    pending = stream.sender._pending
    return len(pending) > 0 and pending[0].start < stream.max_stream_data_remote


class StaticTableHttp(H3Connection):
    """Offers no QPACK table: curl 8.14 hangs if it learns of one before it has sent its request."""

    def _get_local_settings(self) -> dict[int, int]:
        return super()._get_local_settings() | {Setting.QPACK_MAX_TABLE_CAPACITY: 0}


class TunnelConnection(MobileConnection):
    """Tells how much waits to be sent, and can serve streams as aioquic did in 2021."""

    serves_in_fixed_order = False  # the lowest stream until it is empty, instead of each in turn
    holds_acks = False  # for a packet that goes anyway, instead of sending them alone after 1 ms

    def __init__(self, **keywords: Any) -> None:
        self._waiting_datagrams: Counter[int] = Counter()  # bytes, by stream
        super().__init__(**keywords)

    def waiting_bytes(self, stream_id: int) -> int:
        """In this stream or its datagrams, and not sent even once."""
        stream = self._streams.get(stream_id)
        unsent = stream.sender._buffer_stop - stream.sender.highest_offset if stream else 0
        return unsent + self._waiting_datagrams[stream_id]

    def receive_datagram(self, data: bytes, addr: Any, now: float) -> None:
        if not (self.holds_acks and self._handshake_confirmed):
            super().receive_datagram(data, addr, now)
            return
        space, self._ack_delay = self._spaces[Epoch.ONE_RTT], _HELD_ACK_S
        expected = space.largest_received_packet + 1
        super().receive_datagram(data, addr, now)
        if space.ack_at is not None and space.largest_received_packet != expected:
            space.ack_at = now  # the sender should hear of a gap at once

    def datagrams_to_send(self, now: float) -> list[tuple[bytes, Any]]:
        space = self._spaces.get(Epoch.ONE_RTT)
        if self._handshake_confirmed and space and (space.ack_at or 0) > now:
            if not self._pacing_at and not self._has_work():
                return []  # anything else can go with that acknowledgement, and looking is dear
            if self.holds_acks and self._can_send(now):
                space.ack_at = now
        datagrams = super().datagrams_to_send(now)
        if datagrams and self._handshake_confirmed and not self._has_work():
            self._pacing_at = None  # no need to wake for the next packet's turn
        return datagrams

    def _has_work(self) -> bool:
        return bool(
            self._has_payload()
            or self._probe_pending
            or self._ping_pending
            or self._close_pending
            or len(self._network_paths) > 1
            or self._network_paths[0].remote_challenges
        )

    def _has_payload(self) -> bool:
        return bool(self._datagrams_pending) or not all(
            each.sender.buffer_is_empty for each in self._in_turn
        )

    def _can_send(self, now: float) -> bool:
        loss = self._loss
        has_room = loss.congestion_window - loss.bytes_in_flight >= self._max_datagram_size
        return has_room and self._has_payload() and loss._pacer.next_send_time(now=now) is None

    def send_datagram_frame(self, data: bytes) -> None:
        super().send_datagram_frame(data)
        self._waiting_datagrams[_stream_of(data)] += len(data)

    def _write_datagram_frame(self, builder: Any, data: bytes, frame_type: Any) -> bool:
        is_written = super()._write_datagram_frame(builder, data, frame_type)
        self._waiting_datagrams[_stream_of(data)] -= len(data)
        return is_written

    @property
    def _streams_queue(self) -> list[QuicStream]:
        if self.serves_in_fixed_order:
            # HTTP/3's own streams are older than any request, and so came first.
            self._in_turn.sort(key=lambda each: (each.stream_id % 4 < 2, each.stream_id))
        return self._in_turn

    @_streams_queue.setter
    def _streams_queue(self, streams: list[QuicStream]) -> None:
        self._in_turn: list[Any] = streams


def _stream_of(datagram: bytes) -> int:
    quarter = read_varint(datagram, 0)
    return 4 * quarter[0] if quarter else -1


class TunnelHttp(H3Connection):
    """A malformed message ends its stream, as RFC 9114 has it, and not the whole connection."""

    def has_responded(self, stream_id: int) -> bool:
        stream = self._stream.get(stream_id)
        return stream is None or stream.headers_send_state is not HeadersState.INITIAL

    def _handle_request_frame(
        self, frame_type: int, frame_data: bytes, stream: H3Stream, stream_ended: bool
    ) -> list[H3Event]:
        try:
            return super()._handle_request_frame(frame_type, frame_data, stream, stream_ended)
        except MessageError as error:
            self._terminate_request(stream, error.error_code)
            return [ResetReceived(error_code=error.error_code, stream_id=stream.stream_id)]
