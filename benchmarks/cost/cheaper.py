"""The lab's own CPU time beside that of release 0.2, which it takes from the git history."""

import json
import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.common import new_folder, verdict
from benchmarks.cost.profiling import Profile, Sample
from quiclab import components

RELEASE = "2b0fb02"
GRID = "single_stream --preset paper --client curl --protocol h2,h3 --runs 1"
TUNNEL = "masque --mode datagram --size 10MB --loss 0 --jobs 1"
LINK = "single_stream --size 30MB --rate 120 --delay 5 --loss 0 --runs 3 --jobs 1"
_PROGRAMS = ("curl", "nginx", "envoy", "wrk:", "dog:", "AccessLog", "quiche")


def released(folder: Path) -> Path:
    folder.mkdir(parents=True)
    archive = subprocess.check_output(["git", "-C", components.ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    keeping = os.environ | {"QUICLAB_KEEP_COMMAND": "yes"}
    subprocess.run([folder / "setup.sh", "exercises"], env=keeping, check=True)
    return folder


def command(root: Path, words: str, out: Path) -> list[str | Path]:
    launcher = root / "experiments" / "_launch.py"
    return ["python3", "-B", launcher, "run", *words.split(), "--link=userspace", "--out", out]


def phases(profile: Profile) -> Counter[str]:
    samples = list(profile.samples())
    coordinator = next(each.process for each in samples if each.name.startswith("python"))

    def phase(sample: Sample) -> str:
        if sample.name.startswith(_PROGRAMS):
            return "programs"
        if not sample.name.startswith("python"):
            return "link" if sample.name == "quiclab-link" else "tools and kernel"
        if sample.process == coordinator:
            return "coordinator"
        return "lanes" if sample.thread == sample.process else "probe and sampler"

    return Counter(map(phase, samples))


def grid_s(root: Path, out: Path) -> float:
    profile = Profile(command(root, GRID, out), out.with_suffix(".perf"), 200)
    split = (f"{name} {n * profile.sample_s:.0f}" for name, n in phases(profile).most_common())
    print(f"{out.name}: {profile.cpu_s:.0f} CPU-s; sampled: {', '.join(split)}")
    return profile.cpu_s


def tunnel_s(root: Path, out: Path) -> float:
    """What a further trial adds, so that the command's start and its report don't count."""
    used_s = []
    for runs in 1, 3:
        words = f"{TUNNEL} --runs {runs}"
        used_s.append(
            Profile(command(root, words, out / str(runs)), out.with_suffix(".perf"), 1).cpu_s
        )
    return (used_s[1] - used_s[0]) / 2


def link_cores(root: Path, out: Path) -> float:
    subprocess.run(command(root, LINK, out), stdout=subprocess.DEVNULL, check=True)
    with closing(sqlite3.connect(out / "results.sqlite")) as store:
        audits = [json.loads(e)["audit"] for (e,) in store.execute("SELECT evidence FROM trials")]
    return float(sum(e["cpu_s"]["link"] for e in audits) / sum(e["span_s"] for e in audits))


def main() -> bool:
    folder = new_folder()
    roots, met = {"then": released(folder / RELEASE), "now": components.ROOT}, []
    for what, measure, most in (
        ("CPU-s for the grid", grid_s, 0.7),
        ("CPU-s for a tunnel's trial", tunnel_s, 0.35),
        ("cores for the link at 120 Mbit/s", link_cores, 0.7),
    ):
        then, now = (measure(e, folder / f"{measure.__name__}-{k}") for k, e in roots.items())
        met.append(verdict(f"{now:.3g} {what}, {now / then:.2f} of {then:.3g}", now <= most * then))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
