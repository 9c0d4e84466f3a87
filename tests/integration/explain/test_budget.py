"""Delays that were planted land in their column, and the columns add up."""

import json

import pytest

from analysis.explain.causes import cause_of_budget
from analysis.explain.columns import BUDGET
from analysis.explain.packed import unpack
from benchmarks import witnesses
from benchmarks.planted import pausing
from quiclab.trial import Status
from testbed.download import download
from testbed.lab import Lab
from tests.helpers import one_trial

BOTH = pytest.mark.parametrize("protocol", ["h2", "h3"])
INNER = """from mininet.topo import Topo
class Inner(Topo):
    def build(self):
        self.addLink(self.addHost("client"), self.addHost("r1"))
        self.addLink("r1", self.addHost("origin"), delay="10ms", {})
"""


def fetch(folder, name="single_stream", trial=None, **flags):
    outcome = one_trial(folder, name, trial, **{"loss": 0} | flags)
    assert (outcome.status, outcome.reason) == (Status.OK, "")
    spent_s = sum(outcome.metrics[each] for each in BUDGET)
    assert spent_s == pytest.approx(outcome.metrics["time_s"], rel=0.01)
    return outcome


def cause(outcome):
    return cause_of_budget(outcome.evidence, outcome.metrics)


def test_an_outage_is_time_without_a_path(tmp_path):
    metrics = fetch(tmp_path, protocol="h2", size="1MB", schedule="500ms:outage=1s").metrics
    assert metrics["path_s"] == pytest.approx(1, rel=0.1)


def test_a_paused_server_is_the_programs_time(tmp_path):
    def paused(trial):
        with Lab(trial) as lab:
            download(lab, during=pausing(1))

    flags = {"protocol": "h3", "size": "600KB", "delay": 10, "queue": "20ms"}
    outcome = fetch(tmp_path, trial=paused, **flags)
    assert outcome.metrics["program_s"] == pytest.approx(1, rel=0.1)
    assert cause(outcome).name == "program"


@BOTH
def test_a_dropped_last_packet_is_recovery(tmp_path, protocol):
    flags = {"protocol": protocol, "size": "8500B", "rate_down": "500kbit", "delay": 150}
    whole = fetch(tmp_path, **flags)
    packets = unpack(whole.attachments["record.packets"])
    last_s = packets["sent_s"][packets["kind"] > 0].max()
    is_sent = (packets["is_down"] == 1) & (packets["sent_s"] <= last_s)
    is_waiting = is_sent & (packets["sent_s"] + packets["queue_s"] > last_s)
    # In bytes, since nginx sometimes sends h2's SETTINGS in a packet of their own. The file's last
    # packet has over 600 bytes, so it alone doesn't fit.
    room_bytes = int(packets["size_bytes"][is_waiting].sum()) - 450
    cut = fetch(tmp_path, queue_down=f"{room_bytes}B", capture="pcap", **flags).metrics
    assert (whole.metrics["recovery_s"], cut["lost_packets"]) == (0, 1)

    # What tshark sees the server send, and the link's rate, tell how long the link stood still
    # between the drop and the repair.
    (capture,) = tmp_path.glob("trials/*/packets.pcapng")

    def sent(only):
        only = f"(tcp.srcport == 443 || udp.srcport == 443) && ({only})"
        rows = witnesses.tshark(capture, "frame.time_relative", "frame.len", only=only)
        return [(float(at_s), int(size)) for (at_s,), (size,) in rows]

    ((dropped_s, _),) = sent('frame.comment contains "dropped"')
    with_body = sent("tcp.len > 500 || quic.stream.stream_id == 0")
    resent_s = min(at_s for at_s, _ in with_body if at_s > dropped_s)
    free_s = idle_s = 0
    for at_s, size in sent('frame.comment contains "arrived"'):
        if dropped_s < at_s <= resent_s:
            idle_s += max(at_s - free_s, 0)
        free_s = max(free_s, at_s) + size * 8 / 500e3
    assert resent_s - dropped_s > 0.3  # no sender can know of it within a round trip
    assert cut["recovery_s"] == pytest.approx(idle_s, abs=0.005)  # a full frame takes 0.024 s


