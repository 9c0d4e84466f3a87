import json
import re
import select
import socket
import subprocess
import time
from pathlib import Path

import pytest

from campaigns import settings
from campaigns.catalogue import find
from hosts.clients.tunnels import TUNNEL_CLIENTS
from hosts.content.certificates import issue
from hosts.masque import program, proxy
from hosts.proxies import TUNNEL_PROXIES
from hosts.tunnel import QUICHE_TUNNEL
from quiclab.engine import linux
from quiclab.engine.lane import SCRATCH, in_lane
from quiclab.plan import make_plan
from quiclab.process import Command, Process, run
from quiclab.trial import Options, Status
from tests.helpers import one_trial


def fetch(folder, name="masque", **flags):
    # At a higher rate, four programs in Python would make each other wait on two slow cores.
    defaults = {"size": "300KB", "rate": 4, "loss": 0, "mode": "datagram"}
    outcome = one_trial(folder, name, **defaults | flags)
    assert (outcome.status, outcome.reason) == (Status.OK, "")
    return outcome


@pytest.mark.parametrize(
    "flags",
    [
        {"proxy": "envoy"},
        {"proxy": "aioquic", "client": "aioquic", "server": "aioquic"},
        {"client": "curl", "server": "nginx", "mode": "stream"},
        {"client": "chromium", "server": "nginx"},
        {"client": "quiche", "inner_connections": 3, "tunnel_cc": "none"},
        {"hops": 2, "rate": 2, "size": "100KB"},
        {"mode": "stream", "inner_size": 1380, "outer_size": 1280, "proxy": "aioquic"},
    ],
    ids=str,
)
def test_a_verified_file_comes_through_the_tunnel(tmp_path, flags):
    metrics = fetch(tmp_path, **flags).metrics
    # The tunnel takes two round trips to the proxy, and the download two to the origin.
    assert metrics["ttfb_s"] > 2 * 0.01 + 2 * 0.06
    assert metrics["connections"] == flags.get("inner_connections", 1)
    assert metrics["inner_rtt_median_ms"] > 60
    assert 3 < metrics["outer_overhead_pct"] < 12 * flags.get("hops", 1)
    if flags.get("server") == "nginx":
        (log,) = tmp_path.glob("trials/*/origin/access.log")
        assert json.loads(log.read_text())["from"] == "10.0.0.2"


@pytest.mark.parametrize(
    ("near", "far", "mode"),
    [
        ("aioquic", "quiche", "stream"),
        ("quiche", "aioquic", "datagram"),
        ("aioquic", "envoy", "datagram"),
    ],
)
def test_each_client_works_with_the_other_proxies(tmp_path, monkeypatch, near, far, mode):
    monkeypatch.setattr(type(TUNNEL_PROXIES[far]), "tunnel_client", near)
    fetch(tmp_path, proxy=far, mode=mode, size="100KB")
    (log,) = tmp_path.glob("trials/*/tunnel-to-proxy/output.log")
    assert ("quiche-tunnel" in log.read_text()) == (near == "quiche")


def test_without_a_tunnel_the_proxy_host_routes_tcp_too(tmp_path):
    flags = {"topology": "masque", "mode": "none", "protocol": "h2", "backhaul_delay": 25}
    assert int(fetch(tmp_path, "single_stream", size="1KB", **flags).metrics["time_s"] / 0.1) == 3


def test_a_tunnel_in_another_mode_fails_the_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("hosts.masque.session.ProxySession.uses_datagrams", False)
    outcome = one_trial(tmp_path, "masque", size="10KB", loss=0, mode="datagram", proxy="aioquic")
    assert outcome.reason == "the proxy did not tunnel in datagram mode"


@pytest.mark.parametrize("mode", ["datagram", "stream"])
def test_overhead_agrees_with_a_capture(tmp_path, mode):
    metrics = fetch(tmp_path, size="1MB", mode=mode, capture="pcap").metrics
    (capture,) = tmp_path.glob("trials/*/client/packets.pcap")
    with capture.open() as file:
        argv = ["tcpdump", "-nqr", "-", "host 10.0.0.2"]
        lengths = re.findall(r"length (\d+)", subprocess.check_output(argv, stdin=file, text=True))
    captured_pct = (sum(int(length) + 14 + 20 + 8 for length in lengths) - 1e6) / 1e4
    print(f"{metrics['overhead_pct']} % counted, {captured_pct} % captured")
    assert metrics["overhead_pct"] == pytest.approx(captured_pct, abs=0.5)
    keys = capture.with_name("tls.keys").read_text()
    assert keys.count("SERVER_TRAFFIC_SECRET_0") == 2  # the outer connection's, and the inner's


def test_stream_mode_hides_the_access_links_losses_from_the_origin(tmp_path):
    seen = {
        mode: fetch(tmp_path, mode=mode, loss_down=5, buffer="unbounded").metrics
        for mode in ("datagram", "stream")
    }
    assert seen["stream"]["outer_retransmit_pct"] > 1 > seen["datagram"]["outer_retransmit_pct"]
    assert seen["datagram"]["inner_loss_pct"] > seen["stream"]["inner_loss_pct"]


@pytest.mark.parametrize("flags", [{"client": "curl"}, {"client": "quiche", "mode": "stream"}])
def test_the_outer_connection_moves_and_the_inner_one_never_notices(tmp_path, flags):
    moving = {"topology": "masque", "protocol": "h3", "handover": "break", "move_after": "200KB"}
    outcome = fetch(tmp_path, "migration", size="1MB", **moving | flags)
    assert (outcome.metrics["migrated"], outcome.metrics["refetched_bytes"]) == (True, 0)
    (folder,) = tmp_path.glob("trials/*")
    assert "migrated to 10.0.2.2" in (folder / "tunnel-to-proxy" / "output.log").read_text()
    for name in ("origin", "client"):
        assert "migrated" not in (folder / name / "output.log").read_text()


