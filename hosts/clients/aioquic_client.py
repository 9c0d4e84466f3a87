"""Fetches files over one HTTP/3 connection, which follows the host to a new address."""

import argparse
import json
import os
import pickle
import select
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from aioquic.h3.connection import H3_ALPN, ErrorCode, H3Connection
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.logger import QuicLogger
from aioquic.tls import SessionTicket

from hosts.aioquic_internals import MobileConnection
from hosts.client import EARLY_DATA_ACCEPTED
from hosts.clients.addresses import AddressWatch

# nginx 1.28 drops its PATH_CHALLENGE if its congestion window is full at the move, never gets
# another one out, and gives the path up. By this many datagrams its window has opened.
UNCHALLENGED_DATAGRAMS = 4


class Downloader:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.peer = (socket.gethostbyname(arguments.host), 443)
        self.watch = AddressWatch()
        self.unchallenged: int | None = None  # datagrams on a new path, until its challenge comes
        self.socket = self.open_socket("0.0.0.0")
        self.quic = MobileConnection(
            configuration=configure(arguments), session_ticket_handler=self.save_session
        )
        self.quic.connect(self.peer, time.monotonic())
        self.http = H3Connection(self.quic)
        self.outputs: dict[int, BinaryIO] = {}
        for path, output in arguments.get:
            stream = self.quic.get_next_available_stream_id()
            target = [(b":authority", arguments.host.encode()), (b":path", path.encode())]
            self.http.send_headers(
                stream, [(b":method", b"GET"), (b":scheme", b"https"), *target], True
            )
            self.outputs[stream] = Path(output).open("wb", buffering=0)  # noqa: SIM115

    def open_socket(self, address: str) -> socket.socket:
        udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        udp.bind((address, 0))
        udp.connect(self.peer)
        return udp

    def save_session(self, ticket: SessionTicket) -> None:
        if self.arguments.session:
            self.arguments.session.write_bytes(pickle.dumps(ticket))

    def run(self) -> None:
        while self.outputs:
            self.transmit()
            timer = self.quic.get_timer()
            assert timer is not None  # an open connection has its idle time-out at least
            wait_s = max(0.0, timer - time.monotonic())
            ready = select.select([self.socket, self.watch], [], [], wait_s)[0]
            if self.socket in ready:
                self.receive()
            if self.watch in ready and (address := self.watch.gained()):
                self.migrate(address)
            elif (self.unchallenged or 0) >= UNCHALLENGED_DATAGRAMS:
                self.migrate(self.socket.getsockname()[0])  # a new port is a new path
            if time.monotonic() >= timer:
                self.quic.handle_timer(time.monotonic())
            self.handle_events()
        self.quic.close(ErrorCode.H3_NO_ERROR)
        self.transmit()

    def migrate(self, address: str) -> None:
        """aioquic has no call for this. The server moves when a PING comes from the new address."""
        if self.arguments.no_migration:
            return
        self.socket.close()
        self.socket = self.open_socket(address)
        self.quic.change_connection_id()
        self.quic.send_ping(0)
        self.quic.repeat_acknowledgement(time.monotonic())  # the last ones went with the old link
        self.unchallenged = self.quic.path_challenges = 0
        print(f"migrated to {address}", flush=True)

    def transmit(self) -> None:
        for datagram, _ in self.quic.datagrams_to_send(time.monotonic()):
            with suppress(OSError):  # without a link, it is lost
                self.socket.send(datagram)

    def receive(self) -> None:
        for _ in range(32):  # bounded, so that acknowledgements go out even under a flood
            try:
                datagram = self.socket.recv(65536)
            except OSError:
                return
            self.quic.receive_datagram(datagram, self.peer, time.monotonic())
            if self.unchallenged is not None:
                self.unchallenged = None if self.quic.path_challenges else self.unchallenged + 1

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


def configure(arguments: argparse.Namespace) -> QuicConfiguration:
    configuration = QuicConfiguration(
        alpn_protocols=H3_ALPN,
        server_name=arguments.host,
        cafile=arguments.ca,
        idle_timeout=arguments.idle_timeout_ms / 1000,
        max_data=arguments.window,
        max_stream_data=arguments.window,
        quic_logger=QuicLogger() if arguments.qlog else None,
    )
    if arguments.session and arguments.session.exists():
        configuration.session_ticket = pickle.loads(arguments.session.read_bytes())
    if key_log := os.environ.get("SSLKEYLOGFILE"):
        configuration.secrets_log_file = Path(key_log).open("a")  # noqa: SIM115
    return configuration


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", required=True)
    parser.add_argument("--ca", required=True)
    parser.add_argument("--window", type=int, required=True)
    parser.add_argument("--idle-timeout-ms", type=int, required=True)
    parser.add_argument("--no-migration", action="store_true")
    parser.add_argument("--session", type=Path)
    parser.add_argument("--qlog", type=Path)
    parser.add_argument("--get", nargs=2, action="append", required=True)
    arguments = parser.parse_args(argv)

    downloader = Downloader(arguments)
    try:
        downloader.run()
    except ConnectionError as error:
        print(error)
        return 1
    finally:
        if logger := downloader.quic.configuration.quic_logger:
            (arguments.qlog / "aioquic.qlog").write_text(json.dumps(logger.to_dict()))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
