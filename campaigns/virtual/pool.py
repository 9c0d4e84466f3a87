"""The virtual clock's pool: a kernel on each core, and one trial at a time in each."""

import os
import signal
import sys
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NoReturn

from campaigns.virtual.driver import Driver
from quiclab.engine import admission, linux
from quiclab.engine.pool import Job, Pool
from quiclab.errors import LabError, interrupt_put_off
from quiclab.plan import PlannedCell
from quiclab.trial import Options, Outcome, Trial

_KERNEL_BYTES = 1e9  # for itself, and its copies of the programs' files


def pool_for(plan: Sequence[PlannedCell], jobs: int | None, options: Options, folder: Path) -> Pool:
    if options.is_virtual:
        return VirtualPool(plan, jobs, options, folder)
    return Pool(jobs, options, folder)


class VirtualPool(Pool):
    def __init__(
        self, plan: Sequence[PlannedCell], jobs: int | None, options: Options, folder: Path
    ) -> None:
        super().__init__(jobs, options, folder)
        # Twice, since a lane's files may take only half of its kernel's memory.
        needs = (each.experiment.cost(each.cell).memory_bytes for each in plan)
        memory_bytes = _KERNEL_BYTES + 2 * max(needs, default=0)
        self._driver = Driver({each.id: each for each in plan}, options, folder, memory_bytes)
        cores = sorted(os.sched_getaffinity(0))
        count = min(jobs or len(cores), max(int(admission.available_memory() / memory_bytes), 1))
        # From any core on, so that small runs on a shared server don't all take the first.
        self._free = [cores[(os.getpid() + turn) % len(cores)] for turn in range(count)]
        self._drivers: dict[Connection, tuple[int, int]] = {}  # each one's process and core
        self._busy: dict[Connection, Job] = {}

    def __len__(self) -> int:
        return len(self._busy)

    def admit(self, queue: deque[Job]) -> None:
        while queue:
            line = next((each for each in self._drivers if each not in self._busy), None)
            if line is None and not self._free:
                return
            line = line or self._start(self._free.pop())
            job = self._busy[line] = queue.popleft()
            with suppress(OSError):  # its end shows when its answer is read
                line.send((job.planned.id, job.run))

    def ended(self, also: int | None = None) -> Iterator[tuple[Job, Trial, Outcome | LabError]]:
        ready = wait([*self._busy, *([] if also is None else [also])], 0.5)
        for line in [each for each in self._busy if each in ready]:
            job = self._busy.pop(line)
            trial = job.planned.trial(job.run, self._options)
            try:
                outcome: Outcome | LabError = line.recv()
            except (EOFError, OSError):
                outcome = LabError("the process that ran its kernel has died")
                self._stop(line)
            if isinstance(outcome, Outcome):
                trial.outcome = outcome
            yield job, trial, outcome

    def close(self) -> None:
        self._busy.clear()
        for line in list(self._drivers):
            self._stop(line)

    def _start(self, core: int) -> Connection:
        ours, theirs = Pipe()
        sys.stdout.flush()
        with interrupt_put_off():
            if not (process := os.fork()):
                self._drive(theirs, core)
            self._drivers[ours] = process, core
        theirs.close()
        return ours

    def _stop(self, line: Connection) -> None:
        process, core = self._drivers.pop(line)
        os.kill(process, signal.SIGTERM)
        os.waitpid(process, 0)
        line.close()
        self._free.append(core)

    def _drive(self, line: Connection, core: int) -> NoReturn:
        """However its owner ends, it is left to remove its kernel and that one's folder."""
        try:
            signal.signal(signal.SIGTERM, _leave)
            linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
            os.setpgid(0, 0)
            linux.close_all_but([line.fileno()])  # above all, the results folder's lock
            os.sched_setaffinity(0, [core])  # unpinned, a system call costs three times as much
            while True:
                line.send(self._driver.run(*line.recv()))
        except (EOFError, BrokenPipeError, ConnectionResetError):
            pass
        except Exception:
            traceback.print_exc()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._driver.close()
            os._exit(0)


def _leave(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()
