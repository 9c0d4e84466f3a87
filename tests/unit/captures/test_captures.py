"""One connection gives one answer, however it was captured."""

import gzip
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.explain.causes import cause_of_budget
from analysis.explain.columns import BUDGET
from benchmarks.captures.fuzz import check_any_input
from cli.main import dispatch
from quiclab.errors import BadInput
from tests import captures
from tests.captures import offloaded, pcap, pcapng, seen_at
from tests.unit.analysis.test_packets import DELAY_S, SIZE, read

BOTH = pytest.mark.parametrize("protocol", ["h2", "h3"])
OTHER_TRAFFIC = bytes(12) + b"\x08\x06" + bytes(28)


def budget(row):
    return {column: row[column] for column in BUDGET}


@BOTH
@pytest.mark.parametrize("end", ["client", "server"])
def test_either_end_gives_the_budget_of_the_full_record(exchanges, explained, protocol, end):
    link, keys = exchanges[protocol]
    outcome = read(link, keys)
    (truth,) = outcome.attachments["record.connections"]
    (row,) = explained(pcap(seen_at(end, link)), keys)["connections"]
    assert (row["protocol"], row["vantage"]) == (protocol, end)
    assert row["limited_by"] == cause_of_budget(outcome.evidence, {}).name
    assert (row["lost_packets"], row["resent_bytes"]) == (
        truth["lost_packets"],
        truth["resent_bytes"],
    )
    assert row["body_bytes"] == SIZE
    assert row["round_trip_ms"] == pytest.approx(2000 * DELAY_S, rel=0.05)
    assert budget(row) == pytest.approx(budget(truth), abs=0.006)
    assert {"link_s", "lost_packets"} <= set(row["inferred"])


@BOTH
@pytest.mark.parametrize(
    "write",
    [
        lambda frames: gzip.compress(pcap(frames)),
        lambda frames: pcap(frames, order=">", per_second=10**9),
        lambda frames: pcapng(frames),
        lambda frames: gzip.compress(pcapng(frames, order=">")),
        lambda frames: pcap(frames, captures.RAW),
        lambda frames: pcap(frames, captures.PPP),
        lambda frames: pcap(frames, captures.COOKED),
        lambda frames: pcap([each for each in frames for _ in range(2)], captures.COOKED_2),
        lambda frames: pcap(
            [(at, e[:12] + b"\x88\xa8\0\1\x81\0\0\2" + e[12:]) for at, e in frames]
        ),
        lambda frames: pcap(
            [e for at, frame in frames for e in ((at, OTHER_TRAFFIC), (at, frame))]
        ),
        lambda frames: pcap(offloaded(frames)),
    ],
)
def test_every_way_to_store_it_reads_alike(exchanges, explained, protocol, write):
    link, keys = exchanges[protocol]
    frames = seen_at("server", link)
    assert len(offloaded(frames)) < len(frames) - 10
    (plain,), (row,) = (explained(e, keys)["connections"] for e in (pcap(frames), write(frames)))
    assert (row["body_bytes"], row["lost_packets"]) == (SIZE, plain["lost_packets"])
    assert budget(row) == pytest.approx(budget(plain), abs=0.001)


def test_keys_may_be_inside_or_saved_on_windows(exchanges, explained, tmp_path):
    link, keys = exchanges["h3"]
    frames = seen_at("client", link)
    assert explained(pcapng(frames, keys))["connections"][0]["body_bytes"] == SIZE
    (tmp_path / "saved").write_text(keys.replace("\n", "\r\n"), encoding="utf-16")
    found = explained(pcap(frames), None, "--keys", tmp_path / "saved")
    assert found["connections"][0]["body_bytes"] == SIZE


