"""A CONNECT-UDP proxy (RFC 9298) over HTTP/3. It runs until SIGTERM, with a JSON access log."""

import argparse
import errno
import select
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.h3.connection import ErrorCode
from aioquic.quic import events
from aioquic.quic.configuration import SMALLEST_MAX_DATAGRAM_SIZE
from aioquic.quic.packet import QuicPacketType, encode_quic_version_negotiation, pull_quic_header

from hosts.aioquic_internals import TunnelConnection
from hosts.aioquic_logs import Logs, log_request
from hosts.masque import program
from hosts.masque.session import Closed, Counters, Payload, ProxySession, Requested
from hosts.masque.targets import Target

MAX_CONNECTIONS = 64


class _Client:
    def __init__(self, quic: TunnelConnection) -> None:
        self.quic = quic
        self.session: ProxySession | None = None
        self.sockets: dict[int, socket.socket] = {}  # by stream
        self.timer = 0.0
        self.has_news = True


class Proxy:
    def __init__(self, arguments: argparse.Namespace, logs: Logs) -> None:
        self.counters = Counters()
        self._arguments = arguments
        self._configuration = program.configuration(
            arguments, logs, is_client=False, max_datagram_frame_size=65_536
        )
        self._configuration.load_cert_chain(arguments.certificate, arguments.key)
        self._clients: list[_Client] = []
        self._by_id: dict[bytes, _Client] = {}
        self._tunnels: dict[socket.socket, tuple[_Client, int]] = {}
        self._listener = program.udp_socket(arguments.listen.host)
        self._listener.bind(arguments.listen)

    def run(self) -> None:
        while True:
            timer = min((client.timer for client in self._clients), default=None)
            wait_s = None if timer is None else max(0.0, timer - time.monotonic())
            for udp in select.select([self._listener, *self._tunnels], [], [], wait_s)[0]:
                if udp is self._listener:
                    for datagram, address in program.waiting(udp):
                        self._from_client(datagram, address)
                elif udp in self._tunnels:
                    self._contain(self._tunnels[udp][0], self._from_target, udp)
            for client in list(self._clients):
                if client.has_news or time.monotonic() >= client.timer:
                    self._contain(client, self._advance, client)

    def _contain(self, client: _Client, work: Callable[..., None], *arguments: Any) -> None:
        """Whatever one client provokes ends only its own connection."""
        try:
            work(*arguments)
        except Exception:
            traceback.print_exc()
            self._forget(client)

    def _from_client(self, datagram: bytes, address: Any) -> None:
        id_bytes = self._configuration.connection_id_length
        client = self._by_id.get(datagram[1 : 1 + id_bytes]) or self._client_of(datagram, address)
        if client:
            client.has_news = True
            self._contain(client, client.quic.receive_datagram, datagram, address, time.monotonic())

    def _client_of(self, datagram: bytes, address: Any) -> _Client | None:
        configuration = self._configuration
        is_long, version = datagram[:1] >= b"\x80", int.from_bytes(datagram[1:5])
        if not is_long or not version or len(datagram) < SMALLEST_MAX_DATAGRAM_SIZE:
            return self._by_id.get(datagram[6 : 6 + configuration.connection_id_length])
        if version not in configuration.supported_versions:
            self._offer_versions(datagram, address)
            return None
        try:
            header = pull_quic_header(Buffer(data=datagram), configuration.connection_id_length)
        except ValueError:
            return None
        if header.destination_cid in self._by_id:
            return self._by_id[header.destination_cid]
        if (
            header.packet_type is not QuicPacketType.INITIAL
            or len(self._clients) >= MAX_CONNECTIONS
        ):
            return None
        quic = program.connection(
            self._arguments,
            configuration=configuration,
            original_destination_connection_id=header.destination_cid,
        )
        client = self._by_id[header.destination_cid] = self._by_id[quic.host_cid] = _Client(quic)
        self._clients.append(client)
        return client

    def _offer_versions(self, datagram: bytes, address: Any) -> None:
        """Of another version's packet, only the connection IDs can be read (RFC 8999)."""
        buffer = Buffer(data=datagram[5:])
        ours, theirs = (buffer.pull_bytes(buffer.pull_uint8()) for _ in range(2))
        versions = self._configuration.supported_versions
        with suppress(OSError):
            self._listener.sendto(encode_quic_version_negotiation(ours, theirs, versions), address)

    def _from_target(self, udp: socket.socket) -> None:
        client, stream = self._tunnels[udp]
        assert client.session
        client.has_news = True
        try:
            for payload, _ in program.waiting(udp, most=256):
                client.session.send(stream, payload)
        except OSError as error:
            self._socket_failed(client, stream, error)

    def _advance(self, client: _Client) -> None:
        quic, client.has_news = client.quic, False
        if time.monotonic() >= client.timer > 0:
            quic.handle_timer(time.monotonic())
        self._handle_events(client)
        for datagram, address in quic.datagrams_to_send(time.monotonic()):
            with suppress(OSError):  # a client that has moved away loses it
                self._listener.sendto(datagram, address)
        self._handle_events(client)  # sending issues connection IDs
        if client.session:
            client.session.note_buffer()
        if (timer := quic.get_timer()) is None:
            self._forget(client)
        else:
            client.timer = timer

    def _handle_events(self, client: _Client) -> None:
        while event := client.quic.next_event():
            if isinstance(event, events.ProtocolNegotiated):
                client.session = ProxySession(
                    client.quic, self.counters, self._arguments.buffer_bytes, datagrams=True
                )
            elif isinstance(event, events.ConnectionIdIssued):
                self._by_id[event.connection_id] = client
            elif isinstance(event, events.ConnectionIdRetired):
                self._by_id.pop(event.connection_id, None)
            for news in client.session.handle(event) if client.session else ():
                if isinstance(news, Payload):
                    self._to_target(client, news)
                elif isinstance(news, Requested):
                    log_request(news.path, self._open(client, news))
                elif isinstance(news, Closed):
                    self._close_socket(client, news.stream)
                else:
                    log_request("", news.status)

    def _open(self, client: _Client, request: Requested) -> int:
        session = client.session
        assert session

        def refuse(status: int, error_type: str) -> int:
            session.refuse(request.stream, status, error_type)
            return status

        # Before resolving, so that a client can't have us look up names of its choice.
        if request.target not in self._arguments.allow:
            return refuse(403, "destination_ip_prohibited")
        if len(self._tunnels) >= self._arguments.max_tunnels:
            return refuse(503, "connection_limit_reached")
        try:
            address = socket.getaddrinfo(*request.target, type=socket.SOCK_DGRAM)[0][4]
        except (socket.gaierror, UnicodeError):
            return refuse(502, "dns_error")
        udp = None
        try:
            udp = program.udp_socket(str(address[0]))
            udp.connect(address)  # the kernel then passes only the target's packets
        except OSError:
            if udp:
                udp.close()
            return refuse(502, "destination_ip_unroutable")
        client.sockets[request.stream], self._tunnels[udp] = udp, (client, request.stream)
        if not session.accept(request.stream):
            self._close_socket(client, request.stream)
        return 200

    def _to_target(self, client: _Client, payload: Payload) -> None:
        if udp := client.sockets.get(payload.stream):
            try:
                udp.send(payload.data)
            except BlockingIOError:
                self.counters.overflowed += 1
            except OSError as error:
                self._socket_failed(client, payload.stream, error)

    def _socket_failed(self, client: _Client, stream: int, error: OSError) -> None:
        assert client.session
        if error.errno == errno.EMSGSIZE:
            self.counters.oversized += 1
        else:
            client.session.close(stream, ErrorCode.H3_CONNECT_ERROR)
            self._close_socket(client, stream)

    def _close_socket(self, client: _Client, stream: int) -> None:
        if udp := client.sockets.pop(stream, None):
            del self._tunnels[udp]
            udp.close()

    def _forget(self, client: _Client) -> None:
        for stream in list(client.sockets):
            self._close_socket(client, stream)
        self._clients = [each for each in self._clients if each is not client]
        self._by_id = {key: each for key, each in self._by_id.items() if each is not client}


def main(argv: list[str]) -> int:
    parser = program.parser(__doc__)
    parser.add_argument("--listen", type=Target.parse, default="0.0.0.0:443")
    parser.add_argument("--certificate", type=Path, required=True)
    parser.add_argument("--key", type=Path, required=True)
    parser.add_argument(
        "--allow", type=Target.parse, action="append", required=True, metavar="HOST:PORT"
    )
    parser.add_argument("--max-tunnels", type=int, default=program.MAX_TUNNELS)
    arguments = parser.parse_args(argv)
    logs = Logs(arguments)
    proxy = Proxy(arguments, logs)
    program.run_until_stopped(proxy.run, proxy.counters, logs)
    return 0
