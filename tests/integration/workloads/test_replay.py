"""A recording's page loads as it did, and only its owner's hosts change."""

import pytest

from benchmarks.browser import open_page
from quiclab.process import run
from quiclab.trial import Status
from testbed.workloads import page
from tests.helpers import one_trial, quiclab
from tests.sites import timed, write_timed


def load(folder, site, **flags):
    outcome = one_trial(folder, "page_load", site=site, **{"loss": 0, "delay": 5} | flags)
    assert (outcome.status, outcome.reason) == (Status.OK, "")
    return outcome


def protocols(outcome):
    return {row["url"].split("/")[2]: row["protocol"] for row in outcome.attachments["requests"]}


@pytest.mark.parametrize(
    ("flags", "own", "second"),
    [
        ({"protocol": "h2", "server": "caddy"}, "h2", "h2"),
        ({"protocol": "h3", "own_hosts": "shop.test,two.test"}, "h3", "h3"),
        ({"protocol": "h3", "discovery": "dns", "udp": "blocked"}, "h2", "h2"),
    ],
    ids=str,
)
def test_third_parties_keep_their_protocols(tmp_path, flags, own, second):
    versions = {"one": "http/1.1", "two": "h2", "three": "h3"}
    others = [timed(f"https://{name}.test/x", 50, version=each) for name, each in versions.items()]
    site = write_timed(tmp_path, timed("https://shop.test/", version="http/1.1"), *others)
    assert protocols(load(tmp_path, site, **flags)) == {
        "shop.test": own,
        "one.test": "http/1.1",
        "two.test": second,
        "three.test": "h2" if "udp" in flags else "h3",
    }


def test_an_https_record_brings_h3_to_the_first_request(tmp_path):
    outcome = load(tmp_path, "note", protocol="h3", discovery="dns", delay=100)
    assert outcome.attachments["requests"][0]["protocol"] == "h3"


def test_hosts_that_shared_a_connection_do_so_again(tmp_path):
    shared = {"connection": "7", "serverIPAddress": "192.0.2.1"}
    entries = timed("https://shop.test/", **shared), timed("https://i.shop.test/x", 50, **shared)
    assert (
        load(tmp_path, write_timed(tmp_path, *entries), protocol="h3").metrics["connections"] == 1
    )


def test_forced_h3_asks_for_many_images_at_once_as_a_real_visit_does(tmp_path):
    """Without Alt-Svc, Chromium had six under way at a time, and h3 took twice as long as h2."""
    rows = load(tmp_path, "icons", protocol="h3", delay=100).attachments["requests"]
    rows = [each for each in rows if "ended_s" in each]
    assert max(sum(e["sent_s"] <= r["sent_s"] < e["ended_s"] for e in rows) for r in rows) > 30


def test_a_pages_trial_names_the_late_request_and_ends_at_the_load_event(tmp_path):
    site = write_timed(
        tmp_path,
        timed("https://shop.test/", timings={"connect": 20}),
        timed("https://shop.test/slow.png", 30, timings={"wait": 1520}),
        timed("https://widget.test/survey.png", 3000, size=3_000_000),
        load_ms=2000,
    )
    flags = "--protocol=h2", "--loss=0", "--delay=5", "--runs=1", "--out", tmp_path / "out"
    assert quiclab("run", "page_load", "--site", site, *flags).returncode == 0
    assert "last waited for shop.test/slow.png" in (tmp_path / "out" / "report.html").read_text()
    assert quiclab("explain", tmp_path / "out", "--out", tmp_path / "page.html").returncode == 0
    seen = open_page(tmp_path / "page.html", "read_page.mjs", __file__)
    assert (seen["errors"], seen["panels"][0]) == ([], "requests")
    (told,) = (each for each in seen["story"] if each.startswith("The load, at "))
    assert 1.5 < float(told.split()[3]) < 2.5  # with the survey it would take over 4 s
    assert "waited for shop.test/slow.png over h2" in told
    assert "s waiting for the first byte" in told


def test_a_moves_trial_tells_when_it_was_and_how_long_validation_took(tmp_path):
    flags = "--client=aioquic", "--handover=break", "--size=1500KB", "--move-after=700KB"
    assert quiclab("run", "migration", *flags, "--runs=1", "--out", tmp_path).returncode == 0
    assert quiclab("explain", tmp_path, "--out", tmp_path / "page.html").returncode == 0
    seen = open_page(tmp_path / "page.html", "read_page.mjs", __file__)
    (told,) = (each for each in seen["story"] if each.startswith("The client's move began at "))
    assert 0.6 < float(told.split()[5]) < 1.3
    assert float(told.partition("validation took ")[2].split()[0]) >= 50  # a round trip
    assert {"move", "path validated", "first data on the new path"} <= set(seen["marks"])
    assert (seen["errors"], seen["is_reset"], seen["scrolls"]) == ([], True, True)


def test_only_the_sites_own_server_gets_its_congestion_control(tmp_path, monkeypatch):
    def collect(workload, original=page._PageLoad.collect):
        hosts = workload.lab.network.hosts
        listed = {name: run(["ss", "-tinHO"], hosts[name].network) for name in ("origin", "client")}
        workload.trial.note(**listed)
        original(workload)

    monkeypatch.setattr(page._PageLoad, "collect", collect)
    site = write_timed(tmp_path, timed("https://shop.test/"), timed("https://other.test/x", 50))
    notes = load(tmp_path, site, protocol="h2", cc="bbr").evidence.notes
    served = {(":443 " in line, " bbr " in line) for line in notes["origin"].splitlines()}
    assert served == {(True, True), (False, False)}
    assert " cubic " in notes["client"] and " bbr " not in notes["client"]
