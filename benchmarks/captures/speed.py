"""A trial of 1 GB, and its capture's reading against tshark's and against a tenth of it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import QUICLAB, new_folder, verdict
from campaigns.api import run


class Took(NamedTuple):
    seconds: float
    memory_bytes: int


def took(argv: list[str | Path], output: Path, source: Path) -> Took:
    began = time.monotonic()
    with output.open("wb") as file, source.open("rb") as given:
        process = subprocess.Popen(argv, stdin=given, stdout=file, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{argv} failed")
    return Took(time.monotonic() - began, 1024 * usage.ru_maxrss)


def compare(files: Path) -> bool:
    whole, tenth, keys = (files / "client" / e for e in ("packets.pcap", "tenth.pcap", "tls.keys"))
    with whole.open("rb") as file:
        tenth.write_bytes(file.read(whole.stat().st_size // 10))
    small, ours = (
        took([*QUICLAB, "explain", each, "--keys", keys, "--json"], files / "ours", each)
        for each in (tenth, whole)
    )
    found = json.loads((files / "ours").read_text())
    theirs = took(
        ["tshark", "-n", "-r", "-", "-o", f"tls.keylog_file:{keys}"], files / "theirs", whole
    )
    with (files / "theirs").open("rb") as lines:
        is_equal = sum(1 for _ in lines) == found["packets"]
    (own,) = found["connections"]
    print(own["protocol"], f"{found['packets']:,} packets", f"{found['bytes']:,} bytes", own["why"])
    met = [
        verdict(
            f"{ours.seconds:.1f} s against tshark's {theirs.seconds:.1f}",
            ours < theirs and is_equal,
        ),
        verdict(f"{ours.memory_bytes / 1e6:.0f} MB of memory", ours.memory_bytes < 1e9),
        verdict(f"a tenth takes {small.seconds:.1f} s", ours.seconds < 12 * small.seconds),
    ]
    return all(met)


def main() -> bool:
    folder = new_folder()
    flags: dict[str, Any] = {"size": "950MB", "rate": 400, "delay": 5, "loss": 0, "jobs": 1}
    flags["link"] = "userspace"
    trials = run(
        "single_stream", out=folder, protocol="h2,h3", runs=1, capture="pcap", report=False, **flags
    )
    met = [verdict("both trials have a budget", bool(trials.link_s.notna().all()))]
    return all(met + [compare(folder / "trials" / each) for each in trials.trial])


if __name__ == "__main__":
    sys.exit(not main())
