"""What the output of ping or iperf3 says of a network. Each refusal is a ValueError."""

import re
from collections.abc import Iterator

import numpy

from campaigns.fit.estimates import Estimate, of_losses, rounded, runs_of, varies
from topologies.link.traces import iperf, periods

# Windows numbers no reply, and says where one is missing.
_REPLY = re.compile(r"(?i)(?:seq=(\d+).*)?\btime[=<] ?(\d+(?:[.,]\d+)?) ?ms(.*)|request timed out")
_SENT = re.compile(r"(\d+) packets transmitted")
_FRAME_OVER_PAYLOAD = {False: 1514 / 1448, True: 1490 / 1448}  # by whether it is UDP
_LEAST_QUEUE_MS = 10


def estimates(text: str) -> list[Estimate]:
    """Empty if it is neither's. One file may have both."""
    if text.lstrip().startswith("{"):
        runs = iperf.of_json(text) if '"intervals"' in text else {}
    else:
        runs = iperf.of_text(text) if iperf.is_text(text) else {}
    return [*_of_ping(text), *(each for way, run in runs.items() for each in _of_iperf(way, run))]


def _of_ping(text: str) -> Iterator[Estimate]:
    trips_ms: dict[int, float] = {}
    count = 0
    for line in filter(None, (_REPLY.search(each[:500]) for each in text.splitlines())):
        if "DUP" in (line[3] or ""):
            continue
        # Numbers wrap around, and replies may overtake each other.
        number = count + (int(line[1]) - count + 32_768) % 65_536 - 32_768 if line[1] else count + 1
        count = max(count, number)
        if line[2] and number >= 0:
            trips_ms[number] = float(line[2].replace(",", "."))
    if not trips_ms:
        return
    first = min(min(trips_ms), 1)
    count = max(count + 1 - first, min(int(sent[1]), 10**7) if (sent := _SENT.search(text)) else 0)
    trips = numpy.array(list(trips_ms.values()))
    yield Estimate(
        "delay", rounded(trips.min() / 2), f"half the least of {len(trips):,} pings' round trips"
    )
    if (wait_ms := numpy.quantile(trips, 0.95) - trips.min()) > max(
        _LEAST_QUEUE_MS, trips.min() / 2
    ):
        yield Estimate(
            "queue", f"{rounded(wait_ms):g}ms", "one ping in twenty waited so long", "at least"
        )
    is_lost = ~numpy.isin(numpy.arange(first, first + count), list(trips_ms))
    note = "got no reply; ping can't tell on which way, so all count for this one"
    for each in of_losses("down", runs_of(is_lost), count, note):
        # Its packets lie too far apart to show a link's bursts.
        if each.flag == "loss-down":
            yield Estimate(
                each.flag, each.value, each.note, "at most" * bool(each.value), each.interval
            )


def _of_iperf(way: str, run: iperf.Run) -> Iterator[Estimate]:
    scaled = numpy.array(run.rates_mbit) * _FRAME_OVER_PAYLOAD[run.is_udp]
    trace = periods.capacity(run.lengths_s, scaled)
    # TCP's first interval has its slow start, or the filling of the sender's buffer.
    steady = scaled[not run.is_udp and len(scaled) > 3 :]
    is_full = not run.is_udp or run.lost > 0.05 * run.datagrams
    note = f"what iperf3 carried over {'UDP' if run.is_udp else 'TCP'}, with the frames' headers"
    if varies(steady):
        rows = list(zip(trace.curve[:-1, 0], scaled[numpy.array(run.lengths_s) > 0], strict=True))
        yield Estimate(
            f"rate-{way}", rounded(trace.mean_mbit), note, "at least" * (not is_full), trace=rows
        )
    else:
        yield Estimate(f"rate-{way}", rounded(steady.mean()), note, "at least" * (not is_full))
    if run.is_udp and run.datagrams and not is_full:
        yield from of_losses(
            way, [1] * min(run.lost, 10**6), run.datagrams, "of iperf3's were lost"
        )
