"""Runs what a plan still lacks, many lanes at once, and stores each trial as it ends."""

import itertools
import random
import select
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from quiclab.admission import Capacity, Costs, estimate_s, load
from quiclab.attempt import Attempt, now
from quiclab.errors import DiskFull, LabError
from quiclab.plan import PlannedCell
from quiclab.store import Store, StoredTrial
from quiclab.trial import Cost, Options, Outcome, Status, Trial

MAX_TRIES = 3  # at full load, at half of it, alone
FIRST_RUNS = 5  # before a stop rule is asked
_LOOK_AHEAD = 100

StopRule = Callable[[PlannedCell, Sequence[StoredTrial]], bool]


class Observer:
    """Told of progress. `left` counts the trials that are known to be still to come."""

    def started(self, left: int, stored: int) -> None: ...

    def finished(self, planned: PlannedCell, trial: Trial, left: int) -> None: ...

    def repeating(self, planned: PlannedCell, trial: Trial) -> None: ...

    def tick(self, lanes: int) -> None: ...


class Job(NamedTuple):
    planned: PlannedCell
    run: int
    tries: int = 0  # that were disturbed
    mishaps: int = 0


@dataclass
class _Running:
    job: Job
    attempt: Attempt
    cost: Cost
    ends_at: float  # as expected
    in_setup: bool = True


