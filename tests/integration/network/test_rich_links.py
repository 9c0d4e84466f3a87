"""Links beyond rate, delay and loss, measured from outside, on both clocks."""

import itertools
import re
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from benchmarks.links import numbered
from quiclab.engine import linux
from quiclab.process import Command
from testbed.tools import traffic
from topologies.nodes import read_net

FRAME_S = 1514 * 8 / 10e6


def flow(rate_mbit, duration_s, linger_s=0.15, **flags):
    flags = {name.replace("_", "-"): value for name, value in flags.items()}
    return traffic.on_link(
        flags, lambda lab: numbered.udp_flow(lab, rate_mbit, duration_s, linger_s), seed=1
    )


def delays_ms(arrivals):
    return [1000 * (each.arrived_s - each.sent_s - FRAME_S) for each in arrivals]


def steady_mbit(arrivals, start_s, end_s):
    """A median over many spans, so that a pause of the machine at one's end doesn't count."""
    moments = [each.arrived_s for each in arrivals if start_s <= each.arrived_s < end_s]
    half = len(moments) // 2
    span_s = statistics.median(b - a for a, b in zip(moments, moments[half:], strict=False))
    return half * 1514 / 125_000 / span_s


def overtakers(arrivals):
    return sum(first.number > second.number for first, second in itertools.pairwise(arrivals))


@pytest.mark.parametrize("reorders", ["no", "yes"])
def test_jitter_spreads_the_delay_and_reorders_only_if_asked(reorders):
    arrivals = flow(2, 1, delay=20, jitter=10, jitter_reorders=reorders)
    delays = sorted(delays_ms(arrivals))
    assert 10 <= delays[0] < 15
    assert 27 < delays[-10] < 31
    assert bool(overtakers(arrivals)) == (reorders == "yes")


def test_reordered_frames_skip_the_delay():
    arrivals = flow(5, 1, delay=20, reorder=25)
    assert 0.15 < sum(each < 10 for each in delays_ms(arrivals)) / len(arrivals) < 0.35
    assert overtakers(arrivals) > 20


def test_bursts_have_their_mean_length_and_loss():
    numbers = [each.number for each in flow(40, 1.5, rate=100, delay=1, loss_down=20, burst=4)]
    bursts = [gap for a, b in itertools.pairwise(numbers) if (gap := b - a - 1)]
    assert statistics.fmean(bursts) == pytest.approx(4, rel=0.25)
    assert sum(bursts) / numbers[-1] == pytest.approx(0.2, rel=0.3)


def test_a_schedule_keeps_what_is_in_flight():
    changes = "400ms:delay=5:rate=1+1s:rate=10+1.4s:outage=200ms"
    arrivals = flow(2, 1.8, delay=100, queue="1000p", schedule=changes)
    assert not overtakers(arrivals)
    assert min(delays_ms(each for each in arrivals if each.sent_s < 0.39)) >= 100
    assert steady_mbit(arrivals, 0.6, 1) == pytest.approx(1, rel=0.05)
    assert 5 <= statistics.median(delays_ms(arrivals[-20:])) < 6
    ((before, after),) = [
        (a, b) for a, b in itertools.pairwise(arrivals) if b.number > a.number + 1
    ]
    assert (before.sent_s, after.sent_s) == pytest.approx((1.4, 1.6), abs=0.03)


@pytest.mark.parametrize(
    ("text", "offset", "expected"),
    [
        ("0 1\n0.5 3\n", 0, [1, 3, 1]),
        ("0 1\n0.5 3\n", 0.5, [3, 1, 3]),
        (
            "\n".join(map(str, [*range(12, 501, 12), *range(504, 1001, 4)])),
            0,
            [1.009, 3.028, 1.009],
        ),
    ],
    ids=["table", "offset", "mahimahi"],
)
def test_a_trace_starts_with_the_first_packet_and_repeats(tmp_path, text, offset, expected):
    (tmp_path / "trace").write_text(text)
    arrivals = flow(4, 1.5, 0, delay=0, trace_down=tmp_path / "trace", trace_offset=offset)
    rates = [steady_mbit(arrivals, start + 0.05, start + 0.45) for start in (0, 0.5, 1)]
    assert rates == pytest.approx(expected, rel=0.02)


def test_udp_is_blocked_or_policed_and_the_rest_is_not():
    def work(lab):
        return numbered.udp_flow(lab, 5, 0.3, 0.1), traffic.ping(lab, 2, 0.02)

    arrivals, answers = traffic.on_link({"udp": "blocked"}, work)
    assert (arrivals, len(answers)) == ([], 2)
    assert steady_mbit(flow(5, 1, udp=2), 0.3, 1) == pytest.approx(2, rel=0.05)


def test_a_policer_passes_its_bucket_at_once_and_then_its_rate():
    arrivals = flow(8, 1.2, delay=5, policer="2:100KB")
    unbroken = sum(each.number == place for place, each in enumerate(arrivals))
    assert unbroken * 1514 == pytest.approx(100_000 * 8 / (8 - 2), rel=0.1)
    assert steady_mbit(arrivals, 0.3, 1.2) == pytest.approx(2, rel=0.05)
    assert statistics.median(delays_ms(arrivals)) < 6


