"""What a QUIC connection's frames say of one end's sending, be they decrypted or from a log."""

import math
from collections import defaultdict

import numpy
from aioquic.quic.packet import QuicTransportParameters

from analysis.explain.reading.connection import Connection, Limit, Response
from analysis.explain.reading.conversation import CHANNEL_SPAN, Conversation, Said
from analysis.explain.reading.hello import key_exchange, offers_h3, quic_parameters
from analysis.explain.reading.quic import frames
from analysis.explain.reading.quic.frames import Part, h3_data
from analysis.explain.reading.segments import Endpoint
from analysis.explain.reading.streams import Ranges, Reassembly
from analysis.explain.spans import Indexes, Numbers, numbers
from quiclab.units import counted

STREAM_SPAN = 1 << 40  # of the axis, for each stream
FIRST_DATA_KEY = 4 * CHANNEL_SPAN
_CHANNELS = {
    "initial": 0,
    "handshake": 2 * CHANNEL_SPAN,
    "0RTT": FIRST_DATA_KEY,
    "1RTT": FIRST_DATA_KEY,
}
_MOST_STREAMS = 1 << 22
_MOST_HEADER_BYTES = 1 << 16
_MOST_OWN_STREAM_BYTES = 20_000  # of HTTP/3's own streams; more is a transfer that nobody asked for
_RARE = (
    frames.ResetStream,
    frames.StopSending,
    frames.MaxStreams,
    frames.PathChallenge,
    frames.PathResponse,
)


