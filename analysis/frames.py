"""A results folder as pandas frames, for `quiclab.load`."""

from collections.abc import Collection
from pathlib import Path

import pandas

from analysis.explain.columns import Kind
from analysis.explain.packed import is_packed, unpack
from analysis.export import trials_frame
from quiclab.engine.store import Store
from quiclab.errors import BadInput, suggest
from quiclab.record import Fate

# Attachments whose rows are stored as plain lists.
_COLUMNS = {
    "frames": ["at_s", "jpeg"],
    "stalls": ["start_s", "length_s"],
    "rungs": ["bitrate_mbit", "played_s"],
}


def require_results(folder: Path) -> None:
    with Store(folder):
        pass


def trials(folder: Path) -> pandas.DataFrame:
    with Store(folder) as store:
        frame = trials_frame(store)
    frame.attrs["folder"] = str(folder)
    return frame


def series(folder: Path, trial: str, name: str) -> pandas.DataFrame:
    with Store(folder) as store:
        store.require_trial(trial)
        found = store.series(trial)
    _require(name, found, f"trial {trial} has no series")
    return pandas.DataFrame(found[name], columns=["at_s", "value"])


def rows(folder: Path, trial: str, name: str) -> pandas.DataFrame:
    with Store(folder) as store:
        store.require_trial(trial)
        _require(name, store.attachment_names(trial), f"trial {trial} has no rows")
        stored = store.attachment(trial, name)
    if not is_packed(stored):
        return pandas.DataFrame(stored, columns=_COLUMNS.get(name))
    try:
        frame = pandas.DataFrame(unpack(stored))
    except ValueError as error:
        raise BadInput(f"trial {trial}'s {name} are damaged ({error})") from None
    for column, names in ("kind", Kind), ("fate", Fate):
        if column in frame:
            frame[column] = frame[column].map({each.value: each.name.lower() for each in names})
    return frame


def _require(name: str, known: Collection[str], lack: str) -> None:
    if name not in known:
        raise BadInput(f"{lack} called {name}; {suggest(name, known)}" if known else lack)
