"""`quiclab advise` and the report, as a user meets them."""

import json

import pytest

import quiclab as library
from benchmarks.browser import open_page
from tests.helpers import quiclab


def advised(folder, *flags):
    done = quiclab("advise", *flags, "--out", folder)
    assert done.returncode == 0, done.stderr
    assert "did not model" in (folder / "advice.html").read_text()
    return json.loads((folder / "advice.json").read_text())


@pytest.fixture(scope="module")
def far_download(tmp_path_factory):
    folder = tmp_path_factory.mktemp("far")
    (folder / "far.toml").write_text(
        'download = "1MB"\n[[segment]]\nshare = 1\nrate = 20\ndelay = 60'
    )
    return folder, advised(folder / "out", folder / "far.toml", "--budget", "200s")


def test_on_a_long_path_it_finds_nginxs_stream_buffer(far_download):
    folder, advice = far_download
    assert advice["verdict"] == "stay"
    assert 1 < advice["low"] <= advice["ratio"] <= advice["high"]
    assert advice["tasks"][0]["segments"][0]["cause"]["column"] == "flow_control_s"
    page = (folder / "out" / "advice.html").read_text()
    assert "doing and not HTTP/3" in page
    assert "on a 20 Mbit/s link and 60 ms delay each way" in page
    assert any("http3_stream_buffer_size" in (each["lines"] or "") for each in advice["remedies"])


def as_printed(remedy):
    """The flags that do to a fresh server what a remedy's text tells its reader to do."""
    if not remedy["changes"]:
        return {"server": remedy["title"].split()[2]}
    (change,) = remedy["changes"]
    assert change["where"] and change["price"]
    if "sysctl" in change["where"]:
        return {"cc": change["lines"].removeprefix("net.ipv4.tcp_congestion_control = ")}
    return {"server_directives": change["lines"]}


def assert_promises_hold(advice, folder, **network):
    def median_s(name, protocol, **flags):
        flags |= {"stack": "shipped", "runs": 3, "report": False, "seed": 9, **network}
        library.run("single_stream", out=folder / name, protocol=protocol, **flags)
        return library.load(folder / name).trials.time_s.median()

    for number, remedy in enumerate(advice["remedies"]):
        if remedy["status"] == "helped":
            protocol = "h" + remedy["title"][5]
            gain = median_s(str(number), protocol, **as_printed(remedy))
            gain /= median_s(protocol, protocol)
            # The interval is for a median of many runs, and a change under 2 % counts as none.
            assert remedy["low"] / 1.02 <= gain <= remedy["high"] * 1.02, remedy["title"]


def test_each_printed_remedy_gives_a_fresh_server_the_promised_gain(far_download, tmp_path):
    advice = far_download[1]
    (buffer,) = (each for each in advice["remedies"] if "buffer" in each["title"])
    assert "server block" in buffer["changes"][0]["where"]
    assert "of memory" in buffer["changes"][0]["price"]
    assert_promises_hold(advice, tmp_path, size="1MB", rate=20, delay=60, loss=0)


def test_a_first_try_that_times_out_is_no_load(tmp_path):
    flags = ["--download=5MB", "--audience=dsl", "--timeout=1s"]
    assert quiclab("advise", *flags, "--out", tmp_path).returncode == 1
    assert json.loads((tmp_path / "advice.json").read_text())["ground"] == "unmeasured"


def test_where_nothing_loads_it_stops_and_claims_nothing(tmp_path):
    flags = ["--download=20KB", "--audience=cable", "--server-directives=return 403"]
    done = quiclab("advise", *flags, "--out", tmp_path)
    page = (tmp_path / "advice.html").read_text()
    assert (done.returncode, len(library.load(tmp_path).trials)) == (1, 2)
    assert "Nothing could be measured" in page and "answered 403" in page
    assert "We measured" not in page and "confidence" not in page


def test_the_same_command_goes_on_from_what_is_there(far_download):
    folder, advice = far_download
    assert advised(folder / "out", folder / "far.toml", "--budget", "200s") == advice


def test_nobody_is_told_to_switch_where_udp_is_blocked(tmp_path):
    flags = ["--download", "20KB", "--audience", "cable", "--blocked-udp", "100%"]
    advice = advised(tmp_path, *flags)
    assert (advice["verdict"], advice["ground"]) == ("no_difference", "blocked")


def test_a_report_works_in_a_browser(far_download):
    folder = far_download[0] / "out"
    assert quiclab("report", folder).returncode == 0
    seen = open_page(folder / "report.html", "report_page.mjs")
    assert (seen["errors"], seen["requests"], seen["overflows"]) == ([], [], [0, 0])
    assert seen["answer_ends"] < 900
    assert seen["dot"]["opened"].split()[:3] == [
        "Close",
        "Trial",
        f"{seen['dot']['tip'][0].strip()}:",
    ]
    assert "on a busy link" in seen["dot"]["opened"]
    first, last = seen["table"]["firsts"]
    assert first < last
    assert seen["table"]["rows"][0] > seen["table"]["rows"][1] > 0
