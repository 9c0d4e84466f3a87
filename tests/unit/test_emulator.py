"""The emulator under AddressSanitizer and UBSan, with socket pairs in place of TAP devices."""

import json
import random
import select
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from quiclab import components
from topologies.link.shape import Direction
from topologies.link.userspace import arguments


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    path = tmp_path_factory.mktemp("emulator") / "quiclab-link"
    source = components.ROOT / "topologies" / "link" / "emulator.c"
    flags = ["-O1", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-fno-sanitize-recover=all"]
    subprocess.run(["gcc", *flags, "-fsanitize=address,undefined", "-o", path, source], check=True)
    return path


@contextmanager
def link(binary, direction, seed=1):
    """Yields the sending end, the receiving end, and a function that reads the counters."""
    (near, near_inside), (far, far_inside) = (
        socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(2)
    )
    inside = near_inside.fileno(), far_inside.fileno()
    argv = [binary, *arguments(inside[0], direction, seed), *arguments(inside[1], Direction(), 0)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with near, far, near_inside, far_inside:
        process = subprocess.Popen(argv, pass_fds=inside, bufsize=0, **pipes)

        def counters():
            process.stdin.write(b"?")
            return json.loads(process.stdout.readline())[0]

        counters()
        try:
            yield near, far, counters
        finally:
            errors = process.communicate(timeout=30)[1]
        assert (process.returncode, errors) == (0, b"")


def survivors(binary, seed):
    with link(binary, Direction(loss_pct=30), seed) as (near, far, counters):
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


def test_bad_arguments_are_refused(binary):
    for words in ([], ["3", "x", *["0"] * 10], ["3", "0", "0", "2", *["0"] * 8]):
        assert subprocess.run([binary, *words], capture_output=True).returncode == 2
