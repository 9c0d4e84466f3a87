"""A worker's lanes. A process of its own, since lanes can't be forked from Dask's threads."""

import json
import os
import signal
import sys
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from campaigns import preparation
from campaigns.catalogue import find
from campaigns.cluster.replies import Reply, take_files
from campaigns.virtual.pool import pool_for
from hosts import declared
from quiclab import components
from quiclab.engine import linux
from quiclab.engine.pool import Job, Pool
from quiclab.errors import BadInput, LabError
from quiclab.experiment import Experiment
from quiclab.plan import PlannedCell
from quiclab.trial import Options, Value


@dataclass(frozen=True)
class Sweep:
    """What a worker needs to know. Files are named by their paths, which have to hold there too."""

    experiments: dict[str, str]  # what `find` takes, by name
    cells: dict[str, tuple[str, tuple[Value, ...]]]  # the experiment and the values, by id
    options: Options
    folder: str  # that relative paths start from


@dataclass(frozen=True)
class Order:
    cell: str
    run: int
    tries: int


class _Runner:
    def __init__(self, pipe: Connection, jobs: int | None) -> None:
        self._pipe, self._jobs = pipe, jobs
        self._plan: dict[str, PlannedCell] = {}
        self._options = Options()

    def serve(self) -> None:
        """A sweep comes first, and then its orders."""
        number, sweep = self._pipe.recv()
        self._pipe.send((number, json.dumps(self._prepare(sweep)).encode()))
        plan = list(self._plan.values())
        with closing(pool_for(plan, self._jobs, self._options, components.scratch())) as pool:
            self._run_orders(pool)

    def _run_orders(self, pool: Pool) -> None:
        queue = deque[Job]()
        numbers: dict[Job, int] = {}
        while True:
            while self._pipe.poll():
                number, order = self._pipe.recv()
                queue.append(Job(self._plan[order.cell], order.run, order.tries))
                numbers[queue[-1]] = number
            pool.admit(queue)
            lanes = len(pool)
            for job, trial, outcome in pool.ended(self._pipe.fileno()):
                reply = Reply(
                    outcome, lanes, take_files(components.scratch() / "trials" / trial.id)
                )
                self._pipe.send((numbers.pop(job), reply.encode()))

    def _prepare(self, sweep: Sweep) -> dict[str, Any] | str:
        """The settings that it would run with, or why it can't."""
        try:
            if Path(sweep.folder).is_dir():
                os.chdir(sweep.folder)
            declared.register(sweep.options.declared)
            found: dict[str, Experiment] = {
                name: find(at) for name, at in sweep.experiments.items()
            }
            self._plan = {
                cell: PlannedCell(cell, found[name], values, 0, None)
                for cell, (name, values) in sweep.cells.items()
            }
            self._options, settings = preparation.get_ready(
                list(self._plan.values()), sweep.options, True
            )
        except (BadInput, LabError, ValueError) as error:
            return str(error)
        return settings


def main() -> None:
    """Takes the descriptor of its pipe, and the most lanes or 0."""
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        _Runner(Connection(int(sys.argv[1])), int(sys.argv[2]) or None).serve()
    except (EOFError, BrokenPipeError, ConnectionResetError, KeyboardInterrupt):
        return
