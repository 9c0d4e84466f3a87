"""A lane's threads: what they have used, and their priorities."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from quiclab.engine.lane import KEPT, SCRATCH, process_ids
from quiclab.process import Priority, is_below, prioritise


def raise_priority(priority: Priority) -> None:
    """Sets it for all of the lane's programs, but not for its links, switches and probe."""
    # Or a program that spins would interrupt this, and it would go on undoing the warden's work.
    prioritise(0, Priority.SWITCH)
    for thread in _threads():
        with suppress(ProcessLookupError):
            if is_below(thread, Priority.SWITCH):
                prioritise(thread, priority)
    prioritise(0, priority)


def drop_priority() -> None:
    """For work that comes after the timed part, and must not disturb another lane's."""
    for thread in _threads():
        with suppress(ProcessLookupError):
            if is_below(thread, Priority.SWITCH):
                os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))
                os.setpriority(os.PRIO_PROCESS, thread, 0)


class Watcher:
    """A thread above the programs that it watches. Its work is to end once `ended` is set."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.ended = threading.Event()
        self._thread = threading.Thread(target=work, daemon=True)

    def start(self) -> None:
        self._thread.start()
        prioritise(self._thread.native_id or 0, Priority.PROBE)

    def stop(self) -> None:
        self.ended.set()
        if self._thread.is_alive():
            self._thread.join()


@dataclass(frozen=True)
class Usage:
    cpu_s: float
    wait_s: float
    wakeups: int

    def less(self, before: "Usage | None") -> "Usage":
        if before is None:
            return self
        wakeups = self.wakeups - before.wakeups
        return Usage(self.cpu_s - before.cpu_s, self.wait_s - before.wait_s, wakeups)


@dataclass(frozen=True)
class Snapshot:
    at: float
    threads: dict[int, Usage]
    steal_s: float


def _threads() -> Iterator[int]:
    for process in process_ids():
        with suppress(FileNotFoundError, ProcessLookupError):
            yield from [int(entry.name) for entry in os.scandir(f"/proc/{process}/task")]


def _read(path: str) -> bytes:
    """Without Python's file objects, which cost more than the read. Empty if the thread is gone."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)
    except (FileNotFoundError, ProcessLookupError):
        return b""


def snapshot() -> Snapshot:
    threads = {}
    for thread in _threads():
        if fields := _read(f"/proc/{thread}/task/{thread}/schedstat").split():
            threads[thread] = Usage(int(fields[0]) / 1e9, int(fields[1]) / 1e9, int(fields[2]))
    return Snapshot(time.monotonic(), threads, stolen_s())


def stolen_s() -> float:
    """What the hypervisor has withheld from each core since the machine started."""
    ticks = int(_read("/proc/stat").split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def name_of(thread: int) -> str:
    return _read(f"/proc/{thread}/comm").decode(errors="replace").strip() or "a program"


def private_bytes(processes: Iterable[int]) -> int:
    pages = 0
    for process in processes:
        if fields := _read(f"/proc/{process}/statm").split():
            pages += int(fields[1]) - int(fields[2])
    return pages * os.sysconf("SC_PAGE_SIZE")


def memory_bytes() -> float:
    """What the lane's processes hold privately, and its files."""
    files = os.statvfs(SCRATCH)
    return private_bytes(process_ids()) + (files.f_blocks - files.f_bfree) * files.f_frsize


def by_program(used: Mapping[int, "Usage"]) -> dict[str, float]:
    """CPU seconds by the name of each thread's folder, which is its program's in the trial."""
    totals: dict[str, float] = {}
    for thread, usage in used.items():
        with suppress(OSError):
            folder = Path(f"/proc/{thread}/cwd").readlink()
            if folder.parent == KEPT:
                totals[folder.name] = round(totals.get(folder.name, 0) + usage.cpu_s, 4)
    return totals
