"""What the origin and a tunnel's proxy each sent, from the packet record. See docs/masque.md."""

from collections.abc import Sequence

import numpy

from analysis.explain.delivery import Delivery
from analysis.explain.reading.connection import Connection
from analysis.explain.reading.traffic import Traffic
from analysis.explain.spans import Numbers, numbers
from quiclab.experiment import Metric

METRICS = [
    Metric.cost("inner_overhead_pct", "The origin's QUIC bytes beyond the payload (%)"),
    Metric.cost("outer_overhead_pct", "What the proxy adds, over the payload (%)"),
    Metric.cost("inner_loss_pct", "The origin's packets that were lost or resent (%)"),
    Metric.cost("outer_loss_pct", "The proxy's packets that were lost or resent (%)"),
    Metric.cost("inner_retransmit_pct", "Stream bytes that the origin resent (%)"),
    Metric.cost("outer_retransmit_pct", "Stream bytes that the proxy resent (%)"),
    Metric.cost("inner_rtt_median_ms", "The origin's median round trip (ms)"),
    Metric.cost("inner_rtt_max_ms", "The origin's longest round trip (ms)"),
]


def overheads(
    traffic: Traffic, access_link: int, size_bytes: int, *, is_reliable: bool
) -> dict[str, float | None]:
    inner, outer = traffic.clients, traffic.tunnels[:1]
    if not inner or any(each.unread or each.transport != "quic" for each in [*inner, *outer]):
        return {}
    deliveries = list(map(Delivery, inner))
    found = _repairs("inner", deliveries)
    found["inner_overhead_pct"] = _percent(_sent_bytes(inner) - size_bytes, size_bytes)
    if len(trips_ms := 1000 * numpy.concatenate(list(map(_round_trips_s, deliveries)))):
        found["inner_rtt_median_ms"] = float(numpy.median(trips_ms))
        found["inner_rtt_max_ms"] = float(trips_ms.max())
    if outer:
        found |= _repairs("outer", list(map(Delivery, outer)))
        if not is_reliable:  # its few stream bytes are HTTP/3's own
            found["outer_retransmit_pct"] = 0.0
        added_bytes = _sent_bytes(outer) - _sent_bytes(inner, into=access_link)
        found["outer_overhead_pct"] = _percent(added_bytes, size_bytes)
    return found


def _sent_bytes(connections: Sequence[Connection], into: int | None = None) -> int:
    """Towards the client: all, or those that got as far as this link."""
    total = 0
    for each in connections:
        counts = each.packets.is_down
        if into is not None:
            counts = counts & numpy.isfinite(each.packets.entered[:, into])
        total += int(each.payload_bytes[counts].sum())
    return total


def _repairs(name: str, deliveries: Sequence[Delivery]) -> dict[str, float | None]:
    lost = sent = 0
    for each in deliveries:
        packets = each.connection.packets
        is_lost = packets.is_dropped
        is_lost[each.connection.data[numpy.isfinite(each.resent_at)]] = True
        lost, sent = lost + int(is_lost[packets.is_down].sum()), sent + int(packets.is_down.sum())
    resent_bytes = sum(float(each.resent_bytes.sum()) for each in deliveries)
    new_bytes = sum(float(each.new_bytes.sum()) for each in deliveries)
    return {
        f"{name}_loss_pct": _percent(lost, sent),
        f"{name}_retransmit_pct": _percent(resent_bytes, new_bytes + resent_bytes),
    }


def _round_trips_s(delivery: Delivery) -> Numbers:
    """As a sender takes them: one for each acknowledgement, of the newest packet in it."""
    rows = numpy.flatnonzero(numpy.isfinite(delivery.round_trips))[::-1]
    _, newest = numpy.unique(delivery.acknowledged[rows], return_index=True)
    return numbers(delivery.round_trips[rows[newest]])


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None
