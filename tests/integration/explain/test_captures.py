"""Real programs' captures and logs, against what the lab knows of the same trials."""

import json
import tomllib
from pathlib import Path

import pytest

import quiclab as library
from analysis.captures.explanation import explain, sightings
from analysis.captures.files import read_file, read_keys
from analysis.explain.causes import cause_of_budget
from benchmarks.browser import open_page
from benchmarks.captures.causes import ENDS
from campaigns.fit import captures
from campaigns.fit.estimates import best
from hosts import browser
from tests.helpers import one_trial, quiclab


def captured(folder, **flags):
    flags = {"size": "700KB", "rate": 20, "delay": 15, "loss": 0, "capture": "pcap"} | flags
    outcome = one_trial(folder, "single_stream", **flags)
    return cause_of_budget(outcome.evidence, {}).name, next(folder.glob("trials/*"))


def largest(path, keys=None):
    return explain(sightings(read_file(path, read_keys(keys)))[0])


@pytest.mark.parametrize(
    ("flags", "cause", "fitted"),
    [
        ({"protocol": "h2", "rate": 5}, "link", {"rate-down": 5}),
        ({"protocol": "h3", "loss_down": 4}, "loss", {}),
        ({"protocol": "h3", "reorder_down": 4, "size": "400KB"}, "reordering", {}),
        ({"protocol": "h3", "send_buffer": "20KB"}, "flow_control", {}),
        (
            {"protocol": "h2", "rate": 50, "policer_down": "4:60KB", "size": "1MB", "cc": "bbr"},
            "loss",
            {"policer-down": 4},
        ),
    ],
    ids=str,
)
def test_each_end_alone_shows_the_cause_and_the_network(tmp_path, flags, cause, fitted):
    truth, files = captured(tmp_path, **flags)
    assert truth == cause
    for end, name in ENDS.items():
        found = largest(files / name, files / "client/tls.keys")
        network = {
            k: float(str(v.value).split(":")[0])
            for k, v in best(captures.of_network(found)).items()
            if k in ("delay", *fitted)
        }
        assert (found.vantage, found.cause.name) == (end, cause)
        assert network == pytest.approx({"delay": 15, **fitted}, rel=0.1)


@pytest.mark.parametrize(("client", "server"), [("quiche", "aioquic"), ("gtlsclient", "ngtcp2")])
def test_the_programs_own_qlogs_show_it_too(tmp_path, client, server):
    flags = {"client": client, "server": server, "protocol": "h3", "capture": "qlog", "rate": 5}
    truth, files = captured(tmp_path, **flags)
    found = [largest(each) for each in files.glob("*/*qlog")]
    assert {(each.vantage, each.cause.name) for each in found} == {
        ("client", truth),
        ("server", truth),
    }
    assert pytest.approx(5, rel=0.1) in [each.rate_mbit for each in found]


def test_chromiums_netlog_shows_it_too(tmp_path, monkeypatch):
    flag = "--log-net-log=net.json"
    monkeypatch.setattr(browser, "COMMON_FLAGS", [*browser.COMMON_FLAGS, flag])
    truth, files = captured(tmp_path, client="chromium", protocol="h3", rate=5, size="1500KB")
    found = largest(next(files.glob("*/net.json")))
    assert (found.cause.name, found.rate_mbit) == (truth, pytest.approx(5, rel=0.1))
    assert found.path.trip_s == pytest.approx(0.03, rel=0.1)


def test_a_capture_is_fitted_reproduced_and_shown_beside_that(tmp_path):
    _, files = captured(tmp_path, protocol="h3", stack="shipped", delay=40)
    given = [files / "server.pcap", "--keys", files / "client/tls.keys"]
    assert quiclab("fit", *given, "--out", tmp_path / "case.toml").returncode == 0
    assert tomllib.loads((tmp_path / "case.toml").read_text())["delay"] == pytest.approx(
        40, rel=0.05
    )
    library.sweep(tmp_path / "case.toml", out=tmp_path / "again", runs=1, report=False)
    flags = "--beside", tmp_path / "again", "--out", tmp_path / "page.html", "--json"
    (row,) = json.loads(quiclab("explain", *given, *flags).stdout)["connections"]
    seen = open_page(
        tmp_path / "page.html",
        "read_page.mjs",
        str(Path(__file__).parents[1] / "workloads" / "any"),
    )
    assert (row["limited_by"], seen["errors"]) == ("flow_control", [])
    assert any(each.startswith("The reproduction agrees") for each in seen["story"])
