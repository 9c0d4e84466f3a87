"""The back end for any kernel: emulator.c between two TAP devices."""

import fcntl
import json
import os
import random
import select
import socket
import struct

from quiclab import linux
from quiclab.errors import LabError
from quiclab.process import PATIENCE_S, Command, Priority, Process
from quiclab.programs import Program
from topologies.link.shape import Counters, Direction, End, Shape

EMULATOR = Program("emulator", "emulator", "quiclab-link", version_flags=None, replaceable=False)

_TUNSETIFF = 0x400454CA
_TAP_WITHOUT_HEADER = 0x0002 | 0x1000
_SIOCSIFTXQLEN = 0x8943
_RING_FRAMES = 20_000  # a sender's burst waits here until the emulator has read it


class Emulator:
    def __init__(self, first: End, second: End, shape: Shape) -> None:
        taps = open_tap(first), open_tap(second)
        ours, theirs = socket.socketpair()
        self._control = ours.makefile("rwb", buffering=0)
        seeds = random.Random(f"{shape.seed} {first.interface}")
        argv = [str(EMULATOR.path())]
        for descriptor, direction in ((3, shape.up), (4, shape.down)):
            argv += arguments(descriptor, direction, seeds.getrandbits(52))
        wiring = {0: theirs.fileno(), 1: theirs.fileno(), 3: taps[0], 4: taps[1]}
        self.process = Process("link", Command(argv), descriptors=wiring)
        self.process.prioritise(Priority.LINK)
        theirs.close()
        for tap in taps:
            os.close(tap)
        self.counters()  # its answer shows that it runs

    def counters(self) -> tuple[Counters, Counters]:
        try:
            self._control.write(b"?")
            answered = select.select([self._control], [], [], PATIENCE_S)[0]
            up, down = json.loads(self._control.read(4096) or b"" if answered else b"")
        except (OSError, ValueError):
            self.process.wait(1)
            raise self.process.failure("emulator stopped, so the link is not shaped") from None
        return Counters(**up), Counters(**down)


def arguments(descriptor: int, direction: Direction, seed: int) -> list[str]:
    queue = -direction.queue_packets if direction.queue_packets else direction.queue_bytes
    rate_bps = (direction.rate_mbit or 0) * 1e6
    numbers = descriptor, rate_bps, direction.delay_ms * 1e6, direction.loss_pct / 100, queue, seed
    return list(map(str, numbers))


def open_tap(end: End) -> int:
    name = end.interface.encode()
    try:
        with linux.inside(end.network), socket.socket() as control:
            tap = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name, _TAP_WITHOUT_HEADER))
            fcntl.ioctl(control, _SIOCSIFTXQLEN, struct.pack("16si20x", name, _RING_FRAMES))
    except OSError as error:
        raise LabError(f"the link needs a TAP device from /dev/net/tun: {error.strerror}") from None
    return tap
