"""iperf3's output, as text or as JSON. Each refusal is a ValueError."""

import re
from dataclasses import dataclass, field

import msgspec

_LINE = re.compile(
    r"\[ *(\d+|SUM)\](?:\[([TR]X)-[CS]\])? +(\d+\.\d+)- *(\d+\.\d+) +sec +\S+ +\w*Bytes"
    r" +(\d+(?:\.\d+)?) +([KMG]?)(bits|Bytes)/sec(.*)"
)
_LOST = re.compile(r"(\d+)/ *(\d+) +\(")
_POWERS = {"": 0, "K": 1, "M": 2, "G": 3}
_OFFERED = (
    "it has the rates at which UDP was sent, not those that arrived; use the other end's output"
)


@dataclass
class Run:
    """One direction's intervals."""

    is_udp: bool
    lengths_s: list[float] = field(default_factory=list)
    rates_mbit: list[float] = field(default_factory=list)
    lost: int = 0
    datagrams: int = 0


def is_text(text: str) -> bool:
    return bool(_LINE.search(text))


def of_text(text: str) -> dict[str, Run]:
    """By way: down is towards iperf3's client."""
    is_udp, is_server = "Datagrams" in text, "Accepted connection" in text
    sends = bool(re.search(r"Retr +Cwnd|(?<!/)Total Datagrams", text))
    lines = [each.groups() for each in _LINE.finditer(text)]
    has_sums, runs, ends_s = (
        any(each[0] == "SUM" for each in lines),
        dict[str, Run](),
        dict[str, float](),
    )
    for name, role, start, end, rate, prefix, unit, rest in lines:
        is_sent = role == "TX" if role else sends
        way = "down" if is_sent == is_server else "up"
        is_summary = re.search("sender|receiver|omitted", rest) or float(start) < ends_s.get(way, 0)
        if (name == "SUM") != has_sums or is_summary or (is_udp and is_sent):
            continue
        run, ends_s[way] = runs.setdefault(way, Run(is_udp)), float(end)
        scale = 1000 ** _POWERS[prefix] if unit == "bits" else 8 * 1024 ** _POWERS[prefix]
        run.lengths_s.append(float(end) - float(start))
        run.rates_mbit.append(float(rate) * scale / 1e6)
        if lost := _LOST.search(rest):
            run.lost, run.datagrams = run.lost + int(lost[1]), run.datagrams + int(lost[2])
    if not runs:
        raise ValueError(
            _OFFERED if is_udp and sends else "it has iperf3's summary, but no intervals"
        )
    return runs


class _Sum(msgspec.Struct):
    seconds: float
    bits_per_second: float
    omitted: bool = False
    sender: bool | None = None
    lost_packets: int = 0
    packets: int = 0


class _Interval(msgspec.Struct):
    sum: _Sum
    sum_bidir_reverse: _Sum | None = None


class _Test(msgspec.Struct):
    protocol: str = "TCP"
    reverse: int = 0


class _Start(msgspec.Struct):
    test_start: _Test = msgspec.field(default_factory=_Test)


class _Output(msgspec.Struct):
    intervals: list[_Interval]
    start: _Start = msgspec.field(default_factory=_Start)


def of_json(text: str) -> dict[str, Run]:
    try:
        output = msgspec.json.decode(text, type=_Output)
    except msgspec.DecodeError as error:
        raise ValueError(f"it is not iperf3's JSON: {error}") from None
    test, runs = output.start.test_start, dict[str, Run]()
    is_udp = test.protocol == "UDP"
    for interval in output.intervals:
        ways = ("down", "up") if test.reverse else ("up", "down")
        for way, own in zip(ways, (interval.sum, interval.sum_bidir_reverse), strict=True):
            is_sent = own and (way == "up" if own.sender is None else own.sender)
            if own and not own.omitted and not (is_udp and is_sent):
                run = runs.setdefault(way, Run(is_udp))
                run.lengths_s.append(own.seconds)
                run.rates_mbit.append(own.bits_per_second / 1e6)
                run.lost, run.datagrams = run.lost + own.lost_packets, run.datagrams + own.packets
    if not runs:
        raise ValueError(_OFFERED if is_udp and output.intervals else "it has no intervals")
    return runs
