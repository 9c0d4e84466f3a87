"""From the system's bare Python to this checkout's `quiclab` command in the project's environment.

The command on the PATH runs this file; an experiment's script calls `launch`.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def launch(script: str) -> None:
    # Importing this file may have left a cache of root's, which the checkout's owner can't remove.
    owner = ROOT.stat()
    cache = ROOT / "experiments" / "__pycache__"
    if os.geteuid() == 0 and cache.is_dir():
        with suppress(OSError):
            os.lchown(cache, owner.st_uid, owner.st_gid)
    _hand_over(["run", Path(script).stem, *sys.argv[1:]])


def _hand_over(arguments: "list[str]") -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs under whatever the system has)
        sys.exit("quiclab: this needs Python 3.11 or later, as Debian 12 and Ubuntu 24.04 have")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(ROOT))
    from quiclab import components
    from quiclab.errors import exit_status

    def start() -> int:
        if arguments == ["setup", "--uninstall"]:
            sys.exit(components.setup(arguments[1:]))
        components.ensure(["python"], may_install="--no-setup" not in arguments)
        python = str(components.folders()["python"] / "bin" / "python")
        # Isolated, so that neither the working directory nor the environment can add other code.
        bootstrap = (
            "import sys; sys.path.insert(0, sys.argv.pop(1)); import cli.main as c; c.main()"
        )
        os.execv(python, [python, "-I", "-B", "-c", bootstrap, str(ROOT), *arguments])

    sys.exit(exit_status(start))


if __name__ == "__main__":
    _hand_over(sys.argv[1:])
