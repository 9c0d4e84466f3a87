"""What trials cost now, beside the first release on the same machine. It needs a git checkout.

A number after the folder replaces the grid's five runs.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from analysis.export import trials_frame
from benchmarks.common import QUICLAB, new_folder, verdict
from benchmarks.engine.speedup import COMMAND
from quiclab import components
from quiclab.engine.store import Store

FIRST_RELEASE = "4e96af0"
TUNNEL = "run masque --mode datagram --size 10MB --rate 10 --loss 0 --jobs 1 --runs 10"


class Spent(NamedTuple):
    wall_s: float
    cpu_s: float
    trials: Any
    repeated: int


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def spent(quiclab: list[str], command: str, out: Path) -> Spent:
    start, cpu_s = time.monotonic(), _children_cpu_s()
    argv = [*quiclab, *command.split(), "--out", str(out)]
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    took = time.monotonic() - start, _children_cpu_s() - cpu_s
    with Store(out) as store:
        found = Spent(*took, trials_frame(store), len(store.discarded()))
    print(
        f"{out.name}: {found.wall_s:.0f} s and {found.cpu_s:.0f} CPU-s for "
        f"{found.trials.time_s.sum():.0f} s of time_s; {found.repeated} tries repeated; "
        f"{found.trials.status.value_counts().to_dict()}",
        flush=True,
    )
    return found


def _first_release(folder: Path) -> list[str]:
    folder.mkdir(parents=True)
    git = ["git", "-C", str(components.ROOT), "archive", FIRST_RELEASE]
    archive = subprocess.run(git, check=True, capture_output=True).stdout
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive, check=True)
    setup = ["env", "QUICLAB_KEEP_COMMAND=1", str(folder / "setup.sh")]
    subprocess.run([*setup, "python", "network", "emulator", "nginx"], check=True)
    return [sys.executable, "-B", str(folder / "experiments" / "_launch.py")]


def main() -> bool:
    folder = new_folder()
    both = {"then": _first_release(folder / "checkout"), "now": QUICLAB}
    grid = COMMAND.replace("--runs 5", f"--runs {sys.argv[2]}") if sys.argv[2:] else COMMAND
    then, now = (spent(each, grid, folder / f"grid-{name}") for name, each in both.items())
    met = [
        verdict(f"the grid takes {share:.2f} of the {what}", share <= 0.5)
        for what, share in (("time", now.wall_s / then.wall_s), ("CPU", now.cpu_s / then.cpu_s))
    ]
    then, now = (spent(each, TUNNEL, folder / f"tunnel-{name}") for name, each in both.items())
    share = now.cpu_s / then.cpu_s
    met.append(verdict(f"the tunnel takes {share:.2f} of the CPU", share <= 0.5))
    is_sound = now.repeated <= 1 and bool((now.trials.status == "ok").all())
    return verdict(f"{now.repeated} of its tries were repeated", is_sound) and all(met)


if __name__ == "__main__":
    sys.exit(not main())