def test_a_policer_drops_pings_too():
    answers = traffic.on_link(
        {"policer": "8kbit:1514B", "delay": 1}, lambda lab: traffic.ping(lab, 80, 0.02)
    )
    assert 45 <= len(answers) <= 65  # of 58 bytes each: the bucket, and 1.6 s of its rate


def test_aggregated_frames_come_together():
    moments = [each.arrived_s for each in flow(8, 1, delay=5, aggregate="8ms")]
    gaps_ms = [1000 * (b - a) for a, b in itertools.pairwise(moments) if b - a > 0.002]
    assert statistics.median(gaps_ms) == pytest.approx(8, abs=0.5)
    assert len(moments) / len(gaps_ms) == pytest.approx(8 * 125 * 8 / 1514, rel=0.15)


def test_a_queue_in_bdps_follows_its_schedule():
    flags = {"delay_down": 30, "delay_up": 10, "queue": "2bdp", "schedule": "0.8s:queue=0.5bdp"}
    arrivals = flow(20, 1.5, 0.2, **flags)
    for start_s, wait_ms in (0.3, 80), (1, 20):
        own = delays_ms(each for each in arrivals if start_s < each.sent_s < start_s + 0.4)
        assert statistics.median(own) == pytest.approx(30 + wait_ms, abs=2.5)


def test_a_change_of_satellite_spikes_and_steps_the_delay_and_loses_some():
    arrivals = flow(10, 2.3, network="starlink", satellite_change=1)
    delays = [1000 * (each.arrived_s - each.sent_s) for each in arrivals]
    tenths = [statistics.median(delays[at : at + 25]) for at in range(0, len(delays), 25)]
    assert max(tenths) - min(tenths) > 15 and 20 <= statistics.median(tenths) <= 31
    assert len({round(each) for each in tenths if each < 31}) > 1
    assert 0 < arrivals[-1].number + 1 - len(arrivals) < 0.03 * len(arrivals)


def test_cross_traffic_takes_its_share():
    # Only a queue that never fills shares by arrival rate; a full one favours even pacing.
    arrivals = flow(10, 2, 0, cross_traffic_down=10, queue="5000p")
    assert numbered.rate_between(arrivals, 0.3, 2) == pytest.approx(5, abs=0.6)


def test_a_smaller_mtu_refuses_larger_packets():
    def work(lab):
        argv = ["ping", "-c", 1, "-W", 1, "-M", "do", "origin", "-s"]
        return [
            lab.start("client", "ping", Command([*argv, size], root=True)).wait()
            for size in (1272, 1273)
        ]

    fits, too_large = traffic.on_link({"mtu": 1300}, work)
    assert fits == 0 != too_large


def flood_mbit(lab, seconds):
    """Of TCP towards the client. iperf3 spins at its end, which would stop the virtual clock."""
    with linux.inside(lab.network.hosts["origin"].network):
        listener = socket.create_server(("", 5000))
    with linux.inside(lab.network.client.network):
        receiver = socket.create_connection(("origin", 5000))
    received, end = 0, time.monotonic() + seconds
    with listener, receiver, listener.accept()[0] as sender:
        while time.monotonic() < end:
            with suppress(BlockingIOError):
                sender.send(bytes(1 << 18), socket.MSG_DONTWAIT)
            received += len(receiver.recv(1 << 18))
    return received / 125_000 / seconds


def under_a_download(**flags):
    def work(lab):
        with ThreadPoolExecutor() as beside:
            probes = beside.submit(numbered.udp_flow, lab, 0.12, 2.5, 0.3)
            mbit = flood_mbit(lab, 2.5)
        times = [1000 * (each.arrived_s - each.sent_s) - 5 for each in probes.result()]
        names, values = re.findall(
            r"^IpExt: (.*)", read_net(lab.network.client.network, "netstat"), re.M
        )
        marks = int(dict(zip(names.split(), values.split(), strict=True))["InCEPkts"])
        return (
            statistics.median(times[10:]),
            mbit,
            marks,
            lab.network.access_links[0].counters()["down"],
        )

    return traffic.on_link({"delay": 5, "rate": 5, **flags}, work)


def test_codel_keeps_the_queue_short_where_drop_tail_does_not():
    waits_ms = {aqm: under_a_download(aqm=aqm)[0] for aqm in ("droptail", "codel", "fq_codel")}
    print(waits_ms)
    # A probe has a queue of its own. It waits for the frame on the wire, and under netem for one
    # that tbf has already taken; then it has to be sent itself.
    assert waits_ms["fq_codel"] < 3 * 1514 * 8 / 5e3
    assert waits_ms["codel"] < 15 < waits_ms["droptail"]


def test_with_ecn_codel_marks_and_drops_nothing():
    _, mbit, marks, counters = under_a_download(aqm="fq_codel", ecn="yes")
    assert (marks, counters.dropped) == (pytest.approx(counters.marked, abs=2), 0)
    assert marks > 3
    assert mbit > 4
