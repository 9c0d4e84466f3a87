"""The back end for any kernel: emulator/ between two TAP devices."""

import fcntl
import functools
import json
import mmap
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
from quiclab.evidence import Counters
from quiclab.process import PATIENCE_S, Command, Priority, Process
from quiclab.programs import Program
from quiclab.record import most_bytes
from topologies.link.capacity import memory_file
from topologies.link.direction import AQMS
from topologies.link.schedule import conditions
from topologies.link.shape import End, Shape

EMULATOR = Program("emulator", "emulator", "quiclab-link", version_flags=None, replaceable=False)

_TUNSETIFF, _TUNSETOFFLOAD = 0x400454CA, 0x400454D0
_TAP_WITH_VIRTIO_HEADER = 0x0002 | 0x1000 | 0x4000
_CHECKSUMS, _SEGMENTATION = 0x01, 0x6E  # the latter of TCP and UDP, over both versions of IP
_SIOCSIFTXQLEN = 0x8943
_RING_FRAMES = 20_000  # a sender's burst waits here until the emulator has read it
_RECORD_HEAD = struct.Struct("=QQ")  # the bytes of entries that follow, and whether it is cut


class Emulator:
    def __init__(self, first: End, second: End, shape: Shape) -> None:
        taps = [open_tap(each, offloads=shape.down.offload) for each in (first, second)]
        ours, theirs = socket.socketpair()
        self._control = ours.makefile("rwb", buffering=0)
        seeds = random.Random(f"{shape.seed} {first.interface}")
        self._record = new_record()
        words, files = command_line(shape, taps, clock(), seeds, self._record)
        wiring = {0: theirs.fileno(), 1: theirs.fileno(), **{each: each for each in files}}
        self.process = Process("link", Command([EMULATOR.path(), *words]), descriptors=wiring)
        self.process.prioritise(Priority.LINK)
        theirs.close()
        for file in set(files) - {clock(), self._record}:
            os.close(file)
        self._lock = threading.Lock()
        self.counters()  # its answer shows that it runs

    def counters(self) -> tuple[Counters, Counters]:
        return self._ask(b"?")

    def record(self) -> tuple[memoryview, bool]:
        return read_record(self._record)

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
    return port ^ (rebindings % 32 << 8)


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
    shape: Shape, ends: Sequence[int], clock: int, seeds: random.Random, record: int = -1
) -> tuple[list[str], list[int]]:
    """The emulator's arguments, and the descriptors that they name."""
    words = [f"clock={clock}", f"record={record}"]
    files = [each for each in (clock, record, *ends) if each >= 0]

    def table(rows: Any) -> int:
        if len(rows) < 2:
            return -1
        files.append(memory_file(numpy.asarray(rows, dtype=numpy.float64).tobytes()))
        return files[-1]

    for prefix, end, way in zip(("up", "down"), ends, (shape.up, shape.down), strict=True):
        capacity = way.capacity
        steps = conditions(way.changes(shape.seed), way.delay_ms, way.loss_pct)
        rows = [(at_s, delay_ms * 1e6, loss_pct / 100) for at_s, delay_ms, loss_pct in steps]
        udp = {0.0: way.udp}
        udp |= {each.at_s: each.value for each in way.schedule if each.setting == "udp"}
        policed = [(at_s, max(mbit * 1e6, -1)) for at_s, mbit in udp.items()]
        queues = [
            (at_s, -e.queue_packets if e.queue_packets else e.queue_bytes)
            for at_s, e in way.queues().items()
        ]
        policer_mbit, bucket_bytes = way.policer or (-1, 0)
        options: dict[str, float] = {
            name: float(value)
            for name, value in vars(way).items()
            if isinstance(value, int | float)
        }
        options |= {
            "tap": end,
            "rate-bps": capacity.then_mbit * 1e6,
            "curve": table(capacity.curve),
            "in-steps": int(capacity.in_steps),
            "delay-ns": rows[0][1],
            "loss": rows[0][2],
            "schedule": table(rows),
            "udp-bps": policed[0][1],
            "udp-schedule": table(policed),
            "policer-bps": max(policer_mbit * 1e6, -1),
            "bucket": bucket_bytes,
            "queue": queues[0][1],
            "queue-schedule": table(queues),
            "aqm": AQMS.index(way.aqm),
            "seed": seeds.getrandbits(52),
        }
        words += [f"{prefix}.{name}={value}" for name, value in options.items()]
    return words, files


def new_record() -> int:
    """A file in memory that takes room only as it is written."""
    record = os.memfd_create("record")
    os.ftruncate(record, _RECORD_HEAD.size + most_bytes())
    return record


def read_record(record: int) -> tuple[memoryview, bool]:
    """Its entries, and whether later frames are missing."""
    size, is_cut = _RECORD_HEAD.unpack(os.pread(record, _RECORD_HEAD.size, 0))
    whole = mmap.mmap(record, _RECORD_HEAD.size + size, prot=mmap.PROT_READ)
    return memoryview(whole)[_RECORD_HEAD.size :], bool(is_cut)


def open_tap(end: End, *, offloads: bool) -> int:
    name = end.interface.encode()
    try:
        with linux.inside(end.network), socket.socket() as control:
            tap = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name, _TAP_WITH_VIRTIO_HEADER))
            fcntl.ioctl(tap, _TUNSETOFFLOAD, _CHECKSUMS | _SEGMENTATION * offloads)
            fcntl.ioctl(control, _SIOCSIFTXQLEN, struct.pack("16si20x", name, _RING_FRAMES))
    except OSError as error:
        raise LabError(f"the link needs a TAP device from /dev/net/tun: {error.strerror}") from None
    return tap
