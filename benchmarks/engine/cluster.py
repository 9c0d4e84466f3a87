"""A sweep over TLS on three workers in namespaces of their own, through a kill and a restart."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import QUICLAB, new_folder, verdict
from quiclab.engine import linux
from quiclab.engine.lane import in_lane
from quiclab.errors import LabError
from topologies.nodes import ip

SCHEDULER = "10.9.0.1"
_NAMES = ("scheduler", "a", "b", "c", "stranger")


@dataclass
class Story:
    rows: list[tuple[str, int, str, str]]  # cell, run, status, machine
    stored_at_restart: int
    logs: dict[str, str]
    stranger_status: int


def _networks() -> dict[str, int]:
    """On one bridge with the lane's own, where the coordinator is."""
    ip(
        None,
        ["link set lo up", "link add name hub up type bridge", "address add 10.9.0.99/24 dev hub"],
    )
    networks = {}
    with Path("/proc/self/ns/net").open() as home:
        for number, name in enumerate(_NAMES, 1):
            linux.unshare(linux.CLONE_NEWNET)
            networks[name] = os.open("/proc/self/ns/net", os.O_RDONLY)
            linux.setns(home.fileno(), linux.CLONE_NEWNET)
            peer = f"peer name eth0 netns /proc/1/fd/{networks[name]}"
            ip(None, [f"link add name port{number} up master hub type veth {peer}"])
            own = ["link set lo up", "link set eth0 up", f"address add 10.9.0.{number}/24 dev eth0"]
            ip(networks[name], own)
    return networks


def _rows(out: Path) -> list[tuple[str, int, str, str]]:
    try:
        with closing(sqlite3.connect(f"file:{out / 'results.sqlite'}?mode=ro", uri=True)) as db:
            return db.execute("SELECT cell, run, status, machine FROM trials").fetchall()
    except sqlite3.OperationalError:
        return []


def play(folder: Path, trials: int) -> Story:
    """Call it in a lane, which ends all that it starts."""
    networks, out = _networks(), folder / "out"

    def start(name: str, *words: object) -> subprocess.Popen[bytes]:
        with linux.inside(networks.get(name)), (folder / f"{name}.log").open("a") as log:
            return subprocess.Popen([*QUICLAB, *map(str, words)], stdout=log, stderr=log)

    def logs() -> dict[str, str]:
        return {path.stem: path.read_text() for path in folder.glob("*.log")}

    def wait_until(is_there: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 60 + trials
        while not is_there():
            if time.monotonic() > deadline:
                raise LabError(f"the cluster is stuck: {logs()}")
            time.sleep(0.05)

    for name in ("ours", "theirs"):
        start("certificates", "certificates", folder / name).wait()
    tls = ["--tls", folder / "ours"]
    start("scheduler", "scheduler", SCHEDULER, *tls)
    wait_until(lambda: "listening" in logs()["scheduler"])
    workers = [
        start(name, "worker", SCHEDULER, *tls, "--name", name, "--jobs", 2) for name in "abc"
    ]
    stranger = start(
        "stranger", "worker", SCHEDULER, "--tls", folder / "theirs", "--name", "stranger"
    )
    wait_until(lambda: all("joined" in logs()[name] for name in "abc"))

    flags = ["--size=20KB", "--loss=0", "--delay=20,40", f"--runs={trials // 4}", "--timeout=20"]
    sweep = ["run", "single_stream", *flags, "--cluster", SCHEDULER, *tls, "--out", out]
    coordinator = start("coordinator", *sweep)
    wait_until(lambda: len(_rows(out)) >= trials // 4 and "c" in (row[3] for row in _rows(out)))
    workers[2].send_signal(signal.SIGKILL)
    wait_until(lambda: bool(re.search("c (has gone|failed)", logs()["coordinator"])))
    coordinator.send_signal(signal.SIGKILL)
    coordinator.wait()
    stored = len(_rows(out))
    coordinator = start("coordinator", *sweep)
    wait_until(lambda: None not in (coordinator.poll(), stranger.poll()))
    return Story(_rows(out), stored, logs(), stranger.wait())


def main() -> bool:
    (folder := new_folder()).mkdir(parents=True, exist_ok=True)
    story = in_lane(lambda: play(folder, 200))
    print(Counter(row[2:] for row in story.rows), f"; restarted at {story.stored_at_restart}")
    is_whole = len({row[:2] for row in story.rows}) == len(story.rows) == 200
    is_refused = story.stranger_status == 1 and "can't join" in story.logs["stranger"]
    return verdict("every trial once", is_whole) & verdict("the stranger is refused", is_refused)


if __name__ == "__main__":
    sys.exit(not main())
