"""What is kept of connections' budgets, be they a trial's or a capture's."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy
from msgspec.structs import replace

from analysis.explain import tables, waits
from analysis.explain.budget import COLUMN_OF, COLUMNS, Budget, Reason
from analysis.explain.columns import BUDGET, HOLDUPS
from analysis.explain.reading.connection import Connection
from analysis.explain.reading.packets import Packets
from analysis.explain.spans import Numbers, Timeline
from analysis.explain.stalls import longest_stall
from quiclab.evidence.packets import Busiest, Drops, PacketFacts, Repairs, Slowdowns, Wait
from quiclab.record import FATES, Fate

_LEAST_HOLDUP_S = 0.005


def of_links(
    packets: Packets, use: waits.LinkUse, names: Sequence[str], end_s: float, *, client_sends: bool
) -> PacketFacts:
    busy = defaultdict[tuple[str, bool], float](float)
    for (link, is_down), busy_s in use.sending_s.items():
        busy[names[link], is_down] += busy_s / end_s
    busiest = max(busy, key=busy.__getitem__, default=(names[0], not client_sends))
    is_timed = (packets.sent >= 0) & (packets.sent <= end_s)
    lost = packets[is_timed & packets.is_dropped]
    places = zip(lost.link.tolist(), lost.is_down.tolist(), lost.fate.tolist(), strict=True)
    drops = Counter((names[link], is_down, FATES[Fate(fate)]) for link, is_down, fate in places)
    return PacketFacts(
        span_s=round(end_s, 6),
        count=int(is_timed.sum()),
        links=tuple(names),
        busiest=Busiest(*busiest, round(min(busy[busiest], 1), 3)),
        drops=tuple(Drops(*key, count) for key, count in drops.most_common()),
        sender="client" if client_sends else "server",
    )


def with_caveats(facts: PacketFacts, connections: Sequence[Connection]) -> PacketFacts:
    """With what could not be read."""
    unread = [each for each in connections if each.unread]
    if any(each.transport == "quic" for each in unread):
        facts = replace(facts, unknown=f"the packets don't show {unread[0].unread}")
    elif unread:
        facts = replace(facts, caveat=f"The packets don't show {unread[0].unread}.")
    if partly := next(filter(None, (each.caveat for each in connections)), None):
        facts = replace(facts, caveat=f"The reader could not tell {partly}.")
    return facts


def largest(own: Sequence[Budget]) -> Budget:
    return max(own, key=lambda each: each.delivery.sizes.sum())


def with_budget(facts: PacketFacts, own: Sequence[Budget], timeline: Timeline) -> PacketFacts:
    delivery, end_s = largest(own).delivery, float(timeline.edges[-1])
    slowdowns: Counter[str] = Counter()
    for each in own:
        slowdowns.update({kind: len(moments) for kind, moments in each.slowdowns.items()})
    sent = delivery.sent if len(delivery.sent) else numpy.zeros(1)
    flights = delivery.in_flight_at(numpy.linspace(sent[0], sent[-1], 500))
    is_random, shades = delivery.fates == Fate.LOSS, timeline.totals(len(Reason))
    return replace(
        facts,
        budget=spent(timeline),
        own_limit_s=round(float(shades[Reason.OWN_LIMIT]), 6),
        client_s=round(float(shades[Reason.RECEIVER]), 6),
        holdups=_holdups(own, shades),
        longest=_longest_wait(timeline),
        stall=longest_stall(own, end_s),
        slowdowns=Slowdowns(**slowdowns),
        in_flight_bytes=int(numpy.median(flights)),
        round_trip_s=round(delivery.round_trip_s, 6),
        data_packets=len(delivery.sent),
        random_losses=int((numpy.diff(is_random.astype(int), prepend=0) > 0).sum()),
        companions=repairs(own, end_s),
    )


def charts(own: Sequence[Budget], timeline: Timeline) -> dict[str, list[dict[str, Any]]]:
    """The attachments that a page draws beside the packets."""
    return {"record.budget": tables.pack_band(timeline), "record.streams": tables.pack_streams(own)}


def _holdups(own: Sequence[Budget], shades: Numbers) -> dict[str, float]:
    timed = {
        e.name.lower(): round(float(shades[e]), 6) for e in Reason if e.name.lower() in HOLDUPS
    }
    found = {name: each_s for name, each_s in timed.items() if each_s >= _LEAST_HOLDUP_S}
    if any(waits.has_cut_window(each.delivery) for each in own):
        found["window_cut"] = 0
    if any(len(each.idle_restarts) for each in own):
        found["idle_restart"] = 0
    return found


def _by_column(timeline: Timeline) -> Timeline:
    return Timeline(timeline.edges, COLUMN_OF[timeline.labels]).runs()


def spent(timeline: Timeline) -> dict[str, float]:
    totals = _by_column(timeline).totals(len(COLUMNS))
    return {name: round(float(each), 6) for name, each in zip(BUDGET, totals, strict=False)}


def _longest_wait(timeline: Timeline) -> Wait:
    columns = _by_column(timeline)
    is_wait = ~numpy.isin(columns.labels, [Reason.LINK, Reason.WASTED, Reason.IDLE])
    at = int((numpy.diff(columns.edges) * is_wait).argmax())
    start_s, end_s = (round(float(each), 4) for each in columns.edges[at : at + 2])
    return Wait(COLUMNS[columns.labels[at]], start_s, end_s)


def repairs(own: Sequence[Budget], end_s: float) -> Repairs:
    deliveries = [each.delivery for each in own]
    delays = numpy.concatenate(
        [e.repaired[e.is_dropped] - e.gone[e.is_dropped] for e in deliveries]
    )
    delays = delays[numpy.isfinite(delays)]
    has_streams = all(not each.connection.unread for each in deliveries)
    blocked_s = sum(each.blocked().total(0, end_s) for each in deliveries)
    return Repairs(
        resent_bytes=int(sum(each.resent_bytes.sum() for each in deliveries)),
        spurious_bytes=int(sum(each.spurious_bytes.sum() for each in deliveries)),
        resend_delay_ms=round(1000 * float(numpy.median(delays)), 3) if len(delays) else None,
        blocked_s=round(blocked_s, 6) if has_streams else None,
    )
