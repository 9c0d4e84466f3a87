"""A move's moments, for a trial's story and its panels."""

from analysis.report.differences import seconds
from quiclab.evidence import Evidence


def marks(evidence: Evidence) -> dict[str, float]:
    found = {"move": evidence.events["move"]} if "move" in evidence.events else {}
    move = evidence.packet_record and evidence.packet_record.move
    if move and move.validation_s:
        found["path validated"] = move.validation_s[1]
    if move and move.resumed_s:
        found["first data on the new path"] = move.resumed_s
    return found


def told(evidence: Evidence, handover: object) -> str:
    events, facts = evidence.events, evidence.packet_record
    change = {
        "make": f"a second link was up from {events['attached']:.3f} s",
        "rebind": "a NAT gave it another port",
    }.get(str(handover), f"its link went, and the new one was up at {events['attached']:.3f} s")
    sentences = [f"The client's move began at {events['move']:.3f} s: {change}."]
    if not facts or not (move := facts.move):
        return sentences[0]
    how = "on the same connection" if move.is_same_connection else "on a new connection"
    sentences.append(f"It first sent from its new address at {move.noticed_s:.3f} s, {how}.")
    if move.validation_s:
        start_s, end_s = move.validation_s
        took_ms = 1000 * (end_s - start_s)
        sentences.append(f"Path validation took {took_ms:.0f} ms, until {end_s:.3f} s.")
    if move.resumed_s:
        gap = seconds(move.resumed_s - events["move"])
        sentences.append(f"The first data came over the new path {gap} after the move.")
    if lost_s := facts.budget.get("path_s", 0) + facts.budget.get("wasted_s", 0):
        sentences.append(
            f"The time without a path and for repeated bytes came to {seconds(lost_s)}."
        )
    return " ".join(sentences)
