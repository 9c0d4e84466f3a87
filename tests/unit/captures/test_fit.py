"""What `quiclab fit` makes of ping and iperf3, and that the lab takes what it writes."""

import tomllib

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.captures.inference import leaving, link
from benchmarks.captures.fuzz import check_any_input
from cli.main import dispatch
from quiclab.errors import BadInput
from tests.captures import pcap, seen_at

LINUX_PING = "".join(
    f"64 bytes from 192.0.2.1: icmp_seq={number} ttl=55 time={40 + number % 3}.2 ms\n"
    for number in range(1, 101)
    if number % 25
)
LINUX_PING += "100 packets transmitted, 96 received, 4% packet loss, time 99130ms\n"
WINDOWS_PING = 3 * "Reply from 192.0.2.1: bytes=32 time=40ms TTL=55\r\n" + "Request timed out.\r\n"


def iperf(*rates, head="[ ID] Interval           Transfer     Bitrate"):
    lines = [
        f"[  5]   {at}.00-{at + 1}.00   sec   488 KBytes  {e} Mbits/sec"
        for at, e in enumerate(rates)
    ]
    return "\n".join(
        [head, *lines, f"[  5]   0.00-{len(rates)}.00   sec  9 MBytes  1 Mbits/sec  receiver"]
    )


def fitted(folder, *contents, flags=()):
    paths = [folder / f"file{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert dispatch(["fit", *map(str, [*paths, "--out", folder / "case.toml", *flags])]) == 0
    assert dispatch(["sweep", str(folder / "case.toml"), "--dry-run"]) == 0
    assert dispatch(["advise", str(folder / "case-remedies.toml"), "--dry-run"]) == 0
    text = (folder / "case.toml").read_text()
    return tomllib.loads(text), {line.partition(" =")[0]: line for line in text.splitlines()}


def test_ping_and_iperf3_each_way_make_a_network(tmp_path):
    sending = iperf(9, 4.78, 4.78, 4.78, head="[ ID] Interval  Transfer  Bitrate  Retr  Cwnd")
    top, lines = fitted(tmp_path, LINUX_PING, iperf(3, 19.1, 19.1, 19.2), sending)
    assert (top["delay"], top["rate-down"], top["rate-up"], top["loss-down"]) == (20.1, 20, 5, 4)
    assert "only a bound" in lines["loss-down"] and "only a bound" not in lines["rate-down"]


def test_windows_saves_ping_in_its_own_way(tmp_path):
    top, _ = fitted(tmp_path, WINDOWS_PING.encode("utf-16"))
    assert (top["delay"], top["loss-down"], "rate-down" in top) == (20, 25, False)


def test_a_rate_that_varies_becomes_a_trace(tmp_path):
    top, _ = fitted(tmp_path, iperf(9.56, 9.56, 1.912, 9.56, 1.912))
    rows = (tmp_path / top["trace-down"]).read_text().split()[1:]
    assert [round(float(each.split(",")[1]), 1) for each in rows] == [10, 10, 2, 10, 2]


def test_a_short_capture_only_bounds_the_rate(tmp_path, exchanges, capsys):
    link, keys = exchanges["h3"]
    (tmp_path / "keys").write_text(keys)
    top, lines = fitted(
        tmp_path, pcap(seen_at("client", link)), flags=["--keys", tmp_path / "keys"]
    )
    assert top["delay"] == pytest.approx(20, rel=0.05)
    assert (top["sweep"][0]["protocol"], top["sweep"][0]["size"]) == ("h3", "30000B")
    assert "only a bound" in lines["rate-down"]
    assert "--beside results/case" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a shopping list", "no lines of ping or iperf3"),
        (iperf(50, 50, head="[ ID] Interval  Transfer  Bitrate  Total Datagrams"), "UDP was sent"),
    ],
)
def test_what_shows_no_network_is_refused(tmp_path, text, words):
    with pytest.raises(BadInput, match=words):
        fitted(tmp_path, text)


def test_somebody_elses_file_is_not_replaced(tmp_path):
    (tmp_path / "case.toml").write_text("runs = 3")
    with pytest.raises(BadInput, match="take another name"):
        fitted(tmp_path, LINUX_PING)
    assert (tmp_path / "case.toml").read_text() == "runs = 3"


@given(
    st.sampled_from([LINUX_PING[:200], iperf(1, 2)]),
    st.integers(0, 200),
    st.text("0123456789.-= \n", max_size=9),
)
def test_any_change_to_such_output_is_survived(text, at, more):
    check_any_input((text[:at] + more + text[at + 2 :]).encode())


def test_answers_that_a_paused_program_logs_at_once_are_no_faster_link():
    sent = numpy.arange(500) * 0.002
    through = sent + 0.1
    through[200:230] = through[230]
    rate = leaving._rate_of_queue(sent, through, numpy.full(500, 1250), link.Path(0.03, 0))
    assert rate == pytest.approx(625_000, rel=0.05)
