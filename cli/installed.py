"""The command that a wheel installs.

As root it runs a copy of itself from beside the components, in the pinned environment: programs
that drop root may not be able to read the user's, and results should not depend on its versions.
"""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import cli.main
from quiclab import components
from quiclab.errors import BadInput, exit_status
from quiclab.folder import writing

PARTS = ("analysis", "cli", "experiments", "hosts", "quiclab", "testbed", "topologies", "setup.sh")
_WITHOUT_THE_LAB = ("report", "export", "compare", "completion", "certificates", "doctor")


def _copy() -> Path:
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
        with writing(folder):
            for path in files:
                (target := draft / path.relative_to(components.ROOT)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copyfile(path, target)
            (draft / "setup.sh").chmod(0o755)
            draft.rename(folder)
            lock.touch()  # by which setup.sh knows the folder for its own
        os.umask(mask)
    return folder


def _hand_over() -> int:
    launcher = _copy() / "experiments" / "_launch.py"
    os.environ["QUICLAB_KEEP_COMMAND"] = "yes"  # the one on the PATH may be pip's own
    os.execv(sys.executable, [sys.executable, "-I", "-B", str(launcher), *sys.argv[1:]])


def main() -> None:
    words = sys.argv[1:]
    is_harmless = (
        not words
        or words[0] in _WITHOUT_THE_LAB
        or {"--help", "--version", "--uninstall"} & set(words[:3])
    )
    if is_harmless or os.geteuid() != 0:
        cli.main.main()
    else:
        sys.exit(exit_status(_hand_over))
