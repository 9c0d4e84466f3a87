"""Takes real time away from a lane's threads when they keep ordinary work from running.

A thread that spins at real-time priority starves the machine, and also whatever should end it.
So one process stays above all of them, outside the lanes. It asks a canary of ordinary priority to
answer from each core in turn, and if the canary gets no CPU, the lanes' threads that want one lose
their real time. It lives until its owner and all of the owner's lanes have gone.

This file is also that process's program, and so imports nothing of ours.
"""

import itertools
import os
import select
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

PRIORITY = 49  # above every other of ours, and below the kernel's interrupt threads
_ROUND_S = 0.2  # in which the canary visits every core
_STARVED_S = 0.4  # the kernel's own throttle, where it is on, leaves a core for 0.95 s at a time

_line: socket.socket | None = None


def watch(lane: int, handle: int) -> None:
    """Puts the lane with this first process, and this pidfd of it, under the warden."""
    global _line
    namespace = os.fsencode(Path(f"/proc/{lane}/ns/pid").readlink())
    if _line:
        with suppress(OSError):  # someone has ended it
            socket.send_fds(_line, [namespace], [handle])
            return
    _line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        subprocess.run(
            [sys.executable, "-I", "-S", __file__],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            process_group=0,
            check=True,
        )
    socket.send_fds(_line, [namespace], [handle])


def forget() -> None:
    """For a new lane, whose own lanes get a warden of their own."""
    global _line
    if _line:
        _line.close()
    _line = None


def _wants_cpu(thread: int | str) -> bool:
    return Path(f"/proc/{thread}/stat").read_bytes().rpartition(b") ")[2].startswith(b"R")


def _demote(namespaces: set[str]) -> None:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str((process / "ns" / "pid").readlink()) in namespaces:
                for thread in (process / "task").iterdir():
                    _demote_if_running(int(thread.name))


def _demote_if_running(thread: int) -> None:
    with suppress(OSError):
        if os.sched_getparam(thread).sched_priority and _wants_cpu(thread):
            os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, thread, 0)


def _start_canary() -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    if canary := os.fork():
        theirs.close()
        return canary, ours
    ours.close()
    os.close(0)
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    os.setpriority(os.PRIO_PROCESS, 0, 0)
    while theirs.recv(1):
        theirs.send(b".")
    os._exit(0)


def _guard(owner: socket.socket) -> None:
    os.sched_setaffinity(0, range(os.cpu_count() or 1))  # a program may leave its run's cores
    cores = sorted(os.sched_getaffinity(0))
    canary, line = _start_canary()
    lanes: dict[int, str] = {}  # namespaces, by pidfd
    awaited = [owner.fileno()]
    for core in itertools.cycle(cores):
        if not awaited:
            return
        for ready in select.select(awaited, [], [], _ROUND_S / len(cores) if lanes else None)[0]:
            awaited.remove(ready)
            if lanes.pop(ready, None):
                os.close(ready)
            elif (message := socket.recv_fds(owner, 64, 1))[1]:
                lanes[message[1][0]] = message[0].decode()
                awaited += [ready, message[1][0]]
        with suppress(OSError):  # the core has been taken away
            os.sched_setaffinity(canary, [core])
        line.send(b"?")
        while not select.select([line], [], [], _STARVED_S)[0]:
            if _wants_cpu(canary):
                _demote(set(lanes.values()))
        line.recv(1)


if __name__ == "__main__":
    with suppress(PermissionError):  # then no lane has real time either
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
    if not os.fork():  # as an orphan, it adds nothing to its owner's CPU time
        _guard(socket.socket(fileno=0))
