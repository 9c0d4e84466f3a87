"""The emulator under AddressSanitizer and UBSan, with socket pairs in place of TAP devices."""

import json
import random
import select
import socket
import struct
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from quiclab import components
from quiclab.record import ENTRY, Fate
from topologies.link import Direction, Shape
from topologies.link.capacity import memory_file
from topologies.link.schedule import changes
from topologies.link.traces import parse_trace
from topologies.link.userspace import command_line, new_record, read_record


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    path = tmp_path_factory.mktemp("emulator") / "quiclab-link"
    sources = (components.ROOT / "topologies" / "link" / "emulator").glob("*.c")
    flags = ["-O1", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-fno-sanitize-recover=all"]
    subprocess.run(
        ["gcc", *flags, "-fsanitize=address,undefined", "-o", path, *sources, "-lm"], check=True
    )
    return path


class Card(socket.socket):
    """Each frame has virtio's header before it."""

    def send(self, frame, header=bytes(10)):
        return super().send(header + frame)

    def recv(self, size):
        return super().recv(10 + size)[10:]


@contextmanager
def link(binary, direction, seed=1, record=-1):
    """Yields the sending end, the receiving end, and a function that reads the counters."""
    (near, near_inside), (far, far_inside) = (
        socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(2)
    )
    near, far = Card(fileno=near.detach()), Card(fileno=far.detach())
    inside = near_inside.fileno(), far_inside.fileno()
    shape = Shape(direction, Direction())
    words, files = command_line(shape, inside, memory_file(bytes(8)), random.Random(seed), record)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with near, far, near_inside, far_inside:
        process = subprocess.Popen([binary, *words], pass_fds=files, bufsize=0, **pipes)

        def counters(request=b"?"):
            process.stdin.write(request)
            return json.loads(process.stdout.readline())[0]

        counters()
        try:
            yield near, far, counters
        finally:
            errors = process.communicate(timeout=30)[1]
        assert (process.returncode, errors) == (0, b"")


def survivors(binary, seed, **more):
    with link(binary, Direction(loss_pct=30, **more), seed) as (near, far, counters):
        for number in range(100):
            near.send(bytes([number]))
        while (seen := counters())["sent"] + seen["lost"] < 100:
            time.sleep(0.01)
        return [far.recv(1)[0] for _ in range(seen["sent"])]


def test_the_seed_decides_which_frames_are_lost(binary):
    first = survivors(binary, 1)
    assert first == sorted(first) == survivors(binary, 1)
    assert first != survivors(binary, 2)
    assert 50 < len(first) < 90
    assert sorted(survivors(binary, 1, delay_ms=2, jitter_ms=1, reorder_pct=20)) == first


def test_frames_of_any_size_arrive_whole_in_order_and_never_early(binary):
    generator = random.Random(1)
    frames = [generator.randbytes(generator.randint(1, 1514)) for _ in range(60)]
    with link(binary, Direction(2, 20, 0, "1000p")) as (near, far, counters):
        start, carried = time.monotonic(), 0
        for frame in frames:
            near.send(frame)
        for frame in frames:
            assert far.recv(2000) == frame
            carried += len(frame)
            assert time.monotonic() - start >= 0.02 + carried * 8 / 2e6
        assert counters()["sent_bytes"] == carried


def test_a_full_queue_drops_and_counts_and_nothing_leaks_at_the_end(binary):
    with link(binary, Direction(0.008, 0, 0, "3p")) as (near, far, counters):
        for _ in range(10):
            near.send(bytes(1500))
        while counters()["dropped"] < 6:
            time.sleep(0.01)
        assert counters()["dropped"] == 6
        assert not select.select([far], [], [], 0)[0]


def test_fq_codel_overflows_by_half_of_its_fattest_flow(binary):
    with link(binary, Direction(0.008, 0, 0, "9p", aqm="fq_codel")) as (near, _, counters):
        for _ in range(11):  # one is being sent, and ten would wait
            near.send(bytes(1500))
        while not (dropped := counters()["dropped"]):
            time.sleep(0.01)
        assert dropped == 5


def test_bad_arguments_are_refused(binary):
    good, _ = command_line(Shape(Direction(), Direction()), (3, 4), 5, random.Random())
    spoilt = ([e.replace("up.loss=0.0", f"up.loss={bad}") for e in good] for bad in ("x", "-1"))
    for words in ([], ["3"], *spoilt):
        assert subprocess.run([binary, *words], capture_output=True).returncode == 2


@pytest.mark.parametrize(
    "extras",
    [
        {"aqm": "fq_codel", "ecn": True, "jitter_ms": 1, "jitter_reorders": True, "udp": 5},
        {"aqm": "codel", "reorder_pct": 20, "burst": 3, "schedule": changes("10ms:rate=9:delay=0")},
        {"trace": parse_trace(b"0\n1\n1\n3", "up"), "trace_offset_s": 7},
    ],
)
def test_any_frame_is_accounted_for_whatever_the_link_does(binary, extras):
    generator = random.Random(1)
    record = new_record()
    with link(binary, Direction(8, 2, 5, "20p", **extras), record=record) as (near, _, counters):
        counters(b"n")
        for _ in range(90):
            frame = bytearray(generator.randbytes(generator.choice([1, 20, 34, 41, 54, 1514])))
            frame[12:14], frame[20:24] = b"\x08\0", bytes([0, 0, 9, generator.choice([6, 17])])
            near.send(frame)
        while sum(map((seen := counters()).get, ("sent", "lost", "dropped"))) < 90:
            time.sleep(0.01)
        assert (seen["queued_bytes"], seen["stray"]) == (0, 0)
    (entries, is_cut), fates = read_record(record), Counter()
    while entries:
        *_, size, _, fate, _ = ENTRY.unpack_from(entries)
        entries, fates[fate] = entries[ENTRY.size + size + -size % 8 :], fates[fate] + 1
    recorded = fates[Fate.DELIVERED], fates[Fate.QUEUE] + fates[Fate.AQM], fates.total(), is_cut
    assert recorded == (seen["sent"], seen["dropped"], 90, False)


def test_any_batch_is_cut_and_joined_within_its_bounds(binary):
    generator = random.Random(2)
    with link(binary, Direction(delay_ms=1, offload=True)) as (near, far, counters):
        for _ in range(300):
            frame = bytearray(generator.randbytes(generator.choice([30, 42, 60, 75, 3000])))
            frame[12:14] = generator.choice([b"\x08\0", b"\x86\xdd"])
            frame[20:24] = generator.choice(
                [b"\0\0\0\6", b"\0\0\0\x11", b"\6\0\0\0", b"\x11\0\0\0"]
            )
            sizes = (generator.choice([0, 34, 500, 65_535]) for _ in range(4))
            near.send(frame, struct.pack("=BB4H", 1, generator.choice([0, 1, 5]), *sizes))
            while select.select([far], [], [], 0)[0]:
                far.recv(70_000)
        while (seen := counters())["sent"] + seen["stray"] < 300:  # a full socket drops some
            time.sleep(0.01)
        assert seen["sent_bytes"] > 100_000
