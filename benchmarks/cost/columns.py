"""The CPU columns against perf's samples, each server's figures, and how `capacity` scales."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.common import QUICLAB, new_folder, verdict
from benchmarks.cost.profiling import Profile
from quiclab.api import load, run

PATH = {"rate": "200", "delay": "5", "loss": "0", "queue": "50ms", "link": "userspace", "jobs": "1"}
ENDS = {"client": "curl", "server": "nginx"}


def agrees_with_perf(out: Path, protocol: str, offload: str) -> bool:
    """perf sees the kernel's work for a host as the link's writes to that host's descriptor."""
    flags = PATH | {"protocol": protocol, "offload": offload, "size": "100MB", "runs": "1"}
    argv = [*QUICLAB, "run", "single_stream", *(f"--{k}={v}" for k, v in flags.items())]
    profile = Profile([*argv, "--out", out], out.with_suffix(".perf"), 4000, has_stacks=True)
    names, writes = Counter[str](), Counter[int]()
    for each in profile.samples():
        names[each.name] += 1
        found = re.search(r"writev.*DI:(0x\w+)", each.text, re.DOTALL)
        if each.name == "quiclab-link" and found:
            writes[int(found[1], 16)] += 1
    (trial,), met = load(out).trials.to_dict("records"), []
    descriptors = sorted(each for each, _ in writes.most_common(2))  # the client's is opened first
    for (end, name), descriptor in zip(ENDS.items(), descriptors, strict=True):
        sampled = (names[name] + writes[descriptor]) * profile.sample_s / 0.1 / trial["tries"]
        ours = trial[f"{end}_cpu_s_per_gb"]
        told = f"{protocol}, offload {offload}, {end}: {ours:.2f} s/GB, and by perf {sampled:.2f}"
        met.append(verdict(told, abs(ours / sampled - 1) <= 0.15))
    return all(met)


def repeats(out: Path) -> bool:
    flags = PATH | {"server": "all", "protocol": "h2,h3", "offload": "no,yes", "size": "25MB"}
    trials = run("single_stream", exclude=(), out=out, report=False, runs=5, **flags)
    cells = trials[trials.status == "ok"].groupby(["protocol", "server", "offload"])
    columns = [f"{end}_cpu_s_per_gb" for end in ENDS]
    spread = cells[columns].std() / cells[columns].mean()
    table = cells[[*columns, "goodput_mbit"]].median().join(spread, rsuffix="_spread")
    print(table.assign(runs=cells.size()).round(2).to_string())
    steady = int((spread <= 0.1).to_numpy().sum())
    return verdict(f"{steady} of {spread.size} figures vary by under 10 %", steady == spread.size)


def capacity_cost(out: Path, clients: int) -> tuple[float, int]:
    argv = [*QUICLAB, "run", "capacity", f"--clients={clients}", "--runs=1", "--jobs=1"]
    began, process = (
        time.monotonic(),
        subprocess.Popen([*argv, "--out", out], stdout=subprocess.DEVNULL),
    )
    usage, took_s = os.wait4(process.pid, 0)[2], time.monotonic() - began
    shown = ["protocol", "status", "reason", "requests_per_s", "p99_ms", "connection_bytes"]
    print(load(out).trials[shown].to_string(index=False))
    return took_s, usage.ru_maxrss // 1024


def main() -> bool:
    (folder := new_folder()).mkdir(parents=True, exist_ok=True)
    cells = [(protocol, offload) for protocol in ("h2", "h3") for offload in ("no", "yes")]
    met = [agrees_with_perf(folder / "-".join(each), *each) for each in cells]
    met.append(repeats(folder / "servers"))
    few, many = (capacity_cost(folder / f"capacity-{each}", each) for each in (100, 1000))
    told = "100 clients take {:.0f} s and {} MB, and 1,000 take {:.0f} s and {} MB"
    is_linear = all(more <= 10 * less for less, more in zip(few, many, strict=True))
    return verdict(told.format(*few, *many), is_linear) and all(met)


if __name__ == "__main__":
    sys.exit(not main())