def test_sizes_that_cannot_fit_are_unsupported_with_the_arithmetic():
    texts = {"mode": "datagram", "loss": "0", "outer-size": "1280"}
    (planned,) = make_plan([settings.request(find("masque"), texts)], Options())
    assert re.search(r"1280 inner bytes \+ 1 x 45 .* = 1325, .* has 1280", planned.unsupported)


@pytest.fixture(params=["quiche", "aioquic"])
def name(request):
    return request.param


def with_programs(name, work, targets, allowed, *flags):
    """On a lane's loopback: local port 5000 + n leads to the n-th target."""

    def in_place():
        run(["ip", "link", "set", "lo", "up"])
        (SCRATCH / "hosts").write_text("127.0.0.1 localhost\n")
        linux.mount(SCRATCH / "hosts", "/etc/hosts", flags=linux.MS_BIND)
        issued, binary = issue(SCRATCH / "tls", {"localhost": "127.0.0.1"}), QUICHE_TUNNEL.path()
        argv = ["proxy", "--listen=127.0.0.1:4443", f"--certificate={issued.certificate}"]
        argv += [f"--key={issued.key}", *flags, *(f"--allow={each}" for each in allowed)]
        far = Process(
            "proxy",
            Command([binary, *argv]) if name == "quiche" else Command(argv, entry=proxy.main),
        )
        argv = ["--mode=stream", f"--ca={issued.authority}"]
        for number, target in enumerate(targets):
            argv += ["--forward", f"127.0.0.1:{5000 + number}", target]
        near = Process("client", TUNNEL_CLIENTS[name].command(binary, "localhost:4443", argv))
        for each, port in (far, 4443), (near, 4999 + len(targets)):
            each.wait_until(lambda port=port: f":{port:04X} " in Path("/proc/net/udp").read_text())
        return work(near, far)

    return in_lane(in_place)


def udp_sockets():
    return len(Path("/proc/net/udp").read_text().splitlines()) - 1


def udp(host="127.0.0.1", port=0):
    opened = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    opened.bind((host, port))
    opened.settimeout(5)
    return opened


def test_the_proxy_answers_each_target_with_its_status(name):
    targets = ["127.0.0.1:7000", "localhost:7001", "[::1]:7002", "127.0.0.1:7003"]
    allowed = [*targets[:3], "nowhere.invalid:1", "10.0.0.1:1"]  # a lane has no route to that

    def work(near, _):
        ends = [udp(port=7000), udp("::", 7001), udp("::1", 7002)]
        sender = udp()
        for number in (3, 4, 5, 0, 1, 2, 6):
            count = len(near.last_lines(99))
            sender.sendto(b"hello", ("127.0.0.1", 5000 + number))
            near.wait_until(lambda count=count: len(near.last_lines(99)) > count)
        assert [end.recv(9) for end in ends] == [b"hello"] * 3
        return re.findall(r"^status (\d+)", near.log.read_text(), re.MULTILINE)

    everything = [*targets, *allowed[3:], targets[0]]
    statuses = with_programs(name, work, everything, allowed, "--max-tunnels=3")
    assert statuses == ["403", "502", "502", "200", "200", "200", "503"]


def test_the_socket_hears_only_its_target_and_lives_as_long_as_its_stream(name):
    def work(near, far):
        target, sender, stranger = udp(port=7000), udp(), udp()
        target.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
        for each in (sender, target):
            each.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 1)
        before = 5  # the test's three, and each program's own
        stranger.sendto(b"\xc0" + bytes(1300), ("127.0.0.1", 4443))
        stranger.sendto(b"\xc0\x1a\x2a\x3a\x4a\1d\1s" + bytes(1300), ("127.0.0.1", 4443))
        assert stranger.recv(99)[1:13] == b"\0\0\0\0\1s\1d\0\0\0\1"  # it offers version 1
        sender.sendto(b"hello", ("127.0.0.1", 5000))
        _, ((_, _, ecn),), _, outlet = target.recvmsg(9, 64)
        stranger.sendto(b"forged", outlet)
        target.sendto(b"answer", outlet)
        assert (sender.recv(9), ecn, udp_sockets()) == (b"answer", b"\0", before + 2)

        target.close()  # the proxy hears of it by ICMP
        sender.sendto(b"hello?", ("127.0.0.1", 5000))
        near.wait_until(lambda: "tunnel closed: reset" in near.log.read_text())
        assert udp_sockets() == before

        target = udp(port=7000)
        sender.sendto(b"again", ("127.0.0.1", 5000))
        assert target.recv(9) == b"again"
        near.stop(15)
        far.wait_until(lambda: udp_sockets() == before - 1)

    with_programs(name, work, ["127.0.0.1:7000"], ["127.0.0.1:7000"])


def test_the_proxy_never_fragments(name):
    def work(_, far):
        run(
            [
                "ip",
                "route",
                "add",
                "local",
                "127.0.0.9",
                "dev",
                "lo",
                "mtu",
                "1300",
                "table",
                "local",
            ]
        )
        target, sender = udp("127.0.0.9", 7000), udp()
        for size in (1400, 1200):
            sender.sendto(bytes(size), ("127.0.0.1", 5000))
        assert len(target.recv(2000)) == 1200
        time.sleep(0.05)
        assert not select.select([target], [], [], 0)[0]
        far.stop(15)
        return far.report(program.REPORT)["oversized"]

    assert with_programs(name, work, ["127.0.0.9:7000"], ["127.0.0.9:7000"]) == 1
