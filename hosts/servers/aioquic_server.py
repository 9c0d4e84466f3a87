"""Serves a folder over HTTP/3 on port 443 until SIGTERM, with a JSON access log."""

import argparse
import asyncio
import signal
from pathlib import Path
from typing import Any

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.asyncio.server import serve
from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.h3.events import DataReceived, HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.events import ProtocolNegotiated, QuicEvent
from aioquic.tls import SessionTicket

from hosts.aioquic_internals import StaticTableHttp, serve_by_rank
from hosts.aioquic_logs import Logs, log_request
from hosts.bodies import Incoming
from hosts.priorities import Rank, rank


class FileProtocol(QuicConnectionProtocol):
    def __init__(self, quic: Any, arguments: argparse.Namespace, **kwargs: Any) -> None:
        super().__init__(quic, **kwargs)
        self.root, self.bodies = arguments.root, arguments.bodies
        self.kind = H3Connection if arguments.qpack_table else StaticTableHttp
        self.quic = quic
        self.http: H3Connection | None = None
        self.requests: dict[int, Incoming] = {}
        self.ranks: dict[int, Rank] = {}

    def quic_event_received(self, event: QuicEvent) -> None:
        if isinstance(event, ProtocolNegotiated):
            self.http = self.kind(self.quic)
        if self.http is None:
            return
        for message in self.http.handle_event(event):
            if isinstance(message, HeadersReceived) and b":path" in dict(message.headers):
                target = dict(message.headers)[b":path"].decode(errors="replace")
                self.requests[message.stream_id] = Incoming(target, self.root, self.bodies)
                if priority := dict(message.headers).get(b"priority"):
                    self.prioritise(message.stream_id, priority.decode(errors="replace"))
            elif isinstance(message, DataReceived) and message.stream_id in self.requests:
                self.requests[message.stream_id].add(message.data)
            else:
                continue
            if message.stream_ended:
                self.respond(self.http, message.stream_id, self.requests.pop(message.stream_id))

    def prioritise(self, stream: int, priority: str) -> None:
        if not self.ranks:
            serve_by_rank(self.quic, self.ranks)
        self.ranks[stream] = rank(priority, stream)

    def respond(self, http: H3Connection, stream: int, incoming: Incoming) -> None:
        status, headers, body = incoming.answer()
        fields = {":status": status, **headers}.items()
        http.send_headers(stream, [(name.encode(), b"%d" % value) for name, value in fields])
        http.send_data(stream, body, end_stream=True)
        log_request(incoming.target, status)


async def run(arguments: argparse.Namespace) -> None:
    logs = Logs(arguments)
    configuration = QuicConfiguration(
        is_client=False,
        alpn_protocols=H3_ALPN,
        congestion_control_algorithm=arguments.cc,
        idle_timeout=86_400,
        max_datagram_size=arguments.packet_bytes,
        **logs.settings(),
    )
    configuration.load_cert_chain(arguments.certificate, arguments.key)
    tickets: dict[bytes, SessionTicket] = {}
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    def create_protocol(quic: Any, **keywords: Any) -> FileProtocol:
        return FileProtocol(quic, arguments, **keywords)

    server = await serve(
        "::" if arguments.ipv6 else "0.0.0.0",
        443,
        configuration=configuration,
        create_protocol=create_protocol,
        session_ticket_fetcher=lambda label: tickets.pop(label, None),
        session_ticket_handler=lambda ticket: tickets.update({ticket.ticket: ticket}),
        retry=arguments.retry,
    )
    await stop.wait()
    logs.write()
    server.close()


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--root", "--certificate", "--key"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--cc", default="reno")
    parser.add_argument("--qpack-table", action="store_true")
    parser.add_argument("--retry", action="store_true")
    parser.add_argument("--packet-bytes", type=int, default=1200)
    parser.add_argument("--ipv6", action="store_true")
    parser.add_argument("--bodies", type=Path)
    Logs.add_flags(parser)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    asyncio.run(run(parser.parse_args(argv)))
    return 0
