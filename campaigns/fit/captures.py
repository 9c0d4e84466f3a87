"""What a captured connection says of its network and its transfer."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy

from analysis.captures.explanation import Explained
from analysis.captures.inference import drops, link
from analysis.explain.reading.quic.frames import Crypto
from campaigns.fit.estimates import Estimate, of_losses, rounded, runs_of, varies
from hosts.server import Server
from quiclab.record import Fate
from quiclab.units import FRAME_BYTES, MAX_SIZE_BYTES

_MOST_TRACE_ROWS, _LEAST_STEP_S = 10_000, 0.1
_LEAST_OVERTAKERS, _LEAST_WAITS = 3, 100
_TRAIN_BYTES = 15 * FRAME_BYTES
_HELD_SHARE = 0.1  # of the time
_DIRECTIVES = "server-directives"
_BESIDE_THE_CHAIN_BYTES = 300  # in a server's handshake messages


def of_network(explained: Explained) -> Iterator[Estimate]:
    way, path = "down" if explained.facts.sender == "server" else "up", explained.path
    back = _way_back(explained)
    if path.is_known:
        yield from _delay(explained, back)
    if back:
        other = "up" if way == "down" else "down"
        yield Estimate(
            f"rate-{other}", rounded(back.rate / 125_000), "acknowledgements queued for it"
        )
    if not explained.facts.budget:
        size_mbit, span_s = (
            explained.sent_bytes / 125_000,
            explained.sighting.last_s - explained.sighting.first_s,
        )
        if explained.cause.name == "link" and explained.rate_mbit:
            yield Estimate(f"rate-{way}", rounded(explained.rate_mbit), "packets came at this rate")
        elif span_s:
            yield Estimate(f"rate-{way}", rounded(size_mbit / span_s), "its mean rate", "at least")
        return
    for each in _rate(explained, way):
        yield dataclasses.replace(each, bound="at least", trace=()) if back else each
    yield from _drops(explained, way)
    yield from _reordering(explained, way)


class _Back(NamedTuple):
    rate: float  # in bytes a second
    packet_bytes: float


def _way_back(explained: Explained) -> _Back | None:
    """If that was the bottleneck."""
    connection, headers = explained.budget.delivery.connection, explained.inferred.said.headers
    packets, is_forward = connection.packets, connection.is_forward(connection.packets)
    has_waited = ~is_forward & (packets.done[:, 0] - packets.entered[:, 0] > explained.path.queue_s)
    if not explained.facts.budget or has_waited.sum() < max(_LEAST_WAITS, (~is_forward).sum() / 2):
        return None
    first_s, last_s = numpy.quantile(packets.gone[has_waited], [0.1, 0.9])
    count = (has_waited & (first_s < packets.gone) & (packets.gone <= last_s)).sum()
    if explained.vantage != explained.facts.sender:  # only their echoes tell which got through
        echoing = is_forward & (first_s < packets.sent) & (packets.sent <= last_s)
        count = len(numpy.unique(headers.echo[echoing]))
    size = float(packets.size[has_waited].mean())
    return _Back(count * size / (last_s - first_s), size) if count and first_s < last_s else None


def _delay(explained: Explained, back: _Back | None) -> Iterator[Estimate]:
    forward, delivery = explained.inferred.forward, explained.budget.delivery
    way_ms = 500 * (explained.path.trip_s - (back.packet_bytes / back.rate if back else 0))
    is_calm = not (back or delivery.is_dropped.any()) and len(forward.waits_s) >= _LEAST_WAITS
    is_calm &= bool(explained.facts.busiest and explained.facts.busiest.share < 0.6)
    # A sender's waits are those of both ways.
    waits_ms = 1000 * forward.waits_s / (1 + (explained.vantage == explained.facts.sender))
    if is_calm and numpy.quantile(waits_ms, 0.1) > way_ms / 10 + 1:
        jitter_ms = float(numpy.quantile(waits_ms, 0.95)) / 2
        yield Estimate("delay", rounded(way_ms + jitter_ms), "half the round trip, amid its jitter")
        yield Estimate("jitter", rounded(jitter_ms), "delays varied though the link was not full")
    else:
        yield Estimate("delay", rounded(max(way_ms, 0)), "half the round trip without queues")


def _rate(explained: Explained, way: str) -> Iterator[Estimate]:
    flag, rate_mbit = f"rate-{way}", explained.rate_mbit
    if rate_mbit is None:
        flight_bytes = explained.budget.delivery.in_flight.max(initial=FRAME_BYTES)
        least = flight_bytes / explained.path.bunching_s / 125_000
        yield Estimate(
            flag, rounded(min(least, 1000)), "no train of packets was spread out", "at least"
        )
    elif trace := _trace(explained):
        mean = rounded(sum(each for _, each in trace) / len(trace))
        yield Estimate(flag, mean, "what passed while the link was busy", trace=trace)
    elif explained.was_full:
        yield Estimate(flag, rounded(rate_mbit), "the link was full at this rate")
    else:
        yield Estimate(
            flag, rounded(rate_mbit), "short trains came so fast, but it was never full", "at least"
        )


def _trace(explained: Explained) -> list[tuple[float, float]]:
    """Empty if the rate is steady. Where the link was idle, the last rate holds."""
    way, packets = explained.inferred.forward, explained.inferred.packets
    done, took_s = packets.done[way.rows, 0], way.done - way.served
    step_s = max(_LEAST_STEP_S, explained.path.trip_s, done[-1] / _MOST_TRACE_ROWS)
    steps = (done.clip(0) / step_s).astype(int)
    busy_s, size = numpy.bincount(steps, took_s), numpy.bincount(steps, packets.size[way.rows])
    known = numpy.flatnonzero(busy_s > 0.7 * step_s)
    if not varies(rates := size[known] / busy_s[known] / 125_000):
        return []
    held = rates[(known.searchsorted(numpy.arange(len(size)), "right") - 1).clip(0)]
    return [(at * step_s, each) for at, each in enumerate(held)]


def _drops(explained: Explained, way: str) -> Iterator[Estimate]:
    delivery, inferred = explained.budget.delivery, explained.inferred
    fates, forward = delivery.fates, inferred.forward
    if policer := inferred.policer:
        bucket_kb = max(rounded(policer.bucket_bytes / 1000), 2)
        text = f"{rounded(policer.rate / 125_000):g}:{bucket_kb:g}KB"
        yield Estimate(f"policer-{way}", text, "drops came whenever such a bucket was empty")
        return
    overflows = drops.bouts(delivery.sent[fates == Fate.QUEUE], explained.path)
    note = "were dropped with room in the queue"
    # One that follows a long train may have met a short queue.
    arriving = numpy.flatnonzero(numpy.isfinite(delivery.arrived))
    served, done = (
        e[delivery.connection.data[arriving], 0]
        for e in (inferred.packets.served, inferred.packets.done)
    )
    train_s = numpy.append(0, done - link.busy_since(served, done))[
        arriving.searchsorted(numpy.arange(len(fates)))
    ]
    in_trains = int(((fates == Fate.LOSS) & (train_s > _TRAIN_BYTES / forward.rate)).sum())
    yield from of_losses(way, runs_of(fates == Fate.LOSS), len(fates), note, in_trains, overflows)
    if not explained.rate_mbit:
        return
    wait_s = (forward.served - forward.entered).max()
    flag = f"queue-{way}"
    if overflows and drops.is_measured(forward, explained.path):
        size = max(wait_s * forward.rate, FRAME_BYTES) / 1000
        yield Estimate(
            flag, f"{rounded(size):g}KB", f"it overflowed at a wait of {1000 * wait_s:.0f} ms"
        )
    elif overflows:
        yield _queue_by_slow_start(explained, flag)
    else:
        # A longer one does no harm, where a shorter one would drop what the real one held.
        length_ms = max(rounded(1500 * wait_s), 200)
        note = f"it never overflowed, and held {1000 * wait_s:.0f} ms at the least"
        yield Estimate(flag, f"{length_ms:g}ms", note, "a guess")


def _queue_by_slow_start(explained: Explained, flag: str) -> Estimate:
    """Slow start sends two packets for each that passes, so the queue grows by what has passed."""
    delivery, forward = explained.budget.delivery, explained.inferred.forward
    first = int((delivery.fates == Fate.QUEUE).argmax())
    sent_bytes, pipe_bytes = delivery.sizes[:first].sum(), forward.rate * explained.path.trip_s
    size = max(sent_bytes / 2 - pipe_bytes, FRAME_BYTES) / 1000
    return Estimate(flag, f"{rounded(size):g}KB", "from when it first overflowed", "at most")


def _reordering(explained: Explained, way: str) -> Iterator[Estimate]:
    delivery = explained.budget.delivery
    arrived = delivery.arrived[numpy.isfinite(delivery.arrived)]
    has_overtaken = arrived < numpy.maximum.accumulate(arrived) - explained.path.tick_s - 1e-4
    count = int(min(has_overtaken.sum(), delivery.is_reordered.sum()))
    if count >= _LEAST_OVERTAKERS:
        note = f"{count:,} of {len(arrived):,} packets came out of order"
        yield Estimate(f"reorder-{way}", rounded(100 * count / len(arrived)), note)


def of_transfer(explained: Explained, server: Server) -> Iterator[Estimate]:
    facts, delivery = explained.facts, explained.budget.delivery
    connection, size_bytes = delivery.connection, explained.body_bytes or explained.sent_bytes
    protocol = connection.protocol or ("h3" if connection.transport == "quic" else "h2")
    yield Estimate(
        "protocol", protocol, "as captured" if connection.protocol else "by its transport"
    )
    many = (
        f"its {len(connection.responses):,} responses as one"
        if connection.responses[1:]
        else "the body"
    )
    is_whole = facts.budget and all(each.is_finished is not False for each in connection.responses)
    bound = (
        "" if is_whole and not connection.is_late and size_bytes <= MAX_SIZE_BYTES else "at least"
    )
    note = many if facts.budget else "all that was sent, with the headers"
    yield Estimate(
        "size", f"{min(size_bytes, MAX_SIZE_BYTES)}B", note, bound if facts.budget else "at most"
    )
    if think_s := facts.holdups.get("think"):
        think_ms = min(1000 * think_s / len(connection.responses), 10_000)
        yield Estimate("think", rounded(think_ms), "ms that the server took to answer")
    if "amplification" in facts.holdups:
        pieces = (
            f
            for _, parts in connection.handshake()
            for e in parts
            if e.kind == "handshake"
            for f in e.frames
        )
        reach = max(each.offset + len(each.data) for each in pieces if isinstance(each, Crypto))
        size = min(max(reach - _BESIDE_THE_CHAIN_BYTES, 400), 15_000)
        yield Estimate("certificate-size", f"{size}B", "it met the amplification limit")
    found = []
    if facts.budget and facts.budget["flow_control_s"] > _HELD_SHARE * sum(facts.budget.values()):
        found.append(_flow_control(explained, server))
    kinds = {part.kind for _, parts in connection.handshake() for part in parts}
    if "retry" in kinds and server.retry_directive:
        found.append(Estimate(_DIRECTIVES, server.retry_directive, "it sent a Retry"))
    yield from (each for each in found if each.flag != _DIRECTIVES)
    if own := [each for each in found if each.flag == _DIRECTIVES]:
        lines, notes = " ".join(str(e.value) for e in own), "; ".join(e.note for e in own)
        yield Estimate(_DIRECTIVES, lines, notes)


def _flow_control(explained: Explained, server: Server) -> Estimate:
    delivery = explained.budget.delivery
    held = max(int(numpy.quantile(delivery.buffered, 0.9)), 8192)
    note = f"the sender stopped at {held:,} unacknowledged bytes"
    if delivery.connection.client_sends and (credit := delivery.connection.offered_credit):
        held, note = credit, f"the server offered {credit:,} bytes of credit"
    if delivery.connection.transport == "tcp" and not delivery.connection.client_sends:
        return Estimate("send-buffer", f"{held}B", note)
    if delivery.connection.transport == "quic" and (change := server.larger_stream_buffer(held)):
        return Estimate(_DIRECTIVES, change.lines, note)
    return Estimate("stack", "shipped", f"{note}, which the server's defaults may cause")
