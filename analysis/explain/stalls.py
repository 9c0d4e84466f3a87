"""Where a trial stood still: its longest stall, a move, and the end of one that never finished."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy

from analysis.explain.budget import Budget
from analysis.explain.reading.connection import Connection
from analysis.explain.reading.quic.frames import MaxData, MaxStreamData, name_of
from analysis.explain.spans import Mask, numbers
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
    old = budgets[0].delivery.connection.clients[0]
    for budget in budgets:
        connection, delivery = budget.delivery.connection, budget.delivery
        is_new = numpy.array([each != old for each in connection.clients])[connection.paths]
        packets = connection.packets
        if sent := packets.sent[is_new & ~packets.is_down & (packets.sent >= moved_s)][:1].tolist():
            is_resumed = is_new[connection.data] & (delivery.sent >= budget.begun)
            resumed_s = float(delivery.arrived[is_resumed].min(initial=math.inf))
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
    packets = connection.packets
    is_later = (since_s <= packets.sent) & (packets.sent <= end_s)
    sentences = [
        f"New data last arrived at {since_s:.3f} s." if since_s else "No data ever arrived."
    ]
    for name, is_down in ("server", True), ("client", False):
        sentences.append(
            f"From then on the {name} {_sent(connection, is_later & (packets.is_down == is_down))}."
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
            sentences += _lost_credit(connection, receiver)
    return " ".join(sentences)


def _sent(connection: Connection, chosen: Mask) -> str:
    if not len(packets := connection.packets[chosen]):
        return "sent nothing"
    kinds = Counter(
        name_of(frame).upper() + ("" if part.kind == "1RTT" else f" in {part.kind} packets")
        for row, parts in connection.parts.items()
        for part in (parts if chosen[row] else ())
        for frame in part.frames
    )
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(4))
    dropped = packets.is_dropped.sum()
    text = f"sent {counted(len(packets), 'packet')}" + (f" ({listed})" if listed else "")
    text += f", the last at {packets.sent.max():.3f} s"
    return f"{text}, and {dropped} of them never arrived" if dropped else text


def _lost_credit(connection: Connection, receiver: str) -> list[str]:
    """For each limit whose highest value was only ever in dropped packets."""
    packets, is_forward = connection.packets, connection.is_forward(connection.packets)
    highest: dict[int | None, tuple[MaxData | MaxStreamData, list[int]]] = {}
    for row, parts in connection.parts.items():
        for frame in (each for part in parts for each in part.frames if not is_forward[row]):
            if isinstance(frame, MaxData | MaxStreamData):
                stream = frame.stream_id if isinstance(frame, MaxStreamData) else None
                before, carriers = highest.get(stream, (None, []))
                highest[stream] = frame, [*carriers, row] if frame == before else [row]
    return [
        f"The {receiver}'s last {name_of(last).upper()}, for {last.maximum:,} bytes, was dropped "
        f"at {packets.gone[carriers[-1]]:.3f} s, and the {receiver} did not send it again."
        for last, carriers in highest.values()
        if packets[numpy.array(carriers)].is_dropped.all()
    ]
