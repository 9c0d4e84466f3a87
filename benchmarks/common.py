"""What the benchmarks share. Run each as: sudo quiclab python -m benchmarks.NAME [FOLDER]"""

import sys
import tempfile
from pathlib import Path

from quiclab import components

QUICLAB = [sys.executable, "-B", components.LAUNCHER]


def new_folder() -> Path:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="quiclab-"))
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} is not empty, and a continued run would spoil the figures")
    print(f"results in {folder}", flush=True)
    return folder


def verdict(what: str, is_met: bool) -> bool:
    print(f"{'met   ' if is_met else 'MISSED'} {what}", flush=True)
    return is_met
