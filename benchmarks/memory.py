"""The coordinator's memory for 100,000 trials: 100 in each cell, and then one, the worst case.

It plans and starts a real sweep. Rather than wait a day, it then fills the folder with copies of
one stored trial, and has the same command open the full folder and write its table and report.
"""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

from benchmarks.common import QUICLAB, new_folder, verdict

LIMIT_MB = 300


def peak_mb(argv: list[str], *, interrupt: bool) -> float:
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        for line in process.stdout:
            if interrupt and line.startswith("[20/"):
                process.send_signal(signal.SIGINT)
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == (130 if interrupt else 0)
    return usage.ru_maxrss / 1000


def main() -> bool:
    folder, met = new_folder(), []
    for runs, sizes in ((100, 5), (1, 500)):
        out = folder / f"runs-{runs}"
        flags = [f"--size={','.join(f'{size + 1}KB' for size in range(sizes))}", "--loss=0"]
        flags += [f"--delay={','.join(str(delay / 10) for delay in range(100))}", f"--runs={runs}"]
        argv = [*QUICLAB, "run", "single_stream", *flags, f"--out={out}"]
        running_mb = peak_mb(argv, interrupt=True)
        with closing(sqlite3.connect(out / "results.sqlite")) as store, store:
            store.execute(_FILL, [runs])
        ending_mb = peak_mb(argv, interrupt=False)
        text = f"{100_000 // runs} cells: {running_mb:.0f} MB running, {ending_mb:.0f} MB reporting"
        met.append(verdict(text, max(running_mb, ending_mb) < LIMIT_MB))
    return all(met)


_FILL = """
WITH RECURSIVE runs(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM runs WHERE number < ?)
INSERT OR IGNORE INTO trials
SELECT id || '-' || number, id, number, seed, status, reason, timed_out, tries, started_at, wall_s,
    invocation, metrics, cost, evidence
FROM cells, runs, (SELECT * FROM trials WHERE status = 'ok' LIMIT 1)
"""

if __name__ == "__main__":
    sys.exit(not main())
