"""The coordinator's memory for 100,000 trials: 100 in each cell, and then one, the worst case.

It plans and starts a real sweep. Rather than wait a day, it then fills the folder with copies of
one stored trial, and has the same command open the full folder.
"""

import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from benchmarks.common import QUICLAB, new_folder, verdict

LIMIT_MB = 300


def peak_mb(argv: list[str], until: str) -> float:
    """Its peak so far, when it prints this line. Then it is interrupted."""
    with subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as run:
        assert run.stdout
        next(line for line in run.stdout if line.startswith(until))
        status = Path(f"/proc/{run.pid}/status").read_text()
        run.send_signal(signal.SIGINT)
        run.communicate()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1000


def main() -> bool:
    folder, met = new_folder(), []
    for runs, sizes in ((100, 5), (1, 500)):
        out = folder / f"runs-{runs}"
        flags = [f"--size={','.join(f'{size + 1}KB' for size in range(sizes))}", "--loss=0"]
        flags += [f"--delay={','.join(str(delay / 10) for delay in range(100))}", f"--runs={runs}"]
        argv = [*QUICLAB, "run", "single_stream", *flags, f"--out={out}"]
        running_mb = peak_mb(argv, "[20/")
        with closing(sqlite3.connect(out / "results.sqlite")) as store, store:
            store.execute(_FILL, [runs])
        ending_mb = peak_mb(argv, "0 trials to run")
        text = (
            f"{100_000 // runs} cells: {running_mb:.0f} MB at first, {ending_mb:.0f} MB when full"
        )
        met.append(verdict(text, max(running_mb, ending_mb) < LIMIT_MB))
    return all(met)


_FILL = """
WITH RECURSIVE runs(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM runs WHERE number < ?)
INSERT OR IGNORE INTO trials
SELECT id || '-' || number, id, number, seed, status, reason, timed_out, tries, started_at, wall_s,
    invocation, metrics, cost, evidence, machine
FROM cells, runs, (SELECT * FROM trials WHERE status = 'ok' LIMIT 1)
"""

if __name__ == "__main__":
    sys.exit(not main())
