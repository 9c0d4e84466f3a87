"""The scheduler of a sweep whose lanes are on other machines."""

import json
import sys
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from campaigns.catalogue import source_of
from campaigns.cluster import load_dask, nodes
from campaigns.cluster.access import Access
from campaigns.cluster.replies import Reply, only_plain_data, put_files
from campaigns.cluster.runner import Order, Sweep
from quiclab.engine.pool import Job
from quiclab.engine.provenance import OF_THE_MACHINE
from quiclab.engine.scheduler import Observer, Scheduler, StopRule
from quiclab.engine.store import Store
from quiclab.errors import LabError
from quiclab.plan import PlannedCell
from quiclab.trial import Options, Outcome, Trial

_SPARE_JOBS = 2  # beyond its lanes, so that a worker never waits for the next
_LONELY_S = 600  # without a worker, after which the run stops
_POLL_S = 0.05
_FETCH_S = 60


@dataclass
class _Machine:
    name: str
    preparing: Any  # a future, until it has answered
    settings: dict[str, Any] | None = None  # once it is accepted
    lanes: int = 1
    jobs: dict[Any, Job] = field(default_factory=dict)  # by future
    held: deque[Job] = field(default_factory=deque)  # the rest of a comparison


class Cluster:
    def __init__(self, client: Any, sweep: Sweep) -> None:
        self.client, self._sweep = client, sweep
        self.settings: dict[str, Any] = {}  # that all have to share
        self.machines: dict[str, _Machine] = {}  # by address
        self._seen_at, self._looked_at = time.monotonic(), 0.0

    @property
    def ready(self) -> dict[str, _Machine]:
        return {address: each for address, each in self.machines.items() if each.settings}

    def submit(self, address: str, function: Any, argument: object) -> Any:
        return self.client.submit(function, argument, workers=[address], key=str(uuid.uuid4()))

    def fetch(self, future: Any) -> Any:
        """Its own `result` would wait for a dead worker to compute the answer again."""
        if future.status != "finished":
            raise LabError(f"its job ended as {future.status}; the worker's output may say why")
        try:
            got = self.client.sync(
                self.client.scheduler.gather, keys=[future.key], callback_timeout=_FETCH_S
            )
        except Exception:  # whatever Dask makes of a lost or unreadable answer
            got = {}
        if "data" not in got:
            raise LabError("its answer was lost")
        return got["data"][future.key]

    def drop(self, address: str) -> list[Job]:
        """Returns its jobs. If its worker is still there, it is admitted anew."""
        machine = self.machines.pop(address)
        orphans = [*machine.jobs.values(), *machine.held]
        self.client.cancel(list(machine.jobs))
        machine.jobs, machine.settings = {}, None
        return orphans

    def refresh(self) -> list[Job]:
        """Admits new workers. Returns the jobs of those that have gone."""
        if time.monotonic() - self._looked_at < 0.5:
            return []
        self._looked_at, orphans = time.monotonic(), list[Job]()
        try:
            present = self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]
        except (OSError, AttributeError, TimeoutError):
            raise LabError("the cluster's scheduler has gone") from None
        for address in self.machines.keys() - present.keys():
            _say(f"{self.machines[address].name} has gone; its trials run elsewhere")
            orphans += self.drop(address)
        for address in present.keys() - self.machines.keys():
            preparing = self.submit(address, nodes.prepare, self._sweep)
            self.machines[address] = _Machine(str(present[address]["name"]), preparing)
        for machine in self.machines.values():
            if machine.preparing and machine.preparing.done():
                self._judge(machine)
        if self.ready or any(each.preparing for each in self.machines.values()):
            self._seen_at = time.monotonic()
        elif self.machines:
            raise LabError("every worker was refused")
        elif time.monotonic() - self._seen_at > _LONELY_S:
            raise LabError(f"no worker has been there for {_LONELY_S} s")
        return orphans

    def _judge(self, machine: _Machine) -> None:
        future, machine.preparing = machine.preparing, None
        try:
            answer = json.loads(self.fetch(future))
        except (LabError, ValueError, TypeError) as error:
            answer = f"it failed ({error})"
        if not isinstance(answer, dict):
            _say(f"{machine.name} is refused: {answer}")
            return
        own = {name: value for name, value in answer.items() if name not in OF_THE_MACHINE}
        differing = [name for name in own if self.settings.get(name, own[name]) != own[name]]
        if differing:
            found = "; ".join(
                f"{name} is {own[name]}, not {self.settings[name]}" for name in differing
            )
            _say(f"{machine.name} is refused: {found}")
            return
        self.settings |= own
        machine.settings = answer

    def first_settings(self, stored: dict[str, Any]) -> dict[str, Any]:
        """A folder that has trials decides the versions, and otherwise the first worker does."""
        self.settings = {name: value for name, value in stored.items() if not name.startswith("--")}
        self.refresh()
        if not self.machines:
            _say("waiting for a worker")
        while not self.ready:
            time.sleep(_POLL_S)
            self.refresh()
        return self.settings


