"""Offers local UDP ports, and carries what each sender puts in through a CONNECT-UDP proxy.

It connects at the first datagram, gives each sender a tunnel, and follows the host if it moves.
"""

import argparse
import select
import socket
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aioquic.quic import events

from hosts.aioquic_logs import Logs
from hosts.clients.roaming import Roaming
from hosts.masque import program
from hosts.masque.session import Answered, ClientSession, Closed, Counters, Payload
from hosts.masque.targets import Target, Template

_EARLY_PAYLOADS = 64  # kept until a tunnel is open
_MOST_SENDERS = program.MAX_TUNNELS - 8  # a closed tunnel's stream takes a round trip to come free
# A resent packet can release hundreds of capsules, and a local program's socket holds under a
# hundred. So they leave at up to 32 in half a millisecond.
_BURST, _BURST_S = 32, 0.0005


@dataclass(eq=False)
class _Sender:
    port: socket.socket
    address: Any
    stream: int | None = None
    is_open: bool = False
    early: list[bytes] = field(default_factory=list)
    heard_at: float = 0.0


class Forwarder:
    def __init__(self, arguments: argparse.Namespace, logs: Logs) -> None:
        self.counters = Counters()
        self._arguments, self._logs = arguments, logs
        self._senders: dict[tuple[socket.socket, Any], _Sender] = {}
        self._by_stream: dict[int, _Sender] = {}
        self._outbox: deque[tuple[_Sender, bytes]] = deque()
        self._next_burst = 0.0
        self._ports: dict[socket.socket, Target] = {}
        for local, target in arguments.forward:
            port = program.udp_socket(local.host)
            port.bind(local)
            self._ports[port] = target

    def run(self) -> None:
        while True:
            path, session = self._prepare()
            select.select(list(self._ports), [], [])
            path.connect()
            path.transmit()
            try:
                while True:
                    self._step(path, session)
            except ConnectionError as error:
                print(error, flush=True)
            finally:
                session.quic.close()
                path.transmit()
                path.close()
            self._senders.clear()
            self._by_stream.clear()

    def _prepare(self) -> tuple[Roaming, ClientSession]:
        arguments, proxy = self._arguments, self._arguments.template.proxy
        datagrams = arguments.mode == "datagram"
        configuration = program.configuration(
            arguments,
            self._logs,
            server_name=proxy.host,
            cafile=arguments.ca,
            max_datagram_frame_size=65_536 if datagrams else None,
        )
        quic = program.connection(arguments, configuration=configuration)
        session = ClientSession(quic, self.counters, arguments.buffer_bytes, datagrams=datagrams)
        return Roaming(quic, proxy, migrates=not arguments.no_migration), session

    def _step(self, path: Roaming, session: ClientSession) -> None:
        for port in path.wait(list(self._ports), self._next_burst if self._outbox else None):
            for payload, address in program.waiting(port):
                self._from_sender(session, port, address, payload)
        while event := session.quic.next_event():
            if isinstance(event, events.ConnectionTerminated):
                raise ConnectionError(f"closed: {event.reason_phrase or hex(event.error_code)}")
            for news in session.handle(event):
                if sender := self._by_stream.get(news.stream):
                    self._from_proxy(session, sender, news)
        self._deliver()
        if len(self._by_stream) < len(self._senders) and session.is_ready():
            for sender in [each for each in self._senders.values() if each.stream is None]:
                sender.stream = session.open(self._arguments.template, self._ports[sender.port])
                self._by_stream[sender.stream] = sender
        path.transmit()

    def _from_sender(
        self, session: ClientSession, port: socket.socket, address: Any, payload: bytes
    ) -> None:
        if (sender := self._senders.get((port, address))) is None:
            if len(self._senders) >= _MOST_SENDERS:
                quietest = min(self._senders.values(), key=lambda each: each.heard_at)
                if quietest.stream is not None:
                    session.close(quietest.stream)
                self._forget(quietest)
            sender = self._senders[port, address] = _Sender(port, address)
        sender.heard_at = time.monotonic()
        if sender.is_open:
            assert sender.stream is not None
            session.send(sender.stream, payload)
        elif len(sender.early) < _EARLY_PAYLOADS:
            sender.early.append(payload)

    def _from_proxy(self, session: ClientSession, sender: _Sender, news: object) -> None:
        if isinstance(news, Payload):
            self._outbox.append((sender, news.data))
        elif isinstance(news, Answered):
            print(f"status {news.status}", flush=True)
            sender.is_open = True
            for payload in sender.early:
                session.send(news.stream, payload)
        elif isinstance(news, Closed):
            print(f"tunnel closed: {news.reason}", flush=True)
            self._forget(sender)

    def _deliver(self) -> None:
        if not self._outbox or time.monotonic() < self._next_burst:
            return
        count = min(len(self._outbox), _BURST)
        for _ in range(count):
            sender, payload = self._outbox.popleft()
            with suppress(OSError):  # the sender has gone
                sender.port.sendto(payload, sender.address)
        self._next_burst = time.monotonic() + _BURST_S if self._outbox else 0.0

    def _forget(self, sender: _Sender) -> None:
        del self._senders[sender.port, sender.address]
        if sender.stream is not None:
            del self._by_stream[sender.stream]


def main(argv: list[str]) -> int:
    parser = program.parser(__doc__)
    parser.add_argument("--template", type=Template.parse, required=True)
    parser.add_argument("--ca", required=True)
    parser.add_argument("--mode", choices=("datagram", "stream"), default="datagram")
    parser.add_argument("--no-migration", action="store_true")
    parser.add_argument(
        "--forward",
        type=Target.parse,
        nargs=2,
        action="append",
        required=True,
        metavar=("LOCAL:PORT", "TARGET:PORT"),
    )
    arguments = parser.parse_args(argv)
    logs = Logs(arguments)
    forwarder = Forwarder(arguments, logs)
    program.run_until_stopped(forwarder.run, forwarder.counters, logs)
    return 0
