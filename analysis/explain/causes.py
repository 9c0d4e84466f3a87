"""`limited_by`, from a transfer's time budget. docs/internals/packets.md has the rule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quiclab.evidence import Evidence
from quiclab.evidence.packets import PacketFacts
from quiclab.units import FRAME_BYTES

_RENO_FRAMES = 1.22  # over the root of the loss rate, Reno's mean window (Mathis et al.)
TOO_FAST = 3.0  # times that, and a sender is not obeying its losses
# Of the time. While a window holds a sender, the link's busy time is its doing too.
_HELD_SHARE = 0.2
_BUSY_SHARE = 0.8


@dataclass(frozen=True, slots=True)
class Cause:
    name: str
    sentence: str  # without its subject, which is the protocol
    ignores_loss: bool = False


def cause_of_budget(evidence: Evidence, metrics: Mapping[str, Any]) -> Cause:
    facts = evidence.packet_record
    assert facts
    if not facts.budget:
        if facts.busiest and facts.busiest.share >= _BUSY_SHARE:
            return Cause("link", f"{_use(facts)}; the bottleneck was kept busy")
        return Cause("unknown", f"left its cause open: {facts.unknown}")
    name = _name(facts, evidence)
    sentence = f"{_use(facts)}; {_reason(facts, name)}"
    if facts.caveat:
        sentence += f". {facts.caveat.removesuffix('.')}"
    return Cause(name, sentence, _ignores_loss(facts, evidence, metrics))


def _name(facts: PacketFacts, evidence: Evidence) -> str:
    spent, span_s, slowdowns = facts.budget, sum(facts.budget.values()), facts.slowdowns
    latency_s, link_s = spent["handshake_s"] + spent["slow_start_s"], spent["link_s"]
    slowed_s = spent["congestion_s"] + spent["recovery_s"]
    if slowdowns.reordering > slowdowns.loss + slowdowns.mark:
        slowed, slowed_s = "reordering", slowed_s + spent["wasted_s"]
    else:
        is_timers = spent["recovery_s"] > spent["congestion_s"]
        is_real = slowdowns.loss + slowdowns.mark >= slowdowns.timer
        slowed, link_s = (
            "loss" if is_real and not is_timers else "recovery",
            link_s + spent["wasted_s"],
        )
    if 2 * facts.holdups.get("early_exit", 0) > slowed_s:
        slowed = "congestion"
    is_cpu = (evidence.audit and evidence.audit.cpu_bound) or evidence.cpu_held_s > span_s / 3
    held = {
        slowed: slowed_s,
        "flow_control": spent["flow_control_s"],
        "cpu" if is_cpu else "program": spent["program_s"],
    }
    name = max(held, key=held.__getitem__)
    if spent["path_s"] > max(link_s, latency_s, held[name]):
        return "unknown"
    if held[name] >= max(_HELD_SHARE * span_s, latency_s / 2):
        return name
    return "link" if link_s >= latency_s else "latency"


def _use(facts: PacketFacts) -> str:
    if not facts.busiest:
        return "was too short or too sparse to show the link's rate"
    link, is_down, share = facts.busiest
    return f"used {100 * share:.0f} % of {link}{'' if is_down else ' upwards'}"


def _reason(facts: PacketFacts, name: str) -> str:
    sender, receiver = facts.sender, "client" if facts.sender == "server" else "server"
    spent, flight = facts.budget, f"about {facts.in_flight_bytes / 1000:.0f} KB was in flight"

    def share(*columns: str) -> str:
        part = sum(spent[each] for each in columns) / (sum(spent.values()) or 1)
        return f"{100 * part:.0f} % of the time"

    slowed = share("congestion_s", "recovery_s")
    has_own_limit = 2 * facts.own_limit_s > spent["flow_control_s"]
    limit = "its own buffer or a cap on its window" if has_own_limit else f"the {receiver}'s credit"
    idler = receiver if 2 * facts.client_s > spent["program_s"] else sender
    idled = "could have gone on and did not,"
    if 2 * facts.holdups.get("think", 0) > spent["program_s"]:
        idled = "took think time"
    reasons = {
        "link": f"the bottleneck was kept busy for {share('link_s', 'wasted_s')}, and {flight}",
        "latency": f"handshakes and slow start took {share('handshake_s', 'slow_start_s')}",
        "loss": f"it slowed down for {_drops(facts)}, waited for {slowed}, and {flight}",
        "congestion": f"it left slow start early, waited for {slowed}, and {flight}",
        "reordering": f"it took {facts.slowdowns.reordering} overtaken packets for lost, "
        f"waited for {slowed}, and {flight}",
        "recovery": f"resend timers and what they led to took {slowed}",
        "flow_control": f"{flight}, and for {share('flow_control_s')} the {sender} waited on "
        f"{limit}: a flow-control or stream buffer",
        "program": f"the {idler} {idled} for {share('program_s')}",
        "cpu": f"a program was out of CPU time, and held it up for {share('program_s')}",
        "unknown": f"there was no path for {share('path_s')}, which no cause is named after",
    }
    return reasons[name]


def _drops(facts: PacketFacts) -> str:
    forward = facts.sender == "server"
    ahead = [(count, at, why) for at, is_down, why, count in facts.drops if is_down == forward]
    if not ahead or facts.slowdowns.mark > facts.slowdowns.loss:
        return "congestion marks" if facts.slowdowns.mark else "packets that were dropped"
    count, link, why = max(ahead)
    return f"{count:,} packets dropped on {link} by {why}"


def reno_bytes(loss: float) -> float:
    return _RENO_FRAMES / math.sqrt(loss) * FRAME_BYTES if loss else math.inf


def _ignores_loss(facts: PacketFacts, evidence: Evidence, metrics: Mapping[str, Any]) -> bool:
    """Only random losses count: a queue or a move drops many packets for one cut of the window."""
    events = facts.random_losses
    loss = events / max(facts.data_packets, 1)
    if metrics.get("sender_cc") not in ("reno", "cubic") or events < 30 or loss < 0.005:
        return False
    return not evidence.has_reliable_tunnel and facts.in_flight_bytes > TOO_FAST * reno_bytes(loss)
