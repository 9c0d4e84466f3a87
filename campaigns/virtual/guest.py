"""The first process of a virtual clock's kernel. It runs one trial at a time, each in a lane."""

import dataclasses
import functools
import json
import os
import pickle
import select
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from campaigns.catalogue import find
from campaigns.cluster.replies import Reply, take_files
from campaigns.explaining import Reading
from campaigns.preparation import inputs_of
from campaigns.virtual import boot
from campaigns.virtual.kernel import ANSWERED, BEAT, ORDER, RECORD, REPLY
from hosts import declared
from quiclab import components
from quiclab.engine.attempt import Attempt
from quiclab.errors import BadInput, LabError
from quiclab.record import LinkRecord, PacketRecord
from quiclab.trial import Outcome, Trial

_BEAT_S = 0.25
_TICKS_S = 0.512  # the kernel's coarse timers fall alike in trials that start this far apart

_find = functools.cache(find)


@dataclass(frozen=True)
class Order:
    source: str  # the experiment, as `find` takes it
    trial: Trial
    inputs: Mapping[str, str]  # the digests of the user's files when the run began
    folder: str  # that relative paths start from
    components: Mapping[str, Path]


def main() -> None:
    boot.mount()
    while True:
        print(ANSWERED, flush=True)
        while not (asked := (boot.SHARED / ORDER).read_bytes()):
            time.sleep(_BEAT_S)
        (boot.SHARED / ORDER).write_bytes(b"")
        order: Order = pickle.loads(asked)
        try:
            outcome: Outcome | LabError = _perform(order)
        except (BadInput, LabError, ValueError) as error:
            outcome = LabError(str(error))
        files = take_files(boot.TEMPORARY / "trials" / order.trial.id)
        (boot.SHARED / REPLY).write_bytes(Reply(outcome, 1, files).encode())


def _perform(order: Order) -> Outcome:
    components.FOLDERS.update(order.components)
    os.chdir(order.folder)
    declared.register(order.trial.options.declared)
    experiment, trial = _find(order.source), order.trial
    for name, digest in inputs_of(experiment, trial.cell).items():
        if order.inputs.get(name) != digest:
            raise LabError(f"{name} has changed since the run began")
    assert isinstance(experiment.afterwards, Reading)
    leave = functools.partial(_leave_record, experiment.afterwards.first)
    time.sleep(-time.monotonic() % _TICKS_S)
    with (
        Attempt(dataclasses.replace(experiment, afterwards=leave), trial, boot.TEMPORARY) as run,
        (boot.SHARED / BEAT).open("r+b", buffering=0) as beat,
    ):
        while not select.select([run.lane], [], [], _BEAT_S)[0]:
            os.pwrite(beat.fileno(), b"%.2f" % (now := time.monotonic()), 0)
            if now > run.deadline:
                raise LabError(f"trial {trial.id} hung far beyond its time limit")
        return run.outcome()


def _leave_record(first: Callable[[Trial], None], trial: Trial) -> None:
    """For reading outside, where that takes a fraction of the time."""
    first(trial)
    if not trial.packets:
        return
    record = trial.packets()
    links = [vars(each) | {"entries": len(each.entries)} for each in record.links]
    head = [trial.timed, links, record.keys, record.tunnels, sorted(record.clients)]
    with (boot.SHARED / RECORD).open("r+b") as file:
        file.writelines([json.dumps(head).encode() + b"\n", *(e.entries for e in record.links)])


def take_record(path: Path, trial: Trial) -> None:
    """Outside: gives the trial what its lane has left, if anything."""
    with path.open("rb") as file:
        if not (head := file.readline()):
            return
        timed, links, keys, tunnels, clients = json.loads(head)
        read = [LinkRecord(**each | {"entries": file.read(each["entries"])}) for each in links]
    record = PacketRecord(read, keys, tunnels, frozenset(clients))
    trial.packets, trial.timed = lambda: record, timed and tuple(timed)