@BOTH
def test_a_small_buffer_is_flow_control(tmp_path, protocol):
    flags = {"protocol": protocol, "size": "1MB", "rate": 20, "delay": 30}
    free, held = fetch(tmp_path, **flags).metrics, fetch(tmp_path, send_buffer="32KB", **flags)
    extra_s = held.metrics["time_s"] - free["time_s"]
    assert held.metrics["flow_control_s"] - free["flow_control_s"] == pytest.approx(
        extra_s, rel=0.1
    )
    assert cause(held).name == "flow_control"


def test_a_buffer_is_seen_behind_a_larger_first_fill(tmp_path):
    flags = {"protocol": "h2", "size": "700KB", "rate": 35, "delay": 41, "send_buffer": "40KB"}
    assert cause(fetch(tmp_path, **flags)).name == "flow_control"


def test_a_retry_is_a_round_trip_of_handshake(tmp_path):
    flags = {"protocol": "h3", "size": "4KB", "delay": 150, "stack": "published"}
    plain, retried = (fetch(tmp_path, study=each, **flags).metrics for each in ("liu", "galligan"))
    assert retried["handshake_s"] - plain["handshake_s"] == pytest.approx(0.3, rel=0.1)


def test_a_lost_first_packet_is_recovery_and_not_latency(tmp_path):
    outcome = fetch(tmp_path, protocol="h2", size="4KB", schedule_up="0s:loss=100+100ms:loss=0")
    assert outcome.metrics["recovery_s"] == pytest.approx(1, rel=0.1)
    assert cause(outcome).name == "recovery"


def test_a_window_that_the_handshake_cut_is_no_slow_start(tmp_path):
    """Chromium repeats its hello after 0.3 s, and nginx takes its own answer for lost."""
    outcome = fetch(tmp_path, protocol="h3", client="chromium", size="60KB", delay=180)
    metrics = outcome.metrics
    assert (metrics["lost_packets"], cause(outcome).name) == (0, "recovery")
    assert metrics["congestion_s"] > 3 * 0.36 > metrics["slow_start_s"]


