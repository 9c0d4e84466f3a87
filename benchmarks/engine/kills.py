"""A sweep that is killed at 20 random moments and continued ends with every trial exactly once."""

import random
import subprocess
import sys
from collections import Counter

from analysis.export import rows
from benchmarks.common import QUICLAB, new_folder, verdict
from quiclab.engine.store import Store

KILLS = 20
RUNS = 50
COMMAND = f"run single_stream --size 10KB,100KB --loss 0 --delay 5 --runs {RUNS}"


def main() -> bool:
    folder, moments = new_folder(), random.Random(1)
    argv = [*QUICLAB, *COMMAND.split(), "--out", str(folder)]
    announced: list[str] = []
    kills = 0
    for turn in range(KILLS + 1):
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as sweep:
            try:
                output = sweep.communicate(
                    timeout=moments.uniform(0.2, 2.5) if turn < KILLS else None
                )[0]
            except subprocess.TimeoutExpired:
                sweep.kill()
                kills += 1
                output = sweep.communicate()[0]
        announced += [line.split()[1] for line in output.splitlines() if line.startswith("[")]

    with Store(folder) as store:
        stored = Counter(row["trial"] for row in rows(store))
        planned = Counter(f"{cell.id}-{run + 1}" for cell in store.cells() for run in range(RUNS))
    text = f"{kills} kills; {stored.total()} of {planned.total()} trials stored"
    text += f", {len(announced)} announced, {len(announced) - len(set(announced))} of them twice"
    is_exact = stored == planned and len(announced) == len(set(announced))
    return verdict(text, is_exact and kills == KILLS and sweep.returncode == 0)


if __name__ == "__main__":
    sys.exit(not main())
