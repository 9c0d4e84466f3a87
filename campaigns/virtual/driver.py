"""A process on one core, which runs trials in a kernel of its own and reads their packets."""

import os
import pickle
import socket
import time
from collections.abc import Mapping
from pathlib import Path

from campaigns.catalogue import source_of
from campaigns.cluster.replies import Reply, put_files
from campaigns.explaining import Reading
from campaigns.preparation import inputs_of
from campaigns.virtual import guest
from campaigns.virtual.kernel import BOOT_CPU_S, ORDER, RECORD, REPLY, Kernel, Stuck
from quiclab import components
from quiclab.engine.attempt import now
from quiclab.engine.folder import keep_files, remove_folder, writing
from quiclab.errors import LabError
from quiclab.plan import PlannedCell
from quiclab.trial import Cost, Options, Outcome, Status, Trial

# The CPU time for which the clock may stand: so much, and so many times a trial's guessed own.
_STANDING_S, _STANDING_TIMES = 10, 10


class Driver:
    def __init__(
        self, plan: Mapping[str, PlannedCell], options: Options, results: Path, memory_bytes: float
    ) -> None:
        self._plan, self._options, self._results = plan, options, results
        self._memory_bytes = memory_bytes
        self._kernel: Kernel | None = None

    def run(self, cell: str, run: int) -> Outcome | LabError:
        started_at, start = now(), time.monotonic()
        planned = self._plan[cell]
        trial = planned.trial(run, self._options)
        try:
            outcome = self._perform(planned, trial)
        except Stuck as reason:
            self.close()
            outcome = Outcome(Status.INVALID, str(reason), is_final=True)
        except LabError as error:
            self.close()
            return error
        outcome.started_at, outcome.machine = started_at, socket.gethostname()
        outcome.wall_s = round(time.monotonic() - start, 3)
        # What it costs the machine, where it keeps one core busy.
        memory_bytes = outcome.cost.memory_bytes if outcome.cost else 0
        outcome.cost = Cost(outcome.wall_s, outcome.wall_s, 0, memory_bytes)
        return outcome

    def close(self) -> None:
        if self._kernel:
            self._kernel.close()
        self._kernel = None

    def _perform(self, planned: PlannedCell, trial: Trial) -> Outcome:
        experiment, folder = planned.experiment, self._results / "trials" / trial.id
        if not self._kernel:
            self._kernel = Kernel(guest.__name__, self._memory_bytes)
            self._kernel.await_answer(BOOT_CPU_S)
        shared = self._kernel.folder
        order = guest.Order(
            source_of(experiment, "--clock virtual"),
            trial,
            inputs_of(experiment, trial.cell),
            str(Path.cwd()),
            components.folders(),
        )
        remove_folder(folder)  # an earlier try's
        with writing(shared):
            os.truncate(shared / RECORD, 0)
            (shared / ORDER).write_bytes(pickle.dumps(order))
        guess = experiment.cost(trial.cell)
        self._kernel.await_answer(_STANDING_S + _STANDING_TIMES * guess.measured_cpu_s)
        reply = Reply.decode((shared / REPLY).read_bytes())
        if isinstance(reply.outcome, LabError):
            raise reply.outcome
        trial.outcome = reply.outcome
        guest.take_record(shared / RECORD, trial)
        assert isinstance(experiment.afterwards, Reading)
        put_files(reply.files, folder)
        (captures := shared / "captures").mkdir()
        experiment.afterwards.read(trial, captures)
        keep_files(captures, folder)
        remove_folder(captures)
        return trial.outcome
