"""One end of a tunnel that does as a test tells it, and speaks to a real program on loopback."""

import json
import select
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from aioquic.buffer import Buffer
from aioquic.h3.events import HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.events import StopSendingReceived, StreamReset
from aioquic.quic.packet import pull_quic_header

from hosts.aioquic_internals import TunnelConnection
from hosts.clients.tunnels import TUNNEL_CLIENTS
from hosts.masque.program import REPORT
from hosts.masque.session import ClientSession, Counters, Payload, ProxySession
from hosts.tunnel import QUICHE_TUNNEL
from quiclab import components

HERE = "127.0.0.1"
# quiche checks a certificate only against a name.
LOCALHOST = socket.getaddrinfo("localhost", 0, type=socket.SOCK_DGRAM)[0][4][0]
_SHARED = {"alpn_protocols": ["h3"], "max_datagram_frame_size": 65_536, "max_datagram_size": 1380}


def udp(host=HERE):
    opened = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    opened.bind((host, 0))
    opened.settimeout(10)
    return opened


def place(opened):
    return "{}:{}".format(*opened.getsockname())


def free_port():
    with udp() as opened:
        return opened.getsockname()[1]


def _python(module):
    start = f"import sys, {module} as program; program.main(sys.argv[1:])"
    return [
        sys.executable,
        "-c",
        f"import sys; sys.path.insert(0, {str(components.ROOT)!r}); {start}",
    ]


@contextmanager
def running(argv, folder, port):
    """Yields a function that stops it, and gives its report."""

    def report():
        process.terminate()
        assert process.wait(10) == 0
        return json.loads((folder / REPORT).read_text())

    with (
        (folder / "output.log").open("w") as log,
        subprocess.Popen(argv, cwd=folder, stdout=log) as process,
    ):
        try:
            with open("/proc/net/udp") as table:  # noqa: PTH123
                while f"0100007F:{port:04X}" not in table.read():
                    assert process.poll() is None
                    time.sleep(0.02)
                    table.seek(0)
            yield report
        finally:
            process.kill()


def proxy_argv(name, issued, port, target, *flags):
    start = [QUICHE_TUNNEL.path(), "proxy"] if name == "quiche" else _python("hosts.masque.proxy")
    keys = f"--certificate={issued.certificate}", f"--key={issued.key}"
    return [*start, *keys, f"--listen={HERE}:{port}", f"--allow={target}", *flags]


def client_argv(name, issued, port, proxy, *flags):
    flags = ["--ca", issued.authority, "--forward", f"{HERE}:{port}", "origin:443", *flags]
    own = TUNNEL_CLIENTS[name]
    command = own.command(own.program.path(), proxy, flags)
    return [*_python(command.argv[0]), *command.argv[1:]] if command.entry else command.argv


class End:
    def __init__(self, opened, session):
        self.socket, self.session, self.quic, self.http = (
            opened,
            session,
            session.quic,
            session.http,
        )
        self.heard = []  # QUIC's events, HTTP's and the session's
        handle = self.http.handle_event

        def noting(event):
            self.heard += (messages := handle(event))
            return messages

        self.http.handle_event = noting

    @classmethod
    def client(cls, issued, port, *, datagrams=True):
        asking = QuicConfiguration(server_name=HERE, cafile=str(issued.authority), **_SHARED)
        (quic := TunnelConnection(configuration=asking)).connect((HERE, port), time.monotonic())
        return cls(udp(), ClientSession(quic, Counters(), 1 << 20, datagrams=datagrams))

    @classmethod
    def proxy(cls, issued, listener):
        """Once a client has sent its first packet."""
        serving = QuicConfiguration(is_client=False, **_SHARED)
        serving.load_cert_chain(issued.certificate, issued.key)
        first, address = listener.recvfrom(2000)
        first_id = pull_quic_header(Buffer(data=first), 8).destination_cid
        quic = TunnelConnection(configuration=serving, original_destination_connection_id=first_id)
        quic.receive_datagram(first, address, time.monotonic())
        return cls(listener, ProxySession(quic, Counters(), 1 << 20, datagrams=True))

    def step(self):
        if (self.quic.get_timer() or 1e18) <= time.monotonic():
            self.quic.handle_timer(time.monotonic())
        for datagram, address in self.quic.datagrams_to_send(time.monotonic()):
            self.socket.sendto(datagram, address)
        if select.select([self.socket], [], [], 0.002)[0]:
            self.quic.receive_datagram(*self.socket.recvfrom(2000), time.monotonic())
        while event := self.quic.next_event():
            self.heard += [event, *self.session.handle(event)]

    def until(self, find):
        deadline = time.monotonic() + 10
        while not (found := find()):
            assert time.monotonic() < deadline, self.heard[-5:]
            self.step()
        return found

    def seen(self, kind, stream=None):
        own = (each for each in self.heard if isinstance(each, kind))
        return [
            e for e in own if stream in (None, getattr(e, "stream_id", getattr(e, "stream", None)))
        ]

    def next(self, kind, stream=None):
        return self.until(lambda: self.seen(kind, stream))[0]

    def headers(self, stream):
        return {k.decode(): v.decode() for k, v in self.next(HeadersReceived, stream).headers}

    def error(self, stream):
        return self.next(StreamReset | StopSendingReceived, stream).error_code

    def receive(self, opened):
        self.until(lambda: select.select([opened], [], [], 0)[0])
        return opened.recvfrom(65_536)

    def payloads(self, count):
        self.until(lambda: len(self.seen(Payload)) >= count)
        found, self.heard = (
            self.seen(Payload),
            [e for e in self.heard if not isinstance(e, Payload)],
        )
        return found
