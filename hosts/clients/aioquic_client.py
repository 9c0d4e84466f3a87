"""Fetches files or sends one, over an HTTP/3 connection that follows the host to a new address."""

import argparse
import pickle
from pathlib import Path
from typing import BinaryIO

from aioquic.h3.connection import H3_ALPN, ErrorCode, H3Connection
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.tls import SessionTicket

from hosts.aioquic_internals import MobileConnection, send_priority_update
from hosts.aioquic_logs import Logs
from hosts.client import EARLY_DATA_ACCEPTED
from hosts.clients.roaming import Roaming


class Downloader:
    def __init__(self, arguments: argparse.Namespace, logs: Logs) -> None:
        self.arguments = arguments
        self.quic = MobileConnection(
            configuration=configure(arguments, logs), session_ticket_handler=self.save_session
        )
        self.path = Roaming(self.quic, (arguments.host, 443), migrates=not arguments.no_migration)
        self.path.connect()
        self.http = H3Connection(self.quic)
        self.outputs: dict[int, BinaryIO] = {}
        body = arguments.post.read_bytes() if arguments.post else None
        for path, output, priority in arguments.get:
            stream = self.quic.get_next_available_stream_id()
            target = [(b":authority", arguments.host.encode()), (b":path", path.encode())]
            method = b"GET" if body is None else b"POST"
            headers = [(b":method", method), (b":scheme", b"https"), *target]
            headers += [] if body is None else [(b"content-length", b"%d" % len(body))]
            if priority:
                headers.append((b"priority", priority.encode()))
                send_priority_update(self.http, stream, priority)
            self.http.send_headers(stream, headers, end_stream=not body)
            if body:
                self.http.send_data(stream, body, end_stream=True)
            self.outputs[stream] = Path(output).open("wb", buffering=0)  # noqa: SIM115

    def save_session(self, ticket: SessionTicket) -> None:
        if self.arguments.session:
            self.arguments.session.write_bytes(pickle.dumps(ticket))

    def run(self) -> None:
        while self.outputs:
            self.path.transmit()
            self.path.wait()
            self.handle_events()
        self.quic.close(ErrorCode.H3_NO_ERROR)
        self.path.transmit()

    def handle_events(self) -> None:
        while event := self.quic.next_event():
            if isinstance(event, events.ConnectionTerminated):
                raise ConnectionError(f"closed: {event.reason_phrase or hex(event.error_code)}")
            if isinstance(event, events.StreamReset) and event.stream_id in self.outputs:
                raise ConnectionError(f"reset ({event.error_code})")
            if isinstance(event, events.HandshakeCompleted) and event.early_data_accepted:
                print(EARLY_DATA_ACCEPTED)
            for message in self.http.handle_event(event):
                if isinstance(message, HeadersReceived):
                    print("status", dict(message.headers).get(b":status", b"").decode())
                elif isinstance(message, DataReceived):
                    self.outputs[message.stream_id].write(message.data)
                else:
                    continue
                if message.stream_ended:
                    self.outputs.pop(message.stream_id).close()


def configure(arguments: argparse.Namespace, logs: Logs) -> QuicConfiguration:
    configuration = QuicConfiguration(
        alpn_protocols=H3_ALPN,
        server_name=arguments.host,
        cafile=arguments.ca,
        idle_timeout=arguments.idle_timeout_ms / 1000,
        congestion_control_algorithm=arguments.cc,
        max_data=arguments.window,
        max_stream_data=arguments.window,
        **logs.settings(),
    )
    if arguments.session and arguments.session.exists():
        configuration.session_ticket = pickle.loads(arguments.session.read_bytes())
    return configuration


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", required=True)
    parser.add_argument("--ca", required=True)
    parser.add_argument("--window", type=int, required=True)
    parser.add_argument("--idle-timeout-ms", type=int, required=True)
    parser.add_argument("--no-migration", action="store_true")
    parser.add_argument("--session", type=Path)
    parser.add_argument("--post", type=Path)
    parser.add_argument("--cc", default="reno")
    Logs.add_flags(parser)
    parser.add_argument("--get", nargs=3, action="append", required=True)
    arguments = parser.parse_args(argv)

    logs = Logs(arguments)
    downloader = Downloader(arguments, logs)
    try:
        downloader.run()
    except ConnectionError as error:
        print(error)
        return 1
    finally:
        logs.write()
    return 0
