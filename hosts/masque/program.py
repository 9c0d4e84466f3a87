"""What the proxy's and the client's programs share: flags, configuration and the closing report."""

import argparse
import json
import signal
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aioquic.h3.connection import H3_ALPN
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.congestion.base import QuicCongestionControl, register_congestion_control
from aioquic.quic.packet_builder import QuicSentPacket

from hosts.aioquic_internals import TunnelConnection
from hosts.aioquic_logs import Logs
from hosts.masque.session import Counters

REPORT = "tunnel.json"
UNBOUNDED_BYTES = 1 << 28  # even that has an end, so that a proxy can't take the machine's memory
MAX_TUNNELS = 128  # as many streams as aioquic lets a peer open

_WINDOW_BYTES = 32 << 20
_IP_MTU_DISCOVER, _IPV6_MTU_DISCOVER, _NEVER_FRAGMENT = 10, 23, 2
_BATCH = 32  # datagrams read at a time, so that acknowledgements go out even under a flood


class NoCongestionControl(QuicCongestionControl):
    """Only for tunnels whose inner traffic is known to have its own."""

    def __init__(self, *, max_datagram_size: int) -> None:
        self.congestion_window = 1 << 40

    def on_packet_sent(self, *, packet: QuicSentPacket) -> None:
        self.bytes_in_flight += packet.sent_bytes

    def on_packet_acked(self, *, now: float, packet: QuicSentPacket) -> None:
        self.bytes_in_flight -= packet.sent_bytes

    def on_packets_expired(self, *, packets: Iterable[QuicSentPacket]) -> None:
        self.bytes_in_flight -= sum(packet.sent_bytes for packet in packets)

    def on_packets_lost(self, *, now: float, packets: Iterable[QuicSentPacket]) -> None:
        self.on_packets_expired(packets=packets)

    def on_persistent_congestion(self) -> None: ...

    def on_rtt_measurement(self, *, now: float, rtt: float) -> None: ...


register_congestion_control("none", NoCongestionControl)


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--cc", choices=("reno", "cubic", "none"), default="cubic")
    flags.add_argument("--packet-bytes", type=int, default=1380)
    flags.add_argument("--buffer-bytes", type=int, default=1 << 17, help="for each tunnel")
    flags.add_argument("--fixed-order", action="store_true", help="serve the lowest stream first")
    flags.add_argument("--hold-acks", action="store_true", help="for packets that go anyway")
    Logs.add_flags(flags)
    return flags


def configuration(arguments: argparse.Namespace, logs: Logs, **more: Any) -> QuicConfiguration:
    return QuicConfiguration(
        alpn_protocols=H3_ALPN,
        congestion_control_algorithm=arguments.cc,
        idle_timeout=600,
        max_data=_WINDOW_BYTES,
        max_stream_data=_WINDOW_BYTES,
        max_datagram_size=arguments.packet_bytes,
        **logs.settings(),
        **more,
    )


def connection(arguments: argparse.Namespace, **keywords: Any) -> TunnelConnection:
    quic = TunnelConnection(**keywords)
    quic.serves_in_fixed_order, quic.holds_acks = arguments.fixed_order, arguments.hold_acks
    return quic


def udp_socket(host: str) -> socket.socket:
    """For this address's family. It never fragments, and leaves the ECN bits at Not-ECT."""
    is_ipv6 = ":" in host
    udp = socket.socket(socket.AF_INET6 if is_ipv6 else socket.AF_INET, socket.SOCK_DGRAM)
    udp.setblocking(False)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    udp.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _NEVER_FRAGMENT)
    if is_ipv6:
        udp.setsockopt(socket.IPPROTO_IPV6, _IPV6_MTU_DISCOVER, _NEVER_FRAGMENT)
    return udp


def waiting(udp: socket.socket, most: int = _BATCH) -> Iterator[tuple[bytes, Any]]:
    with suppress(BlockingIOError):
        for _ in range(most):
            yield udp.recvfrom(65_536)


def run_until_stopped(work: Callable[[], None], counters: Counters, logs: Logs) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            work()
    finally:
        Path(REPORT).write_text(json.dumps(asdict(counters)))
        logs.write()
