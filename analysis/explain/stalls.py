"""Where a trial stood still: its longest stall, a move, and the end of one that never finished."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy

from analysis.explain.budget import Budget
from analysis.explain.reading.frames import MaxData, MaxStreamData, name_of
from analysis.explain.reading.packets import Packet
from analysis.explain.spans import numbers
from quiclab.evidence.packets import Move, Stall
from quiclab.units import counted


def longest_stall(budgets: Sequence[Budget], end_s: float) -> Stall | None:
    """One of up to two round trips is only the rhythm of slow start."""
    found = []
    for number, delivery in enumerate(each.delivery for each in budgets):
        for response in (each for each in delivery.connection.responses if each.chunks):
            moments = delivery.readable(response)
            moments = moments[moments <= end_s + 0.001]
            gaps = numpy.diff(moments)
            if gaps.max(initial=0) > max(2 * delivery.least_round_trip_s, 0.02):
                start_s, until_s = moments[gaps.argmax() :][:2].round(4).tolist()
                found.append(Stall(number, response.stream, start_s, until_s))
    return max(found, key=lambda each: each.end_s - each.start_s, default=None)


def first_move(budgets: Sequence[Budget], moved_s: float) -> Move | None:
    old = budgets[0].delivery.connection.packets[0].client
    for budget in budgets:
        connection = budget.delivery.connection
        new = [each for each in connection.packets if each.client != old and each.sent >= moved_s]
        if sent := [each.sent for each in new if not each.is_down]:
            data = (e for e in connection.data if e.client != old and e.sent >= budget.begun)
            resumed_s = min((each.arrived for each in data), default=math.inf)
            checks = [(round(a, 4), round(b, 4)) for a, b in connection.validations]
            return Move(
                round(sent[0], 4),
                budget is budgets[0],
                next((each for each in checks if sent[0] <= each[0] <= each[1] < math.inf), None),
                round(resumed_s, 4) if resumed_s < math.inf else None,
            )
    return None


def describe_end(budget: Budget, end_s: float) -> str:
    delivery, connection = budget.delivery, budget.delivery.connection
    is_fresh = (delivery.arrived <= end_s) & ~delivery.is_wasted
    since_s = float(delivery.arrived[is_fresh].max(initial=0))
    later = [each for each in connection.packets if since_s <= each.sent <= end_s]
    sentences = [
        f"New data last arrived at {since_s:.3f} s." if since_s else "No data ever arrived."
    ]
    for name, is_down in ("server", True), ("client", False):
        sentences.append(
            f"From then on the {name} {_sent([e for e in later if e.is_down == is_down])}."
        )
    sender, receiver = ("client", "server") if connection.client_sends else ("server", "client")
    if not any(each.heard <= end_s for each in connection.responses):
        sentences.append("No request reached the server.")
    elif len(delivery.sent):
        end = numbers([end_s])
        flight = delivery.in_flight_at(end)[0]
        is_spent = any(delivery.out_of(limit).count(end)[0] for limit in connection.limits)
        missing = numpy.diff(delivery.edges)[
            (delivery.cell_sent <= end_s) & (delivery.cell_arrived > end_s)
        ]
        sentences.append(
            f"In the end the {sender} had {flight:,.0f} bytes in flight and "
            f"{'had used up the credit that had reached it' if is_spent else 'credit left'}, "
            f"and the {receiver} lacked {missing.sum():,} of the bytes that were sent."
        )
        if is_spent:
            sentences += _lost_credit(connection.packets, receiver)
    return " ".join(sentences)


def _sent(packets: Sequence[Packet]) -> str:
    if not packets:
        return "sent nothing"
    kinds = Counter(
        name_of(frame).upper() + ("" if part.kind == "1RTT" else f" in {part.kind} packets")
        for packet in packets
        for part in packet.parts
        for frame in part.frames
    )
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(4))
    dropped = sum(each.is_dropped for each in packets)
    text = f"sent {counted(len(packets), 'packet')}" + (f" ({listed})" if listed else "")
    text += f", the last at {packets[-1].sent:.3f} s"
    return f"{text}, and {dropped} of them never arrived" if dropped else text


def _lost_credit(packets: Sequence[Packet], receiver: str) -> list[str]:
    """For each limit whose highest value was only ever in dropped packets."""
    highest: dict[int | None, tuple[MaxData | MaxStreamData, list[Packet]]] = {}
    for packet in (each for each in packets if not each.is_forward):
        for frame in packet.quic_frames:
            if isinstance(frame, MaxData | MaxStreamData):
                stream = frame.stream_id if isinstance(frame, MaxStreamData) else None
                before, carriers = highest.get(stream, (None, []))
                highest[stream] = frame, [*carriers, packet] if frame == before else [packet]
    return [
        f"The {receiver}'s last {name_of(last).upper()}, for {last.maximum:,} bytes, was dropped "
        f"at {carriers[-1].gone:.3f} s, and the {receiver} did not send it again."
        for last, carriers in highest.values()
        if all(each.is_dropped for each in carriers)
    ]