def _say(text: str) -> None:
    print(f"quiclab: {text}", file=sys.stderr, flush=True)


@contextmanager
def connect(
    access: Access, plan: Sequence[PlannedCell], options: Options, may_install: bool
) -> Iterator[Cluster]:
    experiments = {e.experiment.name: source_of(e.experiment, "--cluster") for e in plan}
    cells = {each.id: (each.experiment.name, each.values) for each in plan}
    load_dask(may_install=may_install)
    from distributed import Client

    nodes.quiet_dask()
    with only_plain_data():
        try:
            client = Client(access.url, security=access.security, timeout=10, set_as_default=False)
        except (OSError, RuntimeError) as error:
            raise LabError(
                f"--cluster {access.url} can't be reached ({error.__cause__ or error})"
            ) from None
        with client:
            yield Cluster(client, Sweep(experiments, cells, options, str(Path.cwd())))


class ClusterScheduler(Scheduler):
    def __init__(
        self,
        cluster: Cluster,
        store: Store,
        options: Options,
        is_precise: StopRule,
        observer: Observer,
    ) -> None:
        super().__init__(store, options, None, is_precise, observer)
        self._cluster = cluster

    def _in_order(self, jobs: list[Job]) -> deque[Job]:
        """The sides of a comparison stay together, run by run, and so go to one machine."""
        blocks: dict[object, list[Job]] = {}
        for job in super()._in_order(jobs):
            blocks.setdefault(_comparison(job), []).append(job)
        return deque(job for block in blocks.values() for job in block)

    def _under_way(self) -> int:
        return sum(len(each.jobs) + len(each.held) for each in self._cluster.machines.values())

    def _drain(self) -> None:
        while self._queue or self._under_way():
            self._queue.extendleft(reversed(self._cluster.refresh()))
            for address, machine in self._cluster.ready.items():
                while future := next((each for each in machine.jobs if each.done()), None):
                    self._take(address, machine, future)
                if machine.settings:
                    self._feed(address, machine)
            self._observer.tick(sum(len(each.jobs) for each in self._cluster.machines.values()))
            time.sleep(_POLL_S)

    def _feed(self, address: str, machine: _Machine) -> None:
        while len(machine.jobs) < machine.lanes + _SPARE_JOBS and (machine.held or self._queue):
            if not machine.held:
                block = _comparison(self._queue[0])
                while self._queue and _comparison(self._queue[0]) == block:
                    machine.held.append(self._queue.popleft())
            job = machine.held.popleft()
            order = Order(job.planned.id, job.run, job.tries)
            machine.jobs[self._cluster.submit(address, nodes.run_trial, order)] = job

    def _take(self, address: str, machine: _Machine, future: Any) -> None:
        try:
            reply = Reply.decode(self._cluster.fetch(future))
        except LabError as error:
            _say(f"{machine.name} failed ({error}); its trials run again")
            self._queue.extendleft(reversed(self._cluster.drop(address)))
            return
        job, machine.lanes = machine.jobs.pop(future), reply.lanes
        trial = job.planned.trial(job.run, self._options)
        self._finish(job, trial, self._unpack(machine, trial, reply))

    def _unpack(self, machine: _Machine, trial: Trial, reply: Reply) -> Outcome | LabError:
        if isinstance(reply.outcome, LabError):
            return reply.outcome
        put_files(reply.files, self._store.folder / "trials" / trial.id)
        assert machine.settings
        trial.outcome, reply.outcome.machine = reply.outcome, machine.name
        trial.note(machine={name: machine.settings[name] for name in OF_THE_MACHINE})
        return trial.outcome


def _comparison(job: Job) -> object:
    experiment = job.planned.experiment
    sides = (
        "client",
        experiment.contrast.column,
        *(e.column for e in experiment.factors if e.applies),
    )
    return experiment.name, job.run, tuple(v for k, v in job.planned.cell.items() if k not in sides)
