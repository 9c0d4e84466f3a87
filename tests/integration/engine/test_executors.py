"""Wherever a trial runs, it comes back with the same columns and the same cause."""

import platform

import pytest

import quiclab
from experiments import NAMES
from quiclab.engine.lane import in_lane
from tests.helpers import start_nodes

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs User-Mode Linux")

OUTAGE_S = 0.3
SWEEP = f"""
runs = 1
loss = 0
rate = 4
delay = 10
schedule = "0.25s:outage={OUTAGE_S}s"
"""
WITHOUT_BROWSER = {
    "single_stream": 'size = "800KB"\nprotocol = "h3"',
    "multi_stream": 'size = "200KB"\nstreams = 4\nclient = "curl"\nprotocol = "h2"',
    "throughput": 'size = "800KB"\nclient = "curl"\nprotocol = "h2"',
    "upload": 'size = "800KB"\nstack = "matched"\nprotocol = "h2"',
    "masque": 'size = "800KB"\nmode = "datagram"',
    "migration": 'size = "1200KB"\nmove-after = "600KB"\nclient = "aioquic"\nhandover = "break"',
    "requests": 'protocol = "h2"\nduration = 2\nper-second = 5\nsize = "1KB"',
    "fairness": 'flows = "h2+h2"\nduration = 3',
    "congestion": 'scenario = "deep"\nprotocol = "h2"\nduration = 2',
}
WITH_BROWSER = {
    "page_load": 'site = "note"\nprotocol = "h2"',
    "lighthouse": 'site = "note"\nprotocol = "h2"',
    "video": 'protocol = "h2"\nduration = 2\nsegment = 1',
}
WORKLOADS = WITHOUT_BROWSER | WITH_BROWSER


def sweep(folder, **flags):
    tables = (f'[[sweep]]\nexperiment = "{name}"\n{text}\n' for name, text in WORKLOADS.items())
    (folder / "all.toml").write_text(SWEEP + "".join(tables))
    quiclab.sweep(folder / "all.toml", out=folder / "out", report=False, **flags)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("here", "virtual", "worker")}

    def through_a_worker():
        start_nodes()
        sweep(folders["worker"], cluster="127.0.0.1")

    sweep(folders["here"])
    sweep(folders["virtual"], clock="virtual")
    in_lane(through_a_worker)
    return {
        name: quiclab.load(folder / "out").trials.set_index("experiment")
        for name, folder in folders.items()
    }


def test_no_workload_is_left_out():
    assert set(WORKLOADS) == set(NAMES) - {"capacity"}  # which has no use for an outage


@pytest.mark.parametrize("place", ["virtual", "worker"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_has_the_same_columns_and_cause(trials, name, place):
    here, there = trials["here"].loc[name], trials[place].loc[name]
    assert list(here.index) == list(there.index)
    assert (here.status, here.reason) == ("ok", "")
    if place == "virtual" and name in WITH_BROWSER:
        assert (there.status, "depends on CPU time" in there.reason) == ("unsupported", True)
        return
    assert (there.status, there.reason) == ("ok", "")
    assert set(there.dropna().index) == {
        each for each in here.dropna().index if place != "virtual" or "_cpu_" not in each
    }
    assert here.fillna("").limited_by == there.fillna("").limited_by


@pytest.mark.parametrize("place", ["here", "virtual", "worker"])
@pytest.mark.parametrize("name", ["single_stream", "multi_stream", "throughput", "upload"])
def test_a_transfer_that_fills_its_link_is_charged_with_the_outage(trials, name, place):
    trial = trials[place].loc[name]
    assert (trial.limited_by, trial.path_s) == ("link", pytest.approx(OUTAGE_S, abs=0.03))
