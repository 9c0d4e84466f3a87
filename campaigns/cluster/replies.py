"""What a worker sends back. It is JSON, and nothing of a worker's is ever unpickled."""

import base64
import json
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

from quiclab.engine.folder import replacing
from quiclab.errors import DiskFull, LabError
from quiclab.trial import Cost, Outcome, Status

_trusting: list[int] = []  # the threads that have connected to a cluster


@dataclass
class Reply:
    outcome: Outcome | LabError
    lanes: int  # that were in use
    files: dict[str, bytes] = field(default_factory=dict)

    def encode(self) -> bytes:
        files = {name: base64.b64encode(data).decode() for name, data in self.files.items()}
        if isinstance(self.outcome, LabError):
            outcome = {"error": str(self.outcome), "is_full": isinstance(self.outcome, DiskFull)}
        else:
            outcome = asdict(self.outcome)
        return json.dumps([outcome, self.lanes, files]).encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            fields, lanes, files = json.loads(data)
            files = {name: base64.b64decode(text) for name, text in files.items()}
            if "error" in fields:
                return cls(
                    (DiskFull if fields["is_full"] else LabError)(fields["error"]), int(lanes)
                )
            typed = {"status": Status(fields["status"]), "cost": Cost(**fields["cost"])}
            return cls(Outcome(**fields | typed), int(lanes), files)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise LabError("its answer can't be read") from None


def take_files(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    shutil.rmtree(folder, ignore_errors=True)
    return files


def put_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        if not Path(name).is_absolute() and ".." not in Path(name).parts:
            with replacing(folder / name) as draft:
                draft.write_bytes(data)


def _refuse_classes(event: str, arguments: tuple[str, ...]) -> None:
    is_foreign = (
        event == "pickle.find_class" and _trusting and threading.get_ident() not in _trusting
    )
    if is_foreign and arguments != ("builtins", "bytes"):
        # As for a class that is missing, which Dask survives.
        raise AttributeError(f"a worker sent a {'.'.join(arguments)}")


@cache
def _install_guard() -> None:
    sys.addaudithook(_refuse_classes)


@contextmanager
def only_plain_data() -> Iterator[None]:
    """Dask's threads unpickle results, their types and errors, whichever format they are told.

    Without a class or a function to look up, a pickle can't run anything.
    """
    _install_guard()
    _trusting.append(threading.get_ident())
    try:
        yield
    finally:
        _trusting.remove(threading.get_ident())
