"""Finding quiclab's own packages, whose plain names a user's files may have too."""

import hashlib
import importlib.machinery
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from quiclab import components
from quiclab.errors import BadInput

PACKAGES = ("analysis", "campaigns", "cli", "experiments", "hosts", "testbed", "topologies")
PARTS = (*PACKAGES, "quiclab", "setup.sh")

_put_aside: dict[str, ModuleType] = {}  # ours, while the user's have their names
_swapping = threading.RLock()


class _OursFirst:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in PACKAGES:
            return None
        return importlib.machinery.PathFinder.find_spec(name, [str(components.ROOT)])


def _is_taken(name: str) -> bool:
    """Whether `import NAME` gives something else than our package."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        origin = getattr(importlib.machinery.PathFinder.find_spec(name), "origin", None)
    return not origin or Path(origin).resolve().parent != components.ROOT / name


def _take_out(packages: list[str]) -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def own_packages() -> Iterator[None]:
    """Inside, `import analysis` is ours. Before and after, it is whatever it was for the user."""
    with _swapping:
        taken, finder = list(filter(_is_taken, PACKAGES)), _OursFirst()
        theirs = _take_out(taken)
        sys.modules.update({k: v for k, v in _put_aside.items() if k.partition(".")[0] in taken})
        sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        with _swapping:
            sys.meta_path.remove(finder)
            _put_aside.update(_take_out(taken))
            sys.modules.update(theirs)


def installed_copy() -> Path:
    """A checkout itself, or else a copy of the wheel's files beside the components.

    There, programs that drop root can read it, and none of the user's libraries lie beside it.
    """
    from quiclab.engine.folder import writing

    if (components.ROOT / "pyproject.toml").exists():
        return components.ROOT
    files = [
        path
        for part in PARTS
        for path in sorted([components.ROOT / part, *(components.ROOT / part).rglob("*")])
        if path.is_file() and "__pycache__" not in path.parts
    ]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    folder = components.cache().with_name(f"code-{digest[:12]}")
    if not folder.exists():
        if not (lock := folder.with_name("lock")).exists() and any(folder.parent.glob("*")):
            raise BadInput(f"{folder.parent} holds other things; set QUICLAB_HOME to a new folder")
        draft, mask = folder.with_name(f".{os.getpid()}.draft"), os.umask(0o022)
        try:
            with writing(folder):
                folder.parent.mkdir(parents=True, exist_ok=True)
                lock.touch()  # by which setup.sh knows the folder for its own
                for path in files:
                    target = draft / path.relative_to(components.ROOT)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, target)
                (draft / "setup.sh").chmod(0o755)
                draft.rename(folder)
        finally:
            os.umask(mask)
            shutil.rmtree(draft, ignore_errors=True)
    return folder
