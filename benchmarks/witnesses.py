"""Other programs' accounts of a captured trial, to hold the packet record's against."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy

from analysis.explain.packed import Table


class Counts(NamedTuple):
    packets: int
    stream_bytes: int  # that the server sent, each once
    resent_bytes: int


def tshark(capture: Path, *fields: str, only: str = "") -> list[list[list[str]]]:
    """For each packet and field, its values. tshark gets no option that helps it decode."""
    argv = ["tshark", "-n", "-r", "-", "-Y", only, "-T", "fields"]
    with capture.open("rb") as file:
        lines = subprocess.check_output(
            [*argv, *(f"-e{each}" for each in fields)],
            stdin=file,
            stderr=subprocess.DEVNULL,
            text=True,
        )
    return [[e.split(",") if e else [] for e in line.split("\t")] for line in lines.splitlines()]


def counted_by_tshark(capture: Path) -> Counts:
    """Without ICMP, which belongs to no connection though it quotes a packet of one."""
    count, sent, resent = len(tshark(capture, "frame.number", only="!icmp")), 0, 0
    again = "tcp.analysis.retransmission", "tcp.analysis.out_of_order"
    for (size,), *marks in tshark(capture, "tcp.len", *again, only="tcp.srcport == 443"):
        sent, resent = sent + int(size), resent + int(size) * any(marks)
    fields = "quic.stream.stream_id", "quic.stream.off", "quic.stream.offset", "quic.stream_data"
    seen: dict[str, set[int]] = defaultdict(set)
    for streams, has_offsets, offsets, data in tshark(
        capture, *fields, only="udp.srcport == 443 && !icmp"
    ):
        for stream, has_offset, text in zip(streams, has_offsets, data, strict=False):
            start = int(offsets.pop(0)) if has_offset in ("1", "True") else 0
            places = range(start, start + (0 if text == "<MISSING>" else len(text) // 2))
            sent, resent = sent + len(places), resent + len(seen[stream].intersection(places))
            seen[stream].update(places)
    return Counts(count, sent - resent, resent)


def counted_by_us(connections: Sequence[dict[str, int]]) -> Counts:
    return Counts(*(sum(each[name] for each in connections) for name in Counts._fields))


def flight_in_qlog(path: Path) -> list[tuple[float, float]]:
    """aioquic's, in seconds since its first event."""
    events = json.loads(path.read_text())["traces"][0]["events"]
    flights = (each for each in events if "bytes_in_flight" in each["data"])
    return [((e["time"] - events[0]["time"]) / 1000, e["data"]["bytes_in_flight"]) for e in flights]


def flight_error(packets: Table, theirs: Sequence[Sequence[float]], shift_s: float = 0) -> float:
    """The mean difference, as a share of their mean, while the server sends."""
    has_data = numpy.isfinite(packets["in_flight_bytes"])
    sent, ours = packets["sent_s"][has_data], packets["in_flight_bytes"][has_data]
    moments, values = numpy.array(theirs).T
    during = (sent[0] <= moments + shift_s) & (moments + shift_s <= sent[-1])
    differences = numpy.interp(moments[during] + shift_s, sent, ours) - values[during]
    return float(abs(differences).mean() / values[during].mean())
