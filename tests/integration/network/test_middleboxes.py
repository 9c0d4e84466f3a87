"""IPv6, and what networks do to UDP."""

import pytest

from quiclab.trial import Status
from tests.helpers import one_trial

SMALL = {"size": "100KB", "delay": 10, "loss": 0, "protocol": "h3"}


def succeeded(folder, name="single_stream", **flags):
    outcome = one_trial(folder, name, **flags)
    assert (outcome.status, outcome.reason) == (Status.OK, "")
    return outcome


@pytest.mark.parametrize(
    ("topology", "protocol"), [("baseline", "h2"), ("proxy", "h3"), ("masque", "h3")]
)
def test_ipv6_is_on_the_wire(tmp_path, topology, protocol):
    flags = SMALL | {"topology": topology, "protocol": protocol, "rate": 4}
    succeeded(tmp_path, ip=6, capture="pcap", **flags)
    (capture,) = tmp_path.glob("trials/*/packets.pcapng")
    assert capture.read_bytes().count(b"\x86\xdd\x60") > 100e3 / 1500


def test_quic_moves_from_one_version_of_ip_to_the_other(tmp_path):
    flags = {"client": "aioquic", "server": "caddy", "size": "600KB", "move_after": "200KB"}
    assert succeeded(tmp_path, "migration", handover="break", next_ip=6, **flags).metrics[
        "migrated"
    ]


def test_a_black_hole_stops_quic_and_not_tcp(tmp_path):
    flags = SMALL | {"mtu_black_hole": 1200, "timeout": 1}
    assert one_trial(tmp_path / "h3", "single_stream", **flags).timed_out
    succeeded(tmp_path / "h2", **flags | {"protocol": "h2", "timeout": 20})


@pytest.mark.parametrize(("forgets_after", "is_moved"), [("100ms", True), ("5s", False)])
def test_a_nat_gives_an_idle_flow_a_new_port(tmp_path, forgets_after, is_moved):
    flags = {"per_second": 1.5, "duration": "1.4s", "delay": 10, "loss": 0, "protocol": "h3"}
    assert (
        succeeded(tmp_path, "requests", nat_timeout=forgets_after, **flags).metrics["answered"] == 2
    )
    (log,) = tmp_path.glob("trials/*/origin/output.log")
    assert ("quic migrated to path" in log.read_text()) == is_moved


@pytest.mark.parametrize(
    ("flags", "falls_back"),
    [
        ({}, False),
        ({"udp": "blocked"}, True),
        ({"schedule": "100ms:udp=blocked", "rate": 2, "client_timeout": "1s"}, True),
    ],
    ids=str,
)
def test_a_racing_client_falls_back_only_if_it_must(tmp_path, flags, falls_back):
    assert succeeded(tmp_path, discovery="race", **SMALL | flags).metrics["fell_back"] == falls_back


@pytest.mark.parametrize(("protocol", "round_trips"), [("h2", 3), ("h3", 1)])
def test_a_resumed_session_exists_for_both_protocols(tmp_path, protocol, round_trips):
    flags = {"size": "1KB", "delay": 50, "server": "caddy", "protocol": protocol}
    metrics = succeeded(tmp_path, resume_session="yes", **SMALL | flags).metrics
    assert (metrics["time_s"] // 0.1, metrics["early_data"]) == (round_trips, protocol == "h3")
