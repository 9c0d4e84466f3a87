"""A worker's lanes. A process of its own, since lanes can't be forked from Dask's threads."""

import os
import select
import shutil
import signal
import sys
import time
from collections import deque
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from experiments.campaigns import preparation
from experiments.campaigns.catalogue import find
from hosts import declared
from quiclab import components, linux
from quiclab.admission import Capacity, Costs
from quiclab.attempt import Attempt
from quiclab.errors import BadInput, LabError
from quiclab.experiment import Experiment
from quiclab.plan import PlannedCell
from quiclab.scheduler import MAX_TRIES
from quiclab.trial import Cost, Options, Outcome, Value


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


@dataclass
class Reply:
    outcome: Outcome | LabError
    lanes: int  # that were in use
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass
class _Running:
    number: int
    order: Order
    attempt: Attempt
    cost: Cost
    in_setup: bool = True


class _Runner:
    def __init__(self, pipe: Connection, jobs: int | None) -> None:
        self._pipe, self._capacity, self._costs = pipe, Capacity(jobs), Costs()
        self._plan: dict[str, PlannedCell] = {}
        self._options = Options()
        self._queue: deque[tuple[int, Order]] = deque()
        self._running: list[_Running] = []

    def serve(self) -> None:
        while True:
            self._admit()
            watched = [self._pipe.fileno(), *(each.attempt.lane.fileno() for each in self._running)]
            watched += [each.attempt.begun for each in self._running if each.in_setup]
            ready = select.select(watched, [], [], 0.5)[0]
            for running in list(self._running):
                running.in_setup &= running.attempt.begun not in ready
                has_ended = running.attempt.lane.fileno() in ready
                if has_ended or time.monotonic() > running.attempt.deadline:
                    self._collect(running, has_ended)
            if self._pipe.fileno() in ready:
                number, message = self._pipe.recv()
                if isinstance(message, Order):
                    self._queue.append((number, message))
                else:
                    self._pipe.send((number, self._prepare(message)))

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

    def _admit(self) -> None:
        while self._queue:
            number, order = self._queue[0]
            planned = self._plan[order.cell]
            cost, costs = self._costs.of(planned), [each.cost for each in self._running]
            tries = [order.tries, *(each.order.tries for each in self._running)]
            must_wait = costs and MAX_TRIES - 1 in tries  # a last try runs alone
            if must_wait or not self._capacity.admits(
                cost, costs, sum(e.in_setup for e in self._running)
            ):
                return
            self._queue.popleft()
            attempt = Attempt(
                planned.experiment, planned.trial(order.run, self._options), components.scratch()
            )
            self._running.append(_Running(number, order, attempt, cost))

    def _collect(self, running: _Running, has_ended: bool) -> None:
        reply = Reply(LabError("it hung far beyond its time limit"), len(self._running))
        self._running.remove(running)
        with running.attempt as attempt:
            try:
                if has_ended:
                    reply.outcome = outcome = attempt.outcome()
                    assert outcome.cost
                    self._costs.learn(self._plan[running.order.cell], outcome.cost)
                    self._capacity.adapt(disturbed=outcome.status == "invalid")
            except LabError as error:
                reply.outcome = error
        folder = components.scratch() / "trials" / attempt.trial.id
        files = (path for path in folder.rglob("*") if path.is_file())
        reply.files = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        shutil.rmtree(folder, ignore_errors=True)
        self._pipe.send((running.number, reply))


def main() -> None:
    """Takes the descriptor of its pipe, and the most lanes or 0."""
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        _Runner(Connection(int(sys.argv[1])), int(sys.argv[2]) or None).serve()
    except (EOFError, BrokenPipeError, ConnectionResetError, KeyboardInterrupt):
        return
