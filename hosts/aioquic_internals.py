"""The only place that reaches into aioquic's private parts. A test notices when they change."""

from collections import Counter
from contextlib import suppress
from typing import Any

from aioquic.buffer import Buffer, BufferReadError  # type: ignore[attr-defined]
from aioquic.h3.connection import H3Connection, H3Stream, HeadersState, MessageError, Setting
from aioquic.h3.events import H3Event, ResetReceived
from aioquic.quic.connection import QuicConnection
from aioquic.quic.stream import QuicStream
from aioquic.tls import Epoch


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


class StaticTableHttp(H3Connection):
    """Offers no QPACK table: curl 8.14 hangs if it learns of one before it has sent its request."""

    def _get_local_settings(self) -> dict[int, int]:
        return super()._get_local_settings() | {Setting.QPACK_MAX_TABLE_CAPACITY: 0}


class TunnelConnection(MobileConnection):
    """Tells how much waits to be sent, and can serve streams as aioquic did in 2021."""

    serves_in_fixed_order = False  # the lowest stream until it is empty, instead of each in turn

    def __init__(self, **keywords: Any) -> None:
        self._waiting_datagrams: Counter[int] = Counter()  # bytes, by stream
        super().__init__(**keywords)

    def waiting_bytes(self, stream_id: int) -> int:
        """In this stream or its datagrams, and not sent even once."""
        stream = self._streams.get(stream_id)
        unsent = stream.sender._buffer_stop - stream.sender.highest_offset if stream else 0
        return unsent + self._waiting_datagrams[stream_id]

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
    with suppress(BufferReadError):
        return 4 * Buffer(data=datagram[:8]).pull_uint_var()
    return -1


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
