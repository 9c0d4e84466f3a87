"""Requests and responses in a connection's bytes, and the credit that HTTP/2 has of its own."""

import bisect
import itertools
import math
from typing import NamedTuple

from hyperframe import frame as h2

from analysis.explain.reading.connection import Connection, Limit, Response
from analysis.explain.reading.hello import key_exchange
from analysis.explain.reading.streams import Carriage, Range
from analysis.explain.reading.tcp import turns
from analysis.explain.reading.tcp.tls import H2Frame, Outline, Session
from analysis.explain.spans import numbers

_FIRST_CREDIT = 65_535


class _End(NamedTuple):
    """Places are in its plain text."""

    text: Outline
    carriage: Carriage

    def sent(self, at: int) -> float:
        return self.carriage.sent(self.text.on_wire(min(at, self.text.size - 1)))

    def arrived(self, at: int) -> float:
        return self.carriage.arrived(self.text.on_wire(min(at, self.text.size - 1)))


def read_http(
    connection: Connection, session: Session, up: Carriage, down: Carriage, obstacle: str
) -> None:
    """`obstacle` says why there may be no plain text."""
    connection.key_exchange = key_exchange(session.server.hello)
    client, server = _End(session.client.outline, up), _End(session.server.outline, down)
    if (end := session.client.early_data_end) is not None:
        connection.early_data_ended = up.arrived(end)
    if client.text.size:
        connection.protocol = "h2" if client.text.is_h2 else "h1"
    if not client.text.size or not (session.client.stream and session.server.stream):
        first = _first_request(connection, session, up, down)
        guess = (
            turns.upload(up, first) if connection.client_sends else turns.downloads(up, down, first)
        )
        connection.responses = guess
        if client.text.size:
            obstacle = "only its beginning could be decrypted"
        elif session.secrets:
            obstacle = "only TLS 1.3 is decrypted"
        elif not session.client.is_tls and not connection.is_late:
            obstacle = "it has no TLS, within which alone HTTP is read"
        if connection.responses:
            connection.unread = f"its streams and any credit of HTTP/2's, as {obstacle}"
    elif client.text.is_h2:
        _read_h2(connection, client, server)
    elif connection.client_sends:
        connection.responses = _h1_request(client)
    else:
        connection.responses = _h1(client, server)


def _first_request(connection: Connection, session: Session, up: Carriage, down: Carriage) -> float:
    """Where it begins on the client's axis."""
    if connection.is_late:
        return -math.inf
    if not session.client.is_tls:
        return 0
    if session.client.outline.size:
        return session.client.outline.on_wire(0)
    if session.client.stream or session.client.encrypted_starts:
        # In TLS 1.3 the first encrypted record is the handshake's last.
        starts = session.client.encrypted_starts[connection.key_exchange is not None :]
        return starts[0] if starts else math.inf
    # No record can be read, but the client's second turn ends the handshake.
    later = up.pieces.start[up.moments > down.moments.min(initial=math.inf)]
    return int(later[0]) if len(later) else math.inf


def _h1(client: _End, server: _End) -> list[Response]:
    """A response is what the server sends between one request and the next."""
    records = [(server.sent(at), at) for at in server.text.record_starts]
    responses, starts = list[Response](), list[int]()
    for at in client.text.record_starts:
        row = bisect.bisect_left(records, (client.arrived(at), 0))
        start = records[row][1] if row < len(records) else server.text.size
        if start not in starts[-1:]:
            responses.append(Response(len(starts), client.sent(at), client.arrived(at), [], None))
            starts.append(start)
    bounds = itertools.pairwise([*starts, server.text.size])
    for response, (start, end) in zip(responses, bounds, strict=True):
        if start < end:
            response.chunks += _body(server.text, start, end)
    return responses


def _body(text: Outline, start: int, end: int) -> list[Range]:
    body = text.header_ends[bisect.bisect(text.header_ends, start) :][:1]
    return text.chunks(body[0] if body and body[0] < end else start, end)


def _h1_request(client: _End) -> list[Response]:
    return [
        Response(0, client.sent(0), client.sent(0), _body(client.text, 0, client.text.size), None)
    ]


def _read_h2(connection: Connection, client: _End, server: _End) -> None:
    sender, receiver = (client, server) if connection.client_sends else (server, client)
    responses = dict[int, Response]()
    for frame in client.text.frames:
        if frame.kind is h2.HeadersFrame and frame.stream and frame.stream not in responses:
            asked = client.sent(frame.end - 1)
            heard = asked if sender is client else client.arrived(frame.end - 1)
            responses[frame.stream] = Response(frame.stream, asked, heard)
    for frame in server.text.frames:
        most = _settings(frame).get(h2.SettingsFrame.MAX_CONCURRENT_STREAMS)
        connection.most_streams = connection.most_streams if most is None else most

    bodies, headers = list[Range](), dict[int, list[Range]]()
    for frame in sender.text.frames:
        if response := responses.get(frame.stream):
            chunks = sender.text.chunks(frame.start, frame.end)
            if frame.kind is h2.DataFrame:
                response.chunks += chunks
                bodies += chunks
            elif chunks:
                headers.setdefault(frame.stream, chunks)
            response.is_finished = response.is_finished or frame.is_last
    for frame in receiver.text.frames:
        if frame.kind is h2.RstStreamFrame and frame.stream in responses:
            responses[frame.stream].is_finished = True
    for stream, steps in _credit(receiver, list(responses)).items():
        heard, more = numbers(steps).T
        counted = list(responses[stream].chunks) if stream else bodies
        connection.limits.append(Limit(stream or None, counted, heard, more.cumsum()))
    for stream, response in responses.items():
        response.chunks = response.chunks or headers.get(stream, [])
    connection.responses += responses.values()


def _settings(frame: H2Frame) -> dict[int, int]:
    return frame.body.settings if isinstance(frame.body, h2.SettingsFrame) else {}


def _credit(receiver: _End, streams: list[int]) -> dict[int, list[tuple[float, int]]]:
    """For each stream, and under 0 for the whole: when the sender heard of how much more."""
    steps = {stream: [(-math.inf, _FIRST_CREDIT)] for stream in (0, *streams)}
    window = _FIRST_CREDIT
    for frame in receiver.text.frames:
        if isinstance(frame.body, h2.WindowUpdateFrame) and frame.stream in steps:
            steps[frame.stream].append(
                (receiver.arrived(frame.end - 1), frame.body.window_increment)
            )
        elif change := _settings(frame).get(h2.SettingsFrame.INITIAL_WINDOW_SIZE, window) - window:
            window, heard = window + change, receiver.arrived(frame.end - 1)
            for stream in streams:
                steps[stream].append((heard, change))
    return steps
