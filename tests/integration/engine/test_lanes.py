"""However a run ends, the machine is as it was and the finished trials are there."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from analysis.export import rows
from campaigns.catalogue import find
from cli.main import dispatch
from quiclab import components
from quiclab.engine.attempt import Attempt
from quiclab.engine.lane import in_lane, process_ids
from quiclab.engine.store import Store
from quiclab.errors import LabError
from quiclab.plan import Request, make_plan
from quiclab.process import run
from quiclab.trial import Options
from tests.helpers import QUICLAB, namespaces_below, processes_in


def machine_state():
    sysctls = ["net.core.rmem_max", "net.core.wmem_max", "net.ipv4.tcp_rmem", "kernel.pty.max"]
    sysctls += ["net.ipv4.tcp_congestion_control", "net.ipv4.ip_forward"]
    return (
        run(["ip", "-brief", "link"]),
        run(["ip", "netns"]),
        run(["sysctl", *sysctls]),
        Path("/proc/self/mounts").read_text(),
        Path("/etc/hosts").read_text(),
        Path("/run/lane").exists(),
    )


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_nothing_but_its_results(tmp_path, number, status):
    before = machine_state()
    flags = ["--client=curl", "--size=600KB", "--move-after=100KB", "--runs=20", "--jobs=3"]
    with subprocess.Popen(
        [*QUICLAB, "run", "migration", *flags, "--out", tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        # A shell has its background jobs ignore Ctrl-C, and these tests may be one.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as owner:
        announced = next(line.split()[1] for line in owner.stdout if line.startswith("[1/"))
        while "ovs-vswitchd" not in processes_in(lanes := namespaces_below(owner.pid)):
            time.sleep(0.05)
        # A terminal sends Ctrl-C to the whole group; SIGKILL comes to the owner alone.
        (os.killpg if number == signal.SIGINT else os.kill)(owner.pid, number)
        errors = owner.communicate(timeout=60)[1]
    assert owner.returncode == status
    assert "Traceback" not in errors
    assert ("To continue" in errors) == (number == signal.SIGINT)

    deadline = time.monotonic() + 20
    while processes_in(lanes) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert processes_in(lanes) == []
    assert machine_state() == before
    with Store(tmp_path) as store:
        statuses = {row["trial"]: row["status"] for row in rows(store)}
    assert statuses[announced] == "ok"
    assert set(statuses.values()) == {"ok"}


def test_ctrl_c_in_the_middle_of_a_fork_is_neither_printed_nor_lost():
    script = """
import os, signal, sys
from quiclab.errors import exit_status
from quiclab.engine.lane import in_lane
signal.signal(signal.SIGINT, signal.default_int_handler)
press = lambda: signal.raise_signal(signal.SIGINT)
os.register_at_fork(after_in_parent=press, after_in_child=press)
sys.exit(exit_status(lambda: in_lane(lambda: 0)))
"""
    argv = [sys.executable, "-c", script]
    done = subprocess.run(argv, cwd=components.ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("setting", ["yes", "No"])
def test_each_core_is_kept_awake_until_the_run_dies(tmp_path, monkeypatch, setting):
    monkeypatch.setenv("QUICLAB_KEEP_AWAKE", setting)

    def cores_of_loops():
        cores = []
        for pid in process_ids():
            with suppress(OSError):
                is_alive = Path(f"/proc/{pid}/cmdline").read_bytes()
                if is_alive and os.sched_getscheduler(pid) == os.SCHED_IDLE:
                    cores += os.sched_getaffinity(pid)
        return sorted(cores)

    def watch():
        argv = [*QUICLAB, "run", "single_stream", "--size=1KB", "--runs=99", "--out", tmp_path]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as owner:
            next(line for line in owner.stdout if line.startswith("[2/"))
            during = cores_of_loops()
            owner.kill()
        deadline = time.monotonic() + 20
        while cores_of_loops() and time.monotonic() < deadline:
            time.sleep(0.05)
        return during, cores_of_loops()

    assert in_lane(watch) == (sorted(os.sched_getaffinity(0)) if setting == "yes" else [], [])


def test_a_lane_has_its_own_processes_and_no_way_out():
    def look():
        return os.getpid(), run(["ip", "route"]), run(["ip", "-brief", "link", "show", "up"])

    assert in_lane(look) == (1, "", "")


def test_mininet_never_raises_the_machines_limits(monkeypatch):
    monkeypatch.setattr("mininet.net.fixLimits", lambda: 1 / 0)
    assert dispatch(["exec", "--", "true"]) == 0


def test_a_crash_in_a_lane_reaches_its_owner():
    with pytest.raises(LabError, match="ZeroDivisionError"):
        in_lane(lambda: 1 / 0)
    with pytest.raises(LabError, match="died with status 3"):
        in_lane(lambda: os._exit(3))


def test_a_link_that_cannot_be_shaped_is_an_error(tmp_path, monkeypatch):
    """With tc refusing, netem is as missing as it is from some kernels."""
    monkeypatch.setattr("topologies.link.netem._NO_LIMIT", "nonsense")
    options = Options(link="netem")
    (planned,) = make_plan(
        [Request(find("migration"), values={"client": "curl", "handover": "none"})], options
    )
    attempt = Attempt(planned.experiment, planned.trial(1, options), tmp_path)
    with attempt, pytest.raises(LabError, match="`tc -batch -` failed"):
        attempt.outcome()
