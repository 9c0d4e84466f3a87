"""The command that a wheel installs.

As root it runs a copy of itself from beside the components, in the pinned environment: programs
that drop root may not be able to read the user's, and results should not depend on its versions.
"""

import os
import sys

import cli.main
from quiclab.errors import exit_status
from quiclab.packages import installed_copy

_READING = [
    name for name, (module, _, _) in cli.main.COMMANDS.items() if module in ("analyse", "explain")
]
_WITHOUT_THE_LAB = (*_READING, "fit", "completion", "certificates", "doctor")


def _hand_over() -> int:
    launcher = installed_copy() / "experiments" / "_launch.py"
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


def read() -> None:
    """The command of quiclab-reader, which lacks the lab and most libraries."""
    try:
        cli.main.main()
    except ImportError as error:
        way_out = "quiclab-reader[report] writes reports, and quiclab itself does everything"
        print(f"quiclab: {error.name or 'a library'} is not installed; {way_out}", file=sys.stderr)
        sys.exit(2)
