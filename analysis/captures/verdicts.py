"""The cause of a captured connection: a trial's rule, but only where one end can tell."""

import numpy
from msgspec.structs import replace

from analysis.captures.inference import Inferred, drops
from analysis.captures.inference.link import Path
from analysis.explain.budget import Budget, Reason
from analysis.explain.causes import Cause, cause_of_budget
from analysis.explain.reading.connection import Connection
from analysis.explain.waits import LATE_ACK_S
from quiclab.evidence import Evidence
from quiclab.evidence.packets import PacketFacts

_LEAST_FIRST_TIMER_S = 0.3  # Chromium's; RFC 9002 gives a second
_MOST_FIRST_TRIES = 8
_MANY = 5  # stops in mid-response
_STEADY_SHARE = 0.8
_LEAST_PACKETS = 200  # for their timing alone to show a busy link


def cause_of_capture(facts: PacketFacts, budget: Budget, inferred: Inferred, path: Path) -> Cause:
    connection, cause = budget.delivery.connection, _by_rule(facts)
    other = "server" if facts.vantage == "client" else "client"
    if not facts.budget:
        is_seen = facts.vantage != facts.sender and path.is_known and facts.count > _LEAST_PACKETS
        if cause.name == "link" and is_seen:
            return Cause("link", f"arrived at its top rate most of the time, but {facts.unknown}")
        return _unknown(facts.unknown)
    if facts.vantage == "server" and _began_earlier(connection):
        spent = facts.budget | {"recovery_s": facts.budget["recovery_s"] + _LEAST_FIRST_TIMER_S}
        if _by_rule(replace(facts, budget=spent)).name == "recovery":
            return Cause(
                "recovery",
                "lost the client's first packets, so the client waited for a resend timer before "
                "this capture begins; a capture at the client would tell for how long",
            )
    if cause.name == "program" and (stops := _stops(budget)) >= _MANY:
        stopped = f"the {facts.sender} stopped {stops:,} times in mid-response"
        if _is_deaf(budget, inferred):
            return Cause("cpu", f"was held up as {stopped}, and then did not even acknowledge")
        return _unknown(
            f"{stopped} though it could have sent. No capture tells whether it lacked CPU time or "
            "data, but `top` on it would"
        )
    if (
        cause.name in ("loss", "recovery")
        and connection.is_late
        and not any(map(len, budget.slowdowns.values()))
    ):
        return _unknown(
            "nothing in it shows what kept the sender's window small; a capture from "
            "its start on would"
        )
    is_guess = cause.name in ("congestion", "flow_control", "latency") and not _has_credit_limit(
        facts
    )
    if is_guess and facts.vantage != facts.sender and _is_steady(budget, inferred, path):
        return _unknown(
            "its packets came evenly but below their highest rate. A link that has slowed down "
            f"and a sender that paces look alike from here; a capture at the {other} would tell"
        )
    return cause


def _by_rule(facts: PacketFacts) -> Cause:
    return cause_of_budget(Evidence(packet_record=facts), {})


def _unknown(why: str) -> Cause:
    return Cause("unknown", f"left its cause open: {why}")


def _has_credit_limit(facts: PacketFacts) -> bool:
    return 2 * facts.own_limit_s < facts.budget["flow_control_s"] > facts.span_s / 5


def _began_earlier(connection: Connection) -> bool:
    """A client that counts its Handshake packets from 0 has done so with its Initial ones."""
    firsts: dict[str, int] = {}
    for row, parts in connection.handshake():
        for part in () if connection.packets.is_down[row] else parts:
            firsts[part.kind] = min(part.number, firsts.get(part.kind, part.number))
    return firsts.get("handshake") == 0 and 0 < firsts.get("initial", 0) <= _MOST_FIRST_TRIES


def _stops(budget: Budget) -> int:
    """How often the sender stood still in its largest response, if that was most of its waiting."""
    own, timeline = (
        max(budget.exchanges, key=lambda each: min(each.all_sent, 1e9) - min(each.begun, 1e9)),
        budget.timeline,
    )
    is_waiting, lengths_s = timeline.labels == Reason.SENDER, numpy.diff(timeline.edges)
    is_inside = is_waiting & (own.begun < timeline.middles) & (timeline.middles < own.all_sent)
    stops_s = lengths_s[is_inside]
    is_most = 2 * stops_s.sum() > lengths_s[is_waiting].sum() + 2 * stops_s.max(initial=0)
    return int((stops_s > stops_s.mean() / 10).sum()) if is_most else 0


def _is_deaf(budget: Budget, inferred: Inferred) -> bool:
    """Whether QUIC's sender often left packets unanswered, for which it needs no data."""
    connection, said = budget.delivery.connection, inferred.said
    packets = connection.packets
    asks = ~connection.is_forward(packets) & (said.headers.counted_bytes > 0) & ~packets.is_dropped
    asks &= packets.gone < budget.delivery.sent[-1]
    spoke = numpy.sort(packets.sent[connection.is_forward(packets)])
    silent_s = spoke[spoke.searchsorted(packets.gone[asks])] - packets.gone[asks]
    return connection.transport == "quic" and (silent_s > LATE_ACK_S).sum() >= _MANY


def _is_steady(budget: Budget, inferred: Inferred, path: Path) -> bool:
    """Without the pause in each round trip that a window makes, and with no measured wait."""
    way, span_s = inferred.forward, budget.timeline.edges[-1]
    gaps_s = numpy.diff(way.done)
    return (
        not drops.is_measured(way, path)
        and gaps_s[gaps_s < path.trip_s / 4].sum() > _STEADY_SHARE * span_s
    )
