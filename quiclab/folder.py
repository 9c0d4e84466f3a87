"""A results folder: who owns it, who may write it, and each trial's files."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from quiclab.errors import BadInput, DiskFull, LabError

STORE = "results.sqlite"
_OURS = ("trials.csv", "report.html", "figures", "tables", "trials")


def hand_over(path: Path) -> None:
    """Gives a file to the user who called sudo. Shared folders refuse, and need no change."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        with suppress(OSError, ValueError):
            os.lchown(path, int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", "-1")))


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        hand_over(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = DiskFull if error.errno in (errno.ENOSPC, errno.EDQUOT) else LabError
        raise kind(f"can't write {path}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with writing(path):
            make_folder(path.parent)
            yield draft
            hand_over(draft)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def require_writable(folder: Path) -> None:
    """Makes nothing that stays: it tries the nearest folder that exists."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        cause = "a file is in the way" if error.errno == errno.ENOTDIR else error.strerror
        raise BadInput(f"can't write in {folder} ({cause}); use another folder") from None


def require_usable(folder: Path) -> None:
    require_writable(folder)
    for name in _OURS:
        if (folder / name).exists() and not (folder / STORE).exists():
            raise BadInput(
                f"--out {folder}: it has a {name} but no {STORE}, and that would be overwritten; "
                "name another folder"
            )


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and keeps other runs out of it. The lock dies with us."""
    with writing(folder):
        make_folder(folder)
        lock = (folder / ".lock").open("a")
    with lock:
        hand_over(folder / ".lock")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(
                f"--out {folder}: another run is writing there; wait, or name another folder"
            ) from None
        yield


def keep_files(source: Path, target: Path) -> None:
    """Copies plain files with content. Unprivileged programs wrote them, so links stay behind."""
    with writing(target):
        make_folder(target)
        for entry in os.scandir(source):
            if entry.is_dir(follow_symlinks=False) and any(Path(entry).iterdir()):
                keep_files(Path(entry), target / entry.name)
            elif entry.is_file(follow_symlinks=False) and entry.stat().st_size:
                shutil.copyfile(entry, target / entry.name)
                hand_over(target / entry.name)
