import subprocess

import pytest

from quiclab.trial import Status
from testbed.download import download
from testbed.lab import Lab
from testbed.workloads.capacity import Step, next_rate
from tests.helpers import one_trial
from topologies.nodes import read_net

FAST = {"size": "5MB", "rate": 400, "delay": 2, "loss": 0, "link": "userspace"}
CROWD = {"clients": 30, "duration": 0.5, "server_cpu": 2}


def test_tcp_is_charged_for_its_kernels_work_and_the_link_is_not(tmp_path):
    outcome = one_trial(tmp_path, "single_stream", protocol="h2", **FAST)
    evidence, server_s = outcome.evidence, outcome.metrics["server_cpu_s_per_gb"] * 0.005
    kernel_s = evidence.links["client-origin up"].receiving_ns / 1e9
    assert 0 < kernel_s < evidence.audit.cpu_s["link"]
    assert server_s == pytest.approx(evidence.audit.cpu_s["origin"] + kernel_s, rel=0.2)
    assert outcome.metrics["client_cpu_s_per_gb"] > 0


@pytest.mark.parametrize(("protocol", "ip"), [("h2", 4), ("h2", 6), ("h3", 4), ("h3", 6)])
def test_with_offloads_hosts_see_batches_and_the_link_single_packets(tmp_path, protocol, ip):
    seen = {}

    def trial(trial):
        with Lab(trial) as lab:
            download(lab)
            for name in "origin", "client":
                row = read_net(lab.network.hosts[name].network, "dev").split("-eth0:")[1].split()
                seen[name] = int(row[9 if name == "origin" else 1])
        trial.note(seen=seen)

    flags = FAST | {
        "loss_down": 0.2,
        "offload": "yes",
        "protocol": protocol,
        "ip": ip,
        "capture": "pcap",
        "server": "quiche" if protocol == "h3" else "nginx",
    }
    outcome = one_trial(tmp_path, "single_stream", trial, **flags)
    assert (outcome.status, outcome.reason) == (Status.OK, "")
    link = outcome.evidence.links["client-origin down"]
    assert 0 < link.lost < 25
    assert link.sent_bytes / link.sent < 1515
    assert max(outcome.evidence.notes["seen"].values()) < 0.7 * link.sent
    checks = (f"-o{each}.check_checksum:TRUE" for each in ("ip", "tcp", "udp"))
    bad = " or ".join(f"{each}.checksum.status == 0" for each in ("ip", "tcp", "udp"))
    with next(tmp_path.glob("trials/*/server.pcap")).open() as capture:
        assert not subprocess.check_output(
            ["tshark", "-r-", *checks, "-Y", f"({bad}) and not (icmp or icmpv6)"], stdin=capture
        )


def test_a_handshake_costs_more_than_a_request(tmp_path):
    flags = {"protocol": "h3", "duration": 1, "delay": 2, "loss": 0, "link": "userspace"}
    warm, fresh = (
        one_trial(tmp_path, "requests", connection=e, **flags).metrics for e in ("warm", "fresh")
    )
    assert 0 < warm["server_cpu_ms_per_request"] < fresh["server_cpu_ms_per_handshake"]
    assert "server_cpu_ms_per_handshake" not in warm


@pytest.mark.parametrize("protocol", ["h2", "h3"])
def test_capacity_is_found_where_the_server_is_the_limit(tmp_path, protocol):
    outcome = one_trial(tmp_path, "capacity", protocol=protocol, latency=200, **CROWD)
    assert (outcome.status, outcome.reason) == (Status.OK, "")
    found = outcome.metrics
    used_pct = found["requests_per_s"] * found["server_cpu_ms_per_request"] / 10
    assert 1.3 < used_pct < 3.5
    assert (found["p99_ms"] <= 200, found["connection_bytes"] > 2000) == (True, True)


def test_capacity_fails_where_the_link_is_the_limit(tmp_path):
    outcome = one_trial(
        tmp_path, "capacity", protocol="h1", **CROWD | {"rate": 2, "server_cpu": 50}
    )
    assert "the link was the limit" in outcome.reason


def test_the_search_for_capacity_closes_in():
    for capacity in 5, 170, 4321:
        steps, rate = [], 200
        while rate:
            steps.append(
                Step(rate, rate <= capacity, *[0] * 4, 100 * rate / capacity, 0, 0, 0, 0, "")
            )
            rate = next_rate(steps)
        assert capacity / 1.06 <= max(e.per_second for e in steps if e.holds) <= capacity
        assert len(steps) < 12