class QuicConversation(Conversation):
    transport = "quic"

    def __init__(
        self,
        client: Endpoint,
        server: Endpoint,
        *,
        is_late: bool = False,
        keeps_frames: bool = False,
    ) -> None:
        """It keeps the handshake's frames and the rare ones in any case."""
        super().__init__(client, server, is_late=is_late)
        self.hello = Reassembly()
        self.has_keys = False
        self.parts: dict[int, list[Part]] = {}
        # A log tells these, by whether they are the server's. It lacks the streams' bytes.
        self.logged_parameters: dict[bool, QuicTransportParameters | None] | None = None
        self._keeps_frames = keeps_frames
        self._heads: dict[tuple[bool, int], Reassembly] = defaultdict(Reassembly)
        self._bodies: dict[tuple[bool, int], int] = {}  # where they begin
        self._finished: set[tuple[bool, int]] = set()
        self._strange = [0, 0]  # packets with an unknown frame, up and down

    def note(self, row: int, client: Endpoint, is_down: bool, size: int, parts: list[Part]) -> None:
        number, key, counted_bytes, delay_us, is_kept = -1, -1, 0, -1, self._keeps_frames
        for part in parts:
            is_kept |= part.kind != "1RTT"
            if part.kind not in _CHANNELS or not 0 <= part.number < CHANNEL_SPAN:
                continue
            channel = _CHANNELS[part.kind] + is_down * CHANNEL_SPAN
            number, key, counted_bytes = part.number, channel + part.number, 0
            for frame in part.frames:
                if isinstance(frame, frames.Ack):
                    self._note_ack(channel ^ CHANNEL_SPAN, frame)
                    delay_us = frame.delay_us
                    continue
                counted_bytes = part.size
                if isinstance(frame, frames.Stream):
                    self._note_stream(is_down, frame)
                elif isinstance(frame, frames.MaxData):
                    self._grants.extend((self.count, -1, frame.maximum))
                elif isinstance(frame, frames.MaxStreamData):
                    self._grants.extend((self.count, frame.stream_id, frame.maximum))
                else:
                    self._strange[is_down] += frame is frames.UNKNOWN
                    is_kept |= isinstance(frame, _RARE)
        if is_kept and parts:
            self.parts[self.count] = parts
        path = self._path(client)
        self._headers.extend((row, is_down, path, size, counted_bytes, number, key, delay_us, -1))
        self.count += 1

    def _note_ack(self, channel: int, frame: frames.Ack) -> None:
        for start, end in frame.ranges:
            if end <= CHANNEL_SPAN:
                self._acks.extend((self.count, channel + start, channel + end))

    def _note_stream(self, is_down: bool, frame: frames.Stream) -> None:
        stream, offset, data, is_last = frame
        if is_last:
            self._finished.add((is_down, stream))
        if data and stream < _MOST_STREAMS and offset + len(data) < STREAM_SPAN:
            start = stream * STREAM_SPAN + offset
            self._pieces.extend((self.count, start, start + len(data)))
            if offset < _MOST_HEADER_BYTES and self.logged_parameters is None:
                self._find_body((is_down, stream), frame)

    def _find_body(self, name: tuple[bool, int], frame: frames.Stream) -> None:
        if name not in self._bodies and not frame.stream_id % 4:
            (head := self._heads[name]).add(frame.offset, frame.data)
            body = next(h3_data(head.data), None)
            if body or (frame.is_last and not head.ahead):
                self._bodies[name] = body[0] if body else 0
                del self._heads[name]

    def _complete(self, connection: Connection, said: Said) -> None:
        headers = said.headers
        connection.protocol = "h3" if offers_h3(self.hello.data) else None
        connection.parts = self.parts
        connection.counted_bytes = headers.counted_bytes * (headers.key >= FIRST_DATA_KEY)
        # What follows a connection's end, such as a stateless reset, can't be decrypted.
        is_closed = (headers.key < 0) & (headers.payload_bytes > 100) & (headers.row >= 0)
        closed = sum(row not in self.parts for row in numpy.flatnonzero(is_closed).tolist())
        if closed and (not self.has_keys or self.is_cut):
            connection.unread = f"its streams, acknowledgements and credit, as {self.obstacle}"
        elif closed > 3 + self.count // 100:
            connection.unread = f"{closed:,} of its packets, which its keys don't decrypt"
        else:
            responses = self._responses(connection, said.pieces)
            connection.responses = list(responses.values())
            _read_rare_frames(connection, responses)
            self._read_handshake(connection)
            self._note_unknown_frames(connection)

    def _responses(self, connection: Connection, pieces: Ranges) -> dict[int, Response]:
        packets, is_down = connection.packets, not connection.client_sends
        ends = _by_stream(connection.pieces, -numbers(connection.pieces.end % STREAM_SPAN))
        asking = pieces.at(~packets.is_down[pieces.packet] & (pieces.start // STREAM_SPAN % 4 == 0))
        asked = _by_stream(asking, packets.sent[asking.packet])
        heard = _by_stream(asking, packets.arrived[asking.packet]) if is_down else dict(asked)
        begun = _by_stream(
            connection.pieces, packets.sent[connection.data[connection.pieces.packet]]
        )
        for stream in ends.keys() - asked.keys():
            if -ends[stream] > _MOST_OWN_STREAM_BYTES:
                asked[stream] = heard[stream] = begun[stream]
        responses = {}
        for stream in sorted(asked, key=asked.__getitem__):
            response = responses[stream] = Response(stream, asked[stream], heard[stream])
            response.is_finished = (is_down, stream) in self._finished
            if end := int(-ends.get(stream, 0)):
                start, body = stream * STREAM_SPAN, self._bodies.get((is_down, stream), 0)
                body *= connection.protocol == "h3"
                response.chunks = [(start + min(body, end - 1), start + end)]
        return responses

    def _read_handshake(self, connection: Connection) -> None:
        messages: dict[str, Reassembly] = defaultdict(Reassembly)
        ends: dict[str, int] = defaultdict(int)
        for row, parts in connection.handshake():
            for part in parts if connection.packets.is_down[row] else ():
                own = (
                    e for e in part.frames if isinstance(e, frames.Crypto) and part.kind != "1RTT"
                )
                for offset, data in own:
                    if offset < ends[part.kind] and not connection.client_sends:
                        connection.handshake_resends.append(connection.packets.sent[row])
                    messages[part.kind].add(offset, data)
                    ends[part.kind] = max(ends[part.kind], offset + len(data))
        connection.key_exchange = key_exchange(messages["initial"].data)
        parameters = self.logged_parameters or {
            False: quic_parameters(self.hello.data),
            True: quic_parameters(messages["handshake"].data),
        }
        if offered := parameters.get(True):
            credits = offered.initial_max_stream_data_bidi_remote, offered.initial_max_data
            connection.offered_credit = min(each or 0 for each in credits)
            connection.stream_limits.append((-math.inf, offered.initial_max_streams_bidi or 0))
        if granted := parameters.get(connection.client_sends):
            self._add_limits(connection, granted)

    def _add_limits(self, connection: Connection, granted: QuicTransportParameters) -> None:
        grants = Ranges.of(self._grants)  # with a stream for a start
        grants = grants.at(~connection.is_forward(connection.packets)[grants.packet])
        grants = grants.at(grants.start.argsort(kind="stable"))
        heard = connection.packets.arrived[grants.packet]

        def steps(stream: int, first_bytes: int | None) -> tuple[Numbers, Numbers]:
            own = slice(*grants.start.searchsorted([stream, stream + 1]))
            return numpy.append(-math.inf, heard[own]), numpy.append(
                float(first_bytes or 0), grants.end[own]
            )

        for_stream = granted.initial_max_stream_data_bidi_local
        if connection.client_sends:  # to a server, a request's stream is a remote one
            for_stream = granted.initial_max_stream_data_bidi_remote
        for each in (e for e in connection.responses if not e.stream % 4):
            start = each.stream * STREAM_SPAN
            chunk = start, each.chunks[0][1] if each.chunks else start
            connection.limits.append(Limit(each.stream, [chunk], *steps(each.stream, for_stream)))
        connection.limits.append(Limit(None, None, *steps(-1, granted.initial_max_data)))

    def _note_unknown_frames(self, connection: Connection) -> None:
        """What follows one in its packet is lost too. It may be a new kind of acknowledgement."""
        if strange := sum(self._strange):
            what = f"what {counted(strange, 'packet')} with an unknown kind of frame said"
            answers = (~connection.is_forward(connection.packets)).sum()
            if self._strange[connection.client_sends] > answers / 4:
                connection.unread = what
            connection.caveat = what


def _by_stream(pieces: Ranges, values: Numbers) -> dict[int, float]:
    """The least of each stream's."""
    streams: Indexes
    streams, places = numpy.unique(pieces.start // STREAM_SPAN, return_inverse=True)
    least = numpy.full(len(streams), numpy.inf)
    numpy.minimum.at(least, places, values)
    return dict(zip(streams.tolist(), least.tolist(), strict=True))


def _read_rare_frames(connection: Connection, responses: dict[int, Response]) -> None:
    packets, challenges = connection.packets, dict[bytes, float]()
    arrivals, is_forward = packets.arrived, connection.is_forward(packets)
    for row, parts in connection.parts.items():
        for frame in (e for part in parts for e in part.frames if isinstance(e, _RARE)):
            sent, arrived = float(packets.sent[row]), float(arrivals[row])
            if isinstance(frame, frames.MaxStreams):
                if packets.is_down[row] and frame.stream_type == "bidirectional":
                    connection.stream_limits.append((arrived, frame.maximum))
            elif isinstance(frame, frames.ResetStream | frames.StopSending):
                ends_it = is_forward[row] == isinstance(frame, frames.ResetStream)
                if ends_it and (response := responses.get(frame.stream_id)):
                    response.cancelled = min(response.cancelled, sent)
            elif isinstance(frame, frames.PathChallenge):
                if is_forward[row]:
                    challenges.setdefault(frame.data, sent)
            elif not is_forward[row] and arrived < math.inf and frame.data in challenges:
                connection.validations.append((challenges.pop(frame.data), arrived))