@pytest.mark.parametrize(
    ("cut", "has_keys", "why"),
    [
        (pcap, False, "no TLS keys"),
        (lambda frames: pcap(frames, snap=96), True, "cut its packets short"),
        (lambda frames: pcap(frames[8:]), True, "began after"),
    ],
)
def test_what_cannot_be_decrypted_is_said(exchanges, explained, cut, has_keys, why):
    quic, tcp = (
        explained(cut(seen_at("client", link)), has_keys and keys)["connections"][0]
        for link, keys in map(exchanges.get, ("h3", "h2"))
    )
    assert (quic["limited_by"], quic["link_s"], why in quic["why"]) == ("unknown", None, True)
    assert quic["bytes"] > 0.8 * SIZE
    if "began" not in why:  # TCP's own header is enough
        assert (tcp["limited_by"], why in tcp["why"]) == ("latency", True)
        assert SIZE < tcp["body_bytes"] < SIZE + 1000


def test_a_packet_that_the_capture_missed_is_no_loss(exchanges, explained):
    link, keys = exchanges["h2"]
    frames = seen_at("server", link)
    (row,) = explained(pcap(frames[:-8] + frames[-7:]), keys)["connections"]
    assert (row["lost_packets"], row["limited_by"]) == (0, "latency")
    assert row["time_s"] == pytest.approx(link.last_s, abs=0.002)


def test_connections_come_largest_first_and_counted(exchanges, explained):
    frames = {name: seen_at("client", link) for name, (link, _) in exchanges.items()}
    found = explained(pcap(sorted(frames["h2"] + frames["h3"], key=lambda each: each[0])))
    counts = [(len(each), sum(len(frame) for _, frame in each)) for each in frames.values()]
    assert [(e["packets"], e["bytes"]) for e in found["connections"]] == counts
    assert (found["packets"], found["bytes"]) == tuple(map(sum, zip(*counts, strict=True)))


@pytest.mark.parametrize("write", [pcap, pcapng, lambda frames: gzip.compress(pcap(frames))])
def test_a_cut_file_gives_what_came_before(exchanges, explained, write):
    link, keys = exchanges["h3"]
    whole = write(seen_at("client", link))
    found = explained(whole[: len(whole) * 2 // 3], keys)
    assert re.match(r"Only \d+ packets could be read: .*cut short", found["notes"][0])
    assert 0 < found["connections"][0]["body_bytes"] < SIZE


def test_neither_the_page_nor_the_json_has_a_key_or_a_header(exchanges, explained, tmp_path):
    link, keys = exchanges["h3"]
    found = explained(pcapng(seen_at("client", link), keys), None, "--out", tmp_path / "page.html")
    shown = (tmp_path / "page.html").read_text() + str(found)
    assert "are inferred" in shown
    assert not any(word in shown for word in [*keys.split(), ":authority"])


@pytest.mark.parametrize(
    ("data", "flags", "words"),
    [
        (b"", [], "is not a pcap"),
        (b'{"log": {}}', [], "is not a pcap"),
        (b"\x1f\x8b" + bytes(30), [], "can't be read"),
        (pcap([(0, OTHER_TRAFFIC)]), [], "1 packet, and none of TCP or QUIC"),
        (pcap([]), ["--keys", __file__], "it has no TLS secrets"),
        (pcap([]), ["--connection", "0"], "from 1"),
        (pcap([]), ["1"], "--connection"),
    ],
    ids=range(7),
)
def test_bad_input_is_named(tmp_path, data, flags, words):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(BadInput, match=words):
        dispatch(["explain", str(tmp_path / "file"), *flags])


@BOTH
@given(
    write=st.sampled_from([pcap, pcapng]),
    dropped=st.sets(st.integers(0, 40), max_size=8),
    changes=st.lists(
        st.tuples(st.floats(0, 0.999), st.integers(0, 80), st.integers(0, 255)), max_size=6
    ),
)
@settings(max_examples=60)
def test_any_damage_is_survived(exchanges, protocol, write, dropped, changes):
    link, keys = exchanges[protocol]
    frames = [
        (at, bytearray(e))
        for row, (at, e) in enumerate(seen_at("client", link))
        if row not in dropped
    ]
    for share, at, byte in changes:
        frame = frames[int(share * len(frames))][1]
        frame[at % len(frame)] = byte
    data = bytearray(pcapng(frames, keys) if write is pcapng else pcap(frames))
    for share, _, byte in changes[:1]:
        data[int(share * len(data))] = byte
    check_any_input(bytes(data))