def test_a_full_uplink_is_the_link_upwards(tmp_path):
    outcome = fetch(tmp_path, protocol="h2", size="3MB", rate_down=20, rate_up="100kbit", delay=20)
    assert (cause(outcome).name, "access link upwards" in cause(outcome).sentence) == ("link", True)
    kernels = sorted(size for _, size in outcome.series["in flight"])
    ours = outcome.evidence.packet_record.in_flight_bytes
    assert ours == pytest.approx(kernels[len(kernels) // 2], rel=0.3)
    assert ours > 100_000


def test_a_stall_for_want_of_credit_is_explained(tmp_path):
    """This curl overflows the uplink's queue, and never resends a lost MAX_STREAM_DATA."""
    flags = {"protocol": "h3", "size": "3MB", "loss": 0, "delay": 20, "timeout": 3}
    flags["client"] = "curl-openssl"
    outcome = one_trial(tmp_path, "single_stream", rate_down=20, rate_up="100kbit", **flags)
    assert outcome.timed_out
    assert "MAX_STREAM_DATA" in outcome.evidence.packet_record.ending
    assert "did not send it again" in outcome.evidence.packet_record.ending


@pytest.mark.parametrize("server", ["nginx", "caddy"])
def test_reordering_is_not_taken_for_loss(tmp_path, server):
    """This link loses nothing and sends the file within a round trip, so it is not the cause."""
    flags = {"protocol": "h3", "size": "300KB", "rate": 100, "delay": 20, "reorder_down": 10}
    outcome = fetch(tmp_path, server=server, capture="pcap", **flags)
    metrics, (capture,) = outcome.metrics, tmp_path.glob("trials/*/packets.pcapng")
    assert (cause(outcome).name, metrics["lost_packets"]) == ("reordering", 0)
    assert metrics["spurious_bytes"] == witnesses.counted_by_tshark(capture).resent_bytes > 0
    # In round trips: the handshake, five flights that double from 12 KB, and the link's own time.
    unhindered_s = (1 + 5 + 1) * 0.04
    assert metrics["congestion_s"] > metrics["time_s"] - unhindered_s > unhindered_s


@pytest.mark.parametrize(("link", "name"), [("loss=3", "loss"), ("bw=5", "link")])
def test_an_inner_link_is_named(tmp_path, link, name):
    (path := tmp_path / "inner.py").write_text(INNER.format(link))
    found = cause(fetch(tmp_path, protocol="h2", topology=path, rate=20, delay=10, size="1MB"))
    assert (found.name, "the link r1-origin" in found.sentence) == (name, True), found.sentence


@pytest.mark.parametrize("client", ["quiche", "wget-resume", "curl"])
def test_a_move_is_time_without_a_path_and_a_restart_wastes_what_had_come(tmp_path, client):
    flags = {"size": "1MB", "move_after": "500KB", "handover": "break", "outage": "300ms"}
    outcome = fetch(tmp_path, "migration", client=client, **flags)
    metrics = outcome.metrics
    assert metrics["stall_s"] > metrics["path_s"] > metrics["outage_s"] - 0.03
    assert metrics["wasted_s"] == pytest.approx(metrics["refetched_bytes"] * 8 / 9.5e6, abs=0.05)
    assert not cause(outcome).ignores_loss


def test_a_nats_drops_are_no_random_loss(tmp_path):
    flags = {"size": "1500KB", "move_after": "700KB", "handover": "rebind", "server": "aioquic"}
    outcome = fetch(tmp_path, "migration", client="aioquic", **flags)
    assert outcome.metrics["lost_packets"] > 0
    assert not cause(outcome).ignores_loss


@pytest.mark.parametrize("mode", ["datagram", "stream"])
def test_a_tunnels_inner_connection_is_read(tmp_path, mode):
    outcome = fetch(
        tmp_path, "masque", mode=mode, size="300KB", rate=4, loss_down=3, buffer="unbounded"
    )
    inner, outer = outcome.attachments["record.connections"]
    assert (inner["protocol"], outer["protocol"]) == ("h3", "tunnel")
    assert 300_000 < inner["stream_bytes"] < 301_000
    assert (inner["lost_packets"] > 0, outer["lost_packets"] > 0) == (mode == "datagram", True)


@BOTH
def test_only_h2s_streams_wait_behind_one_another(tmp_path, protocol):
    flags = {"protocol": protocol, "size": "20KB", "loss_down": 4, "delay": 10}
    assert (fetch(tmp_path, "multi_stream", **flags).metrics["blocked_s"] > 0) == (protocol == "h2")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("page_load", {"site": "login", "protocol": "h3", "loss": 0}),
        ("fairness", {"flows": "h1+h3", "duration": 2}),
    ],
)
def test_other_workloads_get_a_budget_for_each_connection(tmp_path, name, flags):
    outcome = one_trial(tmp_path, name, **flags)
    rows = outcome.attachments["record.connections"]
    assert len(rows) == 2
    assert all(row["link_s"] > 0 and row["handshake_s"] > 0.05 for row in rows)
    assert all(row["time_s"] <= outcome.evidence.audit.span_s + 0.01 for row in rows)


@BOTH
def test_without_keys_it_says_what_is_unknown(tmp_path, monkeypatch, protocol):
    monkeypatch.setattr(Lab, "capture_environment", lambda *_: {})
    outcome = one_trial(tmp_path, "single_stream", protocol=protocol, size="20KB", loss=0)
    assert cause(outcome).name == ("latency" if protocol == "h2" else "unknown")
    assert "no TLS keys" in cause(outcome).sentence
    assert ("link_s" in outcome.metrics) == (protocol == "h2")


def test_past_the_limit_a_part_is_read_and_no_budget_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr("topologies.link.userspace.most_bytes", lambda: 700_000)
    flags = {"protocol": "h3", "size": "1MB", "loss": 0, "delay": 5, "link": "userspace"}
    outcome = one_trial(tmp_path, "single_stream", **flags)
    assert (outcome.status, cause(outcome).name) == (Status.OK, "link")
    assert "only the first 0." in cause(outcome).sentence
    assert "link_s" not in outcome.metrics


def test_a_large_trial_stores_under_100_kb(tmp_path):
    flags = {"protocol": "h2", "size": "40MB", "rate": 200, "delay": 1, "jitter": 1, "loss": 0.1}
    outcome = fetch(tmp_path, **flags)
    stored = [outcome.metrics, outcome.evidence.as_stored(), outcome.series, outcome.attachments]
    assert len(json.dumps(stored, separators=(",", ":"))) < 100_000
    assert outcome.evidence.packet_record.shown_every > 1
