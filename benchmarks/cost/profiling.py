"""Runs a command under `perf` (Debian's linux-perf), which samples every core."""

import os
import re
import resource
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_HEAD = re.compile(r"\s*(.*?)\s+(\d+)/(\d+)\s+([\d.]+):")


class Sample(NamedTuple):
    name: str
    process: int
    thread: int
    at_s: float  # on the monotonic clock
    text: str  # with any stack and registers


class Profile:
    def __init__(
        self, argv: Sequence[str | Path], data: Path, per_second: int, *, has_stacks: bool = False
    ) -> None:
        self._data, self._has_stacks = data, has_stacks
        self.sample_s, self._idlers = 1 / per_second, {0}
        perf = [
            "perf",
            "record",
            "-qa",
            "-e",
            "cpu-clock",
            "-k",
            "monotonic",
            "-F",
            str(per_second),
        ]
        perf += ["-g", "--user-regs=di"] * has_stacks
        before_s = _children_s()
        with subprocess.Popen([*perf, "-o", data, "--", *argv], stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                self._note_idlers()
                with suppress(subprocess.TimeoutExpired):
                    run.wait(1)
        if run.returncode:
            raise subprocess.CalledProcessError(run.returncode, argv)
        self.cpu_s = _children_s() - before_s

    def _note_idlers(self) -> None:
        """The loops that keep the cores awake take only what nothing else wants."""
        for process in (int(each.name) for each in Path("/proc").glob("[0-9]*")):
            with suppress(OSError):
                self._idlers |= (
                    {process} if os.sched_getscheduler(process) == os.SCHED_IDLE else set()
                )

    def samples(self) -> Iterator[Sample]:
        fields = "comm,pid,tid,time" + ",ip,sym,uregs" * self._has_stacks
        argv: list[str | Path] = ["perf", "script", "-i", self._data, "-F", fields]
        text = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
        for each in re.split(r"\n(?=[^\t\n].*\d/\d)", text):
            if (head := _HEAD.match(each)) and int(head[2]) not in self._idlers:
                yield Sample(head[1], int(head[2]), int(head[3]), float(head[4]), each)


def _children_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
