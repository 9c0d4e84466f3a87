"""Traces that say how long each rate holds, so that they have only one reading."""

from collections.abc import Sequence

import msgspec
import numpy

from topologies.link.capacity import Capacity, Numbers
from topologies.link.traces import iperf

MAX_DAYS, MAX_MBIT = 30, 10_000


class _Period(msgspec.Struct):
    """As sabre, a simulator of video players, has them."""

    duration_ms: float
    bandwidth_kbps: float


def of_text(text: str, way: str) -> Capacity | None:
    """None for a table."""
    head = text[:100_000].lstrip()
    if iperf.is_text(head):
        runs = iperf.of_text(text)
    elif head.startswith("{"):
        runs = iperf.of_json(text)
    elif head.startswith("[") and head[1:].lstrip().startswith("{"):
        try:
            periods = msgspec.json.decode(text, type=list[_Period])
        except msgspec.DecodeError as error:
            raise ValueError(f"it is not sabre's list of periods: {error}") from None
        return capacity(
            [e.duration_ms / 1000 for e in periods], [e.bandwidth_kbps / 1000 for e in periods]
        )
    else:
        return None
    run = runs.get(way) or next(iter(runs.values()))
    return capacity(run.lengths_s, run.rates_mbit)


def capacity(
    lengths_s: Sequence[float] | Numbers, rates_mbit: Sequence[float] | Numbers
) -> Capacity:
    lengths_s, rates_mbit = numpy.asarray(lengths_s, float), numpy.asarray(rates_mbit, float)
    is_wrong = ~(lengths_s >= 0) | ~((rates_mbit >= 0) & (rates_mbit <= MAX_MBIT))
    if is_wrong.any():
        rule = "a length of at least 0, and a rate from 0 to 10 Gbit/s"
        raise ValueError(f"period {is_wrong.argmax() + 1}: it needs {rule}")
    if lengths_s.sum() > MAX_DAYS * 86_400:
        raise ValueError(f"it is over {MAX_DAYS} days long")
    if not (lengths_s * rates_mbit).any():
        raise ValueError("the trace has no capacity")
    is_real = lengths_s > 0
    return Capacity.of_rates(numpy.append(0, lengths_s[is_real].cumsum()), rates_mbit[is_real])
