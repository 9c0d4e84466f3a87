"""The back end for any kernel: emulator/ between two TAP devices."""

import fcntl
import functools
import json
import os
import random
import select
import socket
import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy

from quiclab.engine import linux
from quiclab.errors import LabError
from quiclab.process import PATIENCE_S, Command, Priority, Process
from quiclab.programs import Program
from topologies.link.capacity import memory_file
from topologies.link.schedule import conditions
from topologies.link.shape import AQMS, Counters, End, Shape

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
        words, files = command_line(shape, taps, clock(), seeds)
        wiring = {0: theirs.fileno(), 1: theirs.fileno(), **{each: each for each in files}}
        self.process = Process("link", Command([EMULATOR.path(), *words]), descriptors=wiring)
        self.process.prioritise(Priority.LINK)
        theirs.close()
        for file in set(files) - {clock()}:
            os.close(file)
        self._lock = threading.Lock()
        self.counters()  # its answer shows that it runs

    def counters(self) -> tuple[Counters, Counters]:
        return self._ask(b"?")

    def rebind(self) -> None:
        self._ask(b"n")

    def _ask(self, request: bytes) -> tuple[Counters, Counters]:
        try:
            with self._lock:
                self._control.write(request)
                answered = select.select([self._control], [], [], PATIENCE_S)[0]
                up, down = json.loads(self._control.read(4096) or b"" if answered else b"")
        except (OSError, ValueError):
            self.process.wait(1)
            raise self.process.failure("emulator stopped, so the link is not shaped") from None
        return Counters(**up), Counters(**down)


def outside_port(port: int, rebindings: int) -> int:
    """What the emulator's NAT makes of a client's port."""
    return port ^ (rebindings << 8)


@functools.cache
def _clock_of(process: int) -> int:
    return memory_file(bytes(8))


def clock() -> int:
    """Shared by a lane's links, so that all their traces and schedules start together."""
    return _clock_of(os.getpid())


def restart_clock() -> None:
    """Traces and schedules start again with the next packet."""
    os.pwrite(clock(), bytes(8), 0)


def command_line(
    shape: Shape, ends: Sequence[int], clock: int, seeds: random.Random
) -> tuple[list[str], list[int]]:
    """The emulator's arguments, and the descriptors that they name."""
    numbers: list[float] = [clock]
    files = [clock, *ends]

    def table(rows: Any) -> int:
        if len(rows) < 2:
            return -1
        files.append(memory_file(numpy.asarray(rows, dtype=numpy.float64).tobytes()))
        return files[-1]

    for end, way in zip(ends, (shape.up, shape.down), strict=True):
        capacity = way.capacity
        steps = conditions(way.schedule, way.delay_ms, way.loss_pct)
        rows = [(at_s, delay_ms * 1e6, loss_pct / 100) for at_s, delay_ms, loss_pct in steps]
        numbers += [end, capacity.then_mbit * 1e6, table(capacity.curve), int(capacity.in_steps)]
        numbers += [way.trace_offset_s, *rows[0][1:], table(rows), way.burst or 0]
        numbers += [way.jitter_ms * 1e6, int(not way.jitter_reorders), way.reorder_pct / 100]
        numbers.append(-1 if way.udp_mbit is None else way.udp_mbit * 1e6)
        numbers.append(-way.queue_packets if way.queue_packets else way.queue_bytes)
        numbers += [AQMS.index(way.aqm), int(way.ecn), seeds.getrandbits(52)]
    return list(map(str, numbers)), files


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
