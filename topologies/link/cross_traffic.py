"""Other people's packets: full frames at random moments, which no host takes for its own."""

import random
import socket
import struct
import time
from contextlib import suppress

from quiclab.engine import linux
from quiclab.process import Command, Process
from topologies.link.shape import End

_EXPERIMENTAL_PROTOCOL = 253
_LEAST_SLEEP_S = 0.001


def start(end: End, rate_mbit: float, mtu: int, seed: str) -> Process:
    """It goes into the link at this end, and never slows down."""
    with linux.inside(end.network), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.bind((end.interface, 0))
        argv = [__name__, str(rate_mbit), str(mtu), seed]
        return Process("cross-traffic", Command(argv, entry=_send), None, {3: sender.fileno()})


def _send(argv: list[str]) -> int:
    rate_mbit, mtu, generator = float(argv[0]), int(argv[1]), random.Random(argv[2])
    ethernet = bytes.fromhex("0200ffffffff 0200fffffffe 0800")
    header = struct.pack("!BxH4xBB10x", 0x45, mtu, 1, _EXPERIMENTAL_PROTOCOL)
    frame = ethernet + header.ljust(mtu, b"\0")
    sender, due = socket.socket(fileno=3), time.monotonic()
    while True:
        now = time.monotonic()
        due = max(due, now - 0.05)  # a pause is not made up for by a flood
        while due <= now:
            with suppress(OSError):  # the link is down
                sender.send(frame, socket.MSG_DONTWAIT)
            due += generator.expovariate(rate_mbit * 125_000 / len(frame))
        time.sleep(max(due - time.monotonic(), _LEAST_SLEEP_S))