class Scheduler:
    def __init__(
        self,
        store: Store,
        options: Options,
        jobs: int | None,
        is_precise: StopRule,
        observer: Observer,
    ) -> None:
        self._store, self._options, self._jobs = store, options, jobs
        self._is_precise, self._observer = is_precise, observer
        self._costs = Costs()
        self._capacity = Capacity(jobs)
        self._queue: deque[Job] = deque()
        self._later: list[Job] = []
        self._running: list[_Running] = []
        self._unfinished: Counter[str] = Counter()  # trials, by cell
        self._most_lanes = 0

    def run(self, plan: Sequence[PlannedCell]) -> None:
        self._store_unsupported([planned for planned in plan if planned.unsupported])
        supported = [planned for planned in plan if not planned.unsupported]
        stored = 0
        for planned in supported:
            trials = self._store.trials(planned.id)
            stored += len(trials)
            self._later += self._next_jobs(planned, trials)
            if trials and (cost := self._store.cost(planned.id)):
                self._costs.learn(planned, cost)
        self._observer.started(len(self._later), stored)
        try:
            while self._later:
                tries = min(job.tries for job in self._later)
                self._queue = self._in_order([job for job in self._later if job.tries == tries])
                self._later = [job for job in self._later if job.tries != tries]
                self._capacity = Capacity(self._jobs)
                if tries:
                    self._capacity.reduce(1 if tries == MAX_TRIES - 1 else self._most_lanes // 2)
                self._drain()
        finally:
            for running in self._running:
                running.attempt.close()

    def _store_unsupported(self, cells: list[PlannedCell]) -> None:
        def trial(planned: PlannedCell, run: int) -> Trial:
            skipped = planned.trial(run, self._options)
            skipped.outcome = Outcome(
                Status.UNSUPPORTED, planned.unsupported or "", started_at=now()
            )
            return skipped

        self._store.add(
            (planned.id, trial(planned, run), 0)
            for planned in cells
            for run in _missing_runs(planned.runs, self._store.trials(planned.id))
        )

    def _next_jobs(self, planned: PlannedCell, trials: Sequence[StoredTrial]) -> list[Job]:
        """With a stop rule, runs come one by one: none is left out for being slow to finish."""
        target = planned.runs
        if planned.precision_pct is not None:
            target = min(max(FIRST_RUNS, len(trials)), planned.runs)
            if not _missing_runs(target, trials) and not self._is_precise(planned, trials):
                target = min(target + 1, planned.runs)
        jobs = [Job(planned, run) for run in _missing_runs(target, trials)]
        self._unfinished[planned.id] += len(jobs)
        return jobs

    def _in_order(self, jobs: list[Job]) -> deque[Job]:
        """Each trial gets a random place in the part of the run where it can't hold up the end."""
        counts = Counter(job.planned for job in jobs)
        costs = {planned: self._costs.of(planned) for planned in counts}
        total_s = estimate_s(((costs[each], count) for each, count in counts.items()), self._jobs)
        shuffler = random.Random(self._options.seed)

        def place(job: Job) -> float:
            room = 1 - 2 * costs[job.planned].measured_s / total_s if total_s else 1
            return shuffler.random() * (max(room, 0.02) if self._jobs != 1 else 1)

        return deque(sorted(jobs, key=place))

    def _drain(self) -> None:
        while self._queue or self._running:
            self._admit()
            self._observer.tick(len(self._running))
            events = select.poll()
            for running in self._running:
                events.register(running.attempt.lane, select.POLLIN)
                if running.in_setup:
                    events.register(running.attempt.begun, select.POLLIN)
            ready = {descriptor for descriptor, _ in events.poll(500)}
            for running in list(self._running):
                running.in_setup &= running.attempt.begun not in ready
                has_ended = running.attempt.lane.fileno() in ready
                if has_ended or time.monotonic() > running.attempt.deadline:
                    self._running.remove(running)
                    with running.attempt:
                        self._collect(running.job, running.attempt, has_ended)

    def _next_that_fits(self) -> Job | None:
        """The first in the queue, or while that waits, another that won't keep it waiting."""
        running = [each.cost for each in self._running]
        in_setup = sum(each.in_setup for each in self._running)
        first = self._costs.of(self._queue[0].planned)
        if self._capacity.admits(first, running, in_setup):
            return self._queue[0]
        # What should still be running at the moment when the first can start.
        staying, start = sorted(self._running, key=lambda each: -each.ends_at), time.monotonic()
        while not self._capacity.admits(first, [each.cost for each in staying], 0):
            start = staying.pop().ends_at
        for job in itertools.islice(self._queue, 1, _LOOK_AHEAD):
            cost = self._costs.of(job.planned)
            if self._capacity.admits(cost, running, in_setup) and (
                _expected_end(cost) <= start
                or self._capacity.admits(first, [cost, *(each.cost for each in staying)], 0)
            ):
                return job
        return None

    def _admit(self) -> None:
        while self._queue and (job := self._next_that_fits()):
            self._queue.remove(job)
            cost = self._costs.of(job.planned)
            trial = job.planned.trial(job.run, self._options)
            attempt = Attempt(job.planned.experiment, trial, self._store.folder)
            self._running.append(_Running(job, attempt, cost, _expected_end(cost)))
            self._most_lanes = max(self._most_lanes, len(self._running))

    def _collect(self, job: Job, attempt: Attempt, has_ended: bool) -> None:
        def outcome() -> Outcome:
            if not has_ended:
                raise LabError(f"trial {attempt.trial.id} hung far beyond its time limit")
            return attempt.outcome()

        self._finish(job, attempt.trial, outcome)

    def _under_way(self) -> int:
        return len(self._running)

    def _finish(self, job: Job, trial: Trial, get_outcome: Callable[[], Outcome]) -> None:
        planned, tries = job.planned, job.tries + 1
        try:
            outcome = get_outcome()
        except LabError as error:
            # A mishap must not end a night's sweep. Tried again at once, a lasting fault soon does.
            if isinstance(error, DiskFull) or job.mishaps + 1 >= MAX_TRIES:
                raise
            mishap = Outcome(Status.INVALID, f"the lab failed: {error}", started_at=now())
            self._store.discard(trial.id, mishap)
            self._queue.appendleft(job._replace(mishaps=job.mishaps + 1))
            return

        assert outcome.cost is not None
        self._costs.learn(planned, outcome.cost)
        self._capacity.adapt(disturbed=outcome.status is Status.INVALID)
        if outcome.status is Status.INVALID and tries < MAX_TRIES:
            self._store.discard(trial.id, outcome)
            self._later.append(job._replace(tries=tries))
            self._observer.repeating(planned, trial)
            return
        self._store.add([(planned.id, trial, tries + job.mishaps)])
        self._unfinished[planned.id] -= 1
        if planned.precision_pct is not None and not self._unfinished[planned.id]:
            waiting = self._later if job.tries else self._queue  # fresh runs get all the lanes
            waiting.extend(self._next_jobs(planned, self._store.trials(planned.id)))
        left = len(self._queue) + self._under_way() + len(self._later)
        self._observer.finished(planned, trial, left)


def _expected_end(cost: Cost) -> float:
    return time.monotonic() + cost.setup_cpu_s + cost.measured_s


def _missing_runs(target: int, trials: Sequence[StoredTrial]) -> list[int]:
    done = {trial.run for trial in trials}
    return [run for run in range(1, target + 1) if run not in done]
