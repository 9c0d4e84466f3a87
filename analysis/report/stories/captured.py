"""A capture's connections in words and as JSON. Nothing here has a key, a header or a body."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import asdict

from analysis.captures.contents import Contents
from analysis.captures.explanation import Explained, Sighting
from analysis.explain.columns import BUDGET, OF_MANY_REQUESTS
from analysis.explain.reading.conversation import NO_KEYS, NO_PAYLOAD, NO_START
from analysis.report.differences import parts_of, seconds
from analysis.report.stories import story
from analysis.report.stories.story import Account
from quiclab.units import counted, format_size

_NEAR_SHARE, _NEAR_S = 0.2, 0.005  # of the round trip, for a capture to count as taken at an end
_WOULD_TELL = {
    NO_KEYS: "Run the client or the server with SSLKEYLOGFILE set, and give that file as --keys.",
    NO_START: "A capture that begins before the connection does, with its keys, would tell more.",
    NO_PAYLOAD: "A capture of whole packets (tcpdump -s 0), with its keys, would tell more.",
}
_INFERRED = (
    *BUDGET,
    "limited_by",
    "lost_packets",
    "rate_mbit",
    "spurious_bytes",
    "resend_delay_ms",
)
_AGREES = 0.15


def as_data(contents: Contents, found: Sequence[Sighting], known: dict[Sighting, Explained]) -> Any:
    return {
        "format": contents.kind,
        "packets": len(contents.sizes),
        "bytes": sum(contents.sizes),
        "notes": contents.notes,
        "connections": [row(number, e, known.get(e)) for number, e in enumerate(found, 1)],
    }


def row(number: int, sighting: Sighting, explained: Explained | None) -> dict[str, Any]:
    client, server = sighting.ends
    listed = {
        "number": number,
        "transport": sighting.conversation.transport,
        "client": client,
        "server": server,
        "opened_s": round(sighting.first_s - sighting.contents.moments[0], 6),
        "packets": sighting.packets,
        "bytes": sighting.size_bytes,
        **dict.fromkeys(["time_s", *BUDGET]),
        "limited_by": "unknown",
    }
    if not explained:
        return listed | {"why": f"only the largest are read; --connection {number} reads this one"}
    facts, connection = explained.facts, explained.budget.delivery.connection
    known = {
        "protocol": connection.protocol,
        "vantage": explained.vantage,
        "sender": facts.sender,
        "limited_by": explained.cause.name,
        "why": explained.cause.sentence,
        "round_trip_ms": round(1000 * explained.path.trip_s, 3)
        if explained.path.is_known
        else None,
    }
    if not facts.budget:
        return listed | known
    return {
        **listed,
        **known,
        "time_s": round(sum(facts.budget.values()), 6),
        **facts.budget,
        "requests": len(connection.responses),
        "body_bytes": explained.body_bytes,
        "rate_mbit": explained.rate_mbit and round(explained.rate_mbit, 3),
        "lost_packets": sum(each.packets for each in facts.drops),
        **asdict(facts.companions),
        "holdups": facts.holdups,
        "inferred": _INFERRED,
    }


def account(number: int, explained: Explained) -> Account:
    charts, connection = explained.charts(), explained.budget.delivery.connection
    client, server = explained.sighting.ends
    between = f", from {client} to {server}" if client else ""
    title = f"Connection {number}: {connection.protocol or connection.transport.upper()}{between}"
    words = OF_MANY_REQUESTS if connection.responses[1:] else BUDGET
    lines = list(_story(explained, words))
    return Account(title, lines, explained.facts, words, lambda name: charts.get(name, []))


def _story(explained: Explained, words: dict[str, str]) -> Iterator[str]:
    facts, cause, connection = (
        explained.facts,
        explained.cause,
        explained.budget.delivery.connection,
    )
    if facts.budget:
        what = format_size(explained.body_bytes)
        if connection.responses[1:]:
            what += f" in {counted(len(connection.responses), 'response')}"
        busy_s = sum(facts.budget.values())
        idle = (
            f", and was idle for {seconds(facts.span_s - busy_s)}"
            if busy_s < 0.98 * facts.span_s
            else ""
        )
        yield f"The {facts.sender} sent {what} in {seconds(busy_s)}{idle}."
    else:
        yield _timing(explained)
    yield f"It {cause.sentence} (limited_by: {cause.name})."
    yield from story.of_time(facts, words)
    yield from story.of_waits(facts)
    if facts.budget:
        yield story.of_losses(facts)
    yield from _limits(explained)
    yield from (advice for why, advice in _WOULD_TELL.items() if why in (connection.unread or ""))


def _timing(explained: Explained) -> str:
    """What needs no keys."""
    sighting, size_bytes = explained.sighting, explained.sent_bytes
    span_s = sighting.last_s - sighting.first_s
    text = f"The {explained.facts.sender} sent {format_size(size_bytes)} in {seconds(span_s)}"
    if span_s:
        text += f", which is {size_bytes / span_s / 125_000:.3g} Mbit/s in the mean"
    start_s, length_s = explained.longest_silence
    return (
        f"{text}. Its longest silence was {seconds(length_s)} from {start_s:.3f} s."
        if length_s
        else f"{text}."
    )


def _limits(explained: Explained) -> Iterator[str]:
    facts, path, vantage = explained.facts, explained.path, explained.vantage
    if not path.is_known:
        return
    rate = ""
    if explained.rate_mbit and (facts.budget or vantage != facts.sender):
        bound = "" if explained.was_full else "at least "
        rate = f", and the link's rate {bound}{explained.rate_mbit:.3g} Mbit/s"
    yield f"The round trip without queues is {1000 * path.trip_s:.3g} ms{rate}."
    if facts.budget:
        other = "server" if vantage == "client" else "client"
        yield (
            f"This was seen at the {vantage}. The moments at the {other}, the drops, the queue "
            "and the link's rate are inferred, and the budget rests on them."
        )
    if explained.near_trip_s > max(_NEAR_SHARE * path.trip_s, _NEAR_S):
        yield (
            f"The {vantage} took at least {1000 * explained.near_trip_s:.3g} ms to answer, so the "
            "capture may be from the middle of the path. Waits on that side then count as its own."
        )
    if facts.budget and (missed := explained.inferred.missed_bytes):
        yield f"The capture lacks {missed:,} bytes that were sent. They are taken to have arrived."


def agreement(
    explained: Explained, theirs: dict[str, float], times: Sequence[float], causes: Sequence[str]
) -> str:
    """With the lab's trials: the budget of that at their median, and all their sorted times."""
    own = explained.facts.budget
    own_s, their_s = sum(own.values()), sum(theirs.values())
    gap, cause = their_s / own_s - 1, statistics.mode(causes)
    is_alike = abs(gap) <= _AGREES and cause == explained.cause.name
    text = f"The reproduction {'agrees' if is_alike else 'does not agree'} with the capture. "
    text += f"It took {seconds(their_s)} against {seconds(own_s)}, which is {100 * abs(gap):.0f} % "
    text += "longer" if gap > 0 else "less"
    text += (
        f" (its {len(times)} runs took {times[0]:.2f} to {times[-1]:.2f} s). "
        if times[1:]
        else ". "
    )
    text += f"Its cause is {cause}"
    text += (
        " too."
        if cause == explained.cause.name
        else f", and the capture's is {explained.cause.name}."
    )
    parts = parts_of(theirs, own)
    return f"{text} It spent {parts}." if parts and abs(gap) > 0.02 else text
