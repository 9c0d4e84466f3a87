"""The record against the links' own counters, on whichever back end `auto` takes."""

import shutil
from collections import Counter

import pytest

from analysis.explain.packed import unpack
from campaigns.api import run
from quiclab.trial import Status
from tests.conftest import faults_of_the_reader
from tests.helpers import one_trial


def test_each_drop_has_its_reason(tmp_path):
    flags = {"size": "150KB", "rate": 2, "delay": 10, "loss": 0, "loss_down": 5, "queue": "4p"}
    outcome = one_trial(tmp_path, "single_stream", protocol="h2", timeout=60, **flags)
    assert (outcome.status, outcome.reason) == (Status.OK, "")
    drops = Counter({why: count for _, _, why, count in outcome.evidence.packet_record.drops})
    link = outcome.evidence.links["client-origin down"]
    # The counters go on for a moment after the last byte.
    assert drops["random loss"] == pytest.approx(link.lost, abs=1)
    assert drops["a full queue"] == link.dropped > 0
    packets = unpack(outcome.attachments["record.packets"])
    is_full = (packets["fate"] == 1) & (packets["size_bytes"] == 1514)
    unqueued_s = (packets["flight_s"] - packets["queue_s"])[is_full]
    assert unqueued_s.min() == pytest.approx(0.01 + 1514 * 8 / 2e6, abs=0.001)
    assert outcome.metrics["link_s"] > 150e3 * 8 / 2e6


def test_a_fault_of_the_reader_leaves_users_their_time_and_fails_a_test(tmp_path, monkeypatch):
    monkeypatch.setattr("analysis.explain.trial.read_traffic", lambda *_, **__: 1 / 0)
    flags = {"size": "1KB", "loss": 0, "protocol": "h2"}
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        one_trial(tmp_path, "single_stream", **flags)

    out = tmp_path / "out"
    (trial,) = run("single_stream", out=out, runs=1, report=False, **flags).itertuples()
    faults = list(faults_of_the_reader(out))
    shutil.rmtree(out)  # or the whole session would fail
    assert (trial.time_s > 0, trial.limited_by, len(faults)) == (True, "unknown", 1)
