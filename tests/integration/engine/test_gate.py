"""The gate, the hunt and `congestion`, on the virtual clock."""

import json
import shlex
from xml.etree import ElementTree

import pytest

from hosts.servers import SERVERS
from quiclab.api import load
from tests.helpers import quiclab


def copy_of_quinn(folder, *flags):
    (script := folder / "server").write_text(
        f'#!/bin/sh\nexec {SERVERS["quinn"].build.path()} "$@" {shlex.join(flags)}\n'
    )
    script.chmod(0o755)
    (folder / "gate.toml").write_text('[server.new]\nlike = "quinn"\nbinary = "./server"\n')
    return folder / "gate.toml", "--base", "quinn", "--new", "new", "--out", folder / "out"


def test_the_gate_names_a_regression_and_passes_what_is_unchanged(tmp_path):
    done = quiclab(
        "gate",
        *copy_of_quinn(tmp_path, "--initial-window", "4"),
        "--only=short-100kb",
        "--budget=2m",
    )
    assert done.returncode == 1, done.stderr
    (scenario,) = json.loads((tmp_path / "out" / "gate.json").read_text())["scenarios"]
    assert scenario["status"] == "regressed"
    assert "more in slow start" in scenario["changes"][0]
    assert scenario["command"] in (tmp_path / "out" / "gate.md").read_text()
    assert ElementTree.parse(tmp_path / "out" / "junit.xml").getroot().get("failures") == "1"

    (tmp_path / "same").mkdir()
    done = quiclab(
        "gate", *copy_of_quinn(tmp_path / "same"), "--only=short-1kb,reload", "--budget=2m"
    )
    assert (done.returncode, "1 passed, 1 not applicable" in done.stdout) == (0, True), done.stdout


def test_an_untested_scenario_is_no_pass(tmp_path):
    done = quiclab("gate", *copy_of_quinn(tmp_path), "--only=short-1kb,deep", "--budget=1s")
    assert (done.returncode, "2 untested" in done.stdout) == (1, True), done.stdout + done.stderr


def test_congestion_gives_each_phase_its_figures(tmp_path):
    flags = "--clock=virtual", "--scenario=step-down", "--protocol=h2", "--runs=1", "--duration=6"
    assert quiclab("run", "congestion", *flags, "--out", tmp_path).returncode == 0
    (trial,) = load(tmp_path).trials.to_dict("records")
    assert trial["phase2_link_use_pct"] == pytest.approx(100, abs=2)
    # The queue keeps its bytes, which take ten times as long at a tenth of the rate.
    assert trial["phase1_queue_p95_ms"] < 61 < 300 < trial["phase2_queue_p95_ms"] < 610
