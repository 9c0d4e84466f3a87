"""How much faster than real time a large sweep runs, and how near that is to the floor."""

import resource
import subprocess
import sys
import time

from analysis.export import trials_frame
from benchmarks.common import QUICLAB, new_folder, verdict
from quiclab.engine.admission import cores
from quiclab.engine.store import Store

COMMAND = "run single_stream --preset paper --client curl --protocol h2,h3 --runs 5"


def main() -> bool:
    folder, start = new_folder(), time.monotonic()
    subprocess.run([*QUICLAB, *COMMAND.split(), "--out", str(folder)], check=True)
    wall_s = time.monotonic() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = usage.ru_utime + usage.ru_stime
    with Store(folder) as store:
        trials, repeated = trials_frame(store), len(store.discarded())

    measured_s, invalid = trials.time_s.sum(), (trials.status == "invalid").mean()
    print(f"{len(trials)} trials, {measured_s:.0f} s of time_s, in {wall_s:.0f} s with the report")
    print(
        f"floors: {cpu_s:.0f} CPU-s on {cores()} cores; longest trial {trials.wall_s.max():.0f} s"
    )
    print(f"statuses {trials.status.value_counts().to_dict()}; {repeated} tries were repeated")
    is_fast = verdict(f"1/{measured_s / wall_s:.1f} of real time", wall_s <= measured_s / 10)
    return verdict(f"{invalid:.1%} invalid", invalid < 0.02) and is_fast


if __name__ == "__main__":
    sys.exit(not main())
