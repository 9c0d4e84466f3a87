"""The lanes of one machine: which trial starts next, and which have ended."""

import itertools
import select
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from quiclab.engine.admission import Capacity, Costs
from quiclab.engine.attempt import Attempt
from quiclab.engine.awake import Awake
from quiclab.errors import LabError
from quiclab.plan import PlannedCell
from quiclab.trial import Cost, Options, Outcome, Status, Trial

MAX_TRIES = 3  # at full load, at half of it, alone
_LOOK_AHEAD = 100


class Job(NamedTuple):
    planned: PlannedCell
    run: int
    tries: int = 0  # that were disturbed
    mishaps: int = 0

    @property
    def runs_alone(self) -> bool:
        return self.tries == MAX_TRIES - 1


@dataclass
class _Running:
    job: Job
    attempt: Attempt
    cost: Cost
    ends_at: float  # as expected
    in_setup: bool = True


class Pool:
    def __init__(self, jobs: int | None, options: Options, folder: Path) -> None:
        self.capacity, self.costs = Capacity(jobs), Costs()
        self._options, self._folder = options, folder
        self._running: list[_Running] = []
        self._awake = Awake()

    def __len__(self) -> int:
        return len(self._running)

    def admit(self, queue: deque[Job]) -> None:
        """Starts those that fit, and takes them out of the queue."""
        while queue and (job := self._next_that_fits(queue)):
            queue.remove(job)
            self._awake.start()
            cost, trial = self.costs.of(job.planned), job.planned.trial(job.run, self._options)
            attempt = Attempt(job.planned.experiment, trial, self._folder)
            self._running.append(_Running(job, attempt, cost, _expected_end(cost)))

    def ended(self, also: int | None = None) -> Iterator[tuple[Job, Trial, Outcome | LabError]]:
        """Waits a moment for something to happen, or for the descriptor `also` to be readable."""
        if not self._running:
            self._awake.stop()  # a worker may wait for hours
        events = select.poll()
        for running in self._running:
            events.register(running.attempt.lane, select.POLLIN)
            if running.in_setup:
                events.register(running.attempt.begun, select.POLLIN)
        if also is not None:
            events.register(also, select.POLLIN)
        ready = {descriptor for descriptor, _ in events.poll(500)}
        for running in list(self._running):
            running.in_setup &= running.attempt.begun not in ready
            has_ended = running.attempt.lane.fileno() in ready
            if has_ended or time.monotonic() > running.attempt.deadline:
                self._running.remove(running)
                with running.attempt as attempt:
                    result = self._result(running.job, attempt, has_ended)
                yield running.job, attempt.trial, result

    def close(self) -> None:
        self._awake.stop()
        while self._running:
            self._running.pop().attempt.close()

    def _result(self, job: Job, attempt: Attempt, has_ended: bool) -> Outcome | LabError:
        if not has_ended:
            return LabError(f"trial {attempt.trial.id} hung far beyond its time limit")
        try:
            outcome = attempt.outcome()
        except LabError as error:
            return error
        assert outcome.cost is not None
        self.costs.learn(job.planned, outcome.cost)
        was_disturbed = outcome.status is Status.INVALID and not outcome.is_final
        if not (was_disturbed and outcome.blames_hypervisor):
            self.capacity.adapt(outcome.cost.measured_s, disturbed=was_disturbed)
        return outcome

    def _next_that_fits(self, queue: deque[Job]) -> Job | None:
        """The first in the queue, or while that waits, another that won't keep it waiting."""
        if self._running and any(e.runs_alone for e in (queue[0], self._running[0].job)):
            return None
        running = [each.cost for each in self._running]
        in_setup = sum(each.in_setup for each in self._running)
        first = self.costs.of(queue[0].planned)
        if self.capacity.admits(first, running, in_setup):
            return queue[0]
        # What should still be running at the moment when the first can start.
        staying, start = sorted(self._running, key=lambda each: -each.ends_at), time.monotonic()
        while not self.capacity.admits(first, [each.cost for each in staying], 0):
            start = staying.pop().ends_at
        for job in (e for e in itertools.islice(queue, 1, _LOOK_AHEAD) if not e.runs_alone):
            cost = self.costs.of(job.planned)
            if self.capacity.admits(cost, running, in_setup) and (
                _expected_end(cost) <= start
                or self.capacity.admits(first, [cost, *(each.cost for each in staying)], 0)
            ):
                return job
        return None


def _expected_end(cost: Cost) -> float:
    return time.monotonic() + cost.setup_cpu_s + cost.measured_s
