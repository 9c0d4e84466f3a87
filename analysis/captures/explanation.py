"""A captured connection's budget and cause, as a trial's, but from one end's view."""

import math
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy
from msgspec.structs import replace

from analysis.captures.contents import Contents
from analysis.captures.inference import Inferred, infer, link
from analysis.captures.inference.link import Path
from analysis.captures.inference.view import View
from analysis.captures.verdicts import cause_of_capture
from analysis.explain import facts as kept
from analysis.explain import tables
from analysis.explain.budget import Budget, Setting
from analysis.explain.causes import Cause
from analysis.explain.delivery import Delivery
from analysis.explain.reading.conversation import Conversation
from analysis.explain.reading.segments import Endpoint, address_of, port_of
from analysis.explain.reading.streams import Ranges
from analysis.explain.spans import Spans
from quiclab.errors import BadInput
from quiclab.evidence.packets import PacketFacts
from quiclab.units import bracketed, counted

_MOST_TABLE_BYTES = 10**6
_LEAST_UPLOAD_BYTES = 10_000
_LEAST_TRIP_S = 1e-5


class Sighting:
    """A connection as the file has it. Making one infers nothing."""

    def __init__(self, contents: Contents, conversation: Conversation) -> None:
        self.contents, self.conversation = contents, conversation
        self._said = conversation.said()
        rows = self._said.headers.row
        self._rows = rows[numpy.diff(rows, prepend=-1) > 0]  # an offloaded one once
        self.packets = len(self._rows)
        self.size_bytes = int(numpy.frombuffer(contents.sizes, numpy.int64)[self._rows].sum())
        self.first_s, self.last_s = (contents.moments[rows[each]] for each in (0, -1))

    @property
    def ends(self) -> list[str | None]:
        """The client and the server. A log names neither."""
        return list(map(_name, (self.conversation.clients[0], self.conversation.server)))

    def view(self) -> View:
        contents, headers, conversation = self.contents, self._said.headers, self.conversation
        seen = numpy.maximum.accumulate(
            numpy.frombuffer(contents.moments)[headers.row] - self.first_s
        )
        # Each part of an offloaded packet has had headers of its own on the link.
        places = self._rows.searchsorted(headers.row)
        whole = numpy.frombuffer(contents.frame_bytes, numpy.int64)[self._rows]
        overheads = whole - numpy.bincount(places, headers.payload_bytes).astype(numpy.int64)
        sizes = headers.payload_bytes + overheads[places].clip(0, 200)
        duplicates = Ranges.of(conversation.duplicates)
        return View(
            self._said,
            seen,
            sizes,
            conversation.transport == "tcp",
            conversation.is_late,
            duplicates,
        )


def _name(endpoint: Endpoint) -> str | None:
    return f"{bracketed(address_of(endpoint))}:{port_of(endpoint)}" if endpoint else None


def sightings(contents: Contents) -> list[Sighting]:
    """The largest first."""
    found = [Sighting(contents, each) for each in contents.conversations]
    return sorted(found, key=lambda each: -each.size_bytes)


def chosen(path: PurePath, contents: Contents, found: list[Sighting], number: int) -> Sighting:
    if not found:
        packets = counted(len(contents.sizes), "packet")
        raise BadInput(
            " ".join([f"{path} has {packets}, and none of TCP or QUIC.", *contents.notes])
        )
    if number > len(found):
        raise BadInput(f"--connection {number}: {path} has {counted(len(found), 'connection')}")
    return found[number - 1]


@dataclass
class Explained:
    sighting: Sighting
    vantage: str  # the end at which it was seen
    near_trip_s: float  # to that end
    path: Path
    inferred: Inferred
    budget: Budget
    facts: PacketFacts
    cause: Cause

    @property
    def body_bytes(self) -> int:
        responses = self.budget.delivery.connection.responses
        return sum(end - start for each in responses for start, end in each.chunks)

    @property
    def sent_bytes(self) -> int:
        connection = self.budget.delivery.connection
        return int(connection.payload_bytes[connection.is_forward(connection.packets)].sum())

    @property
    def longest_silence(self) -> tuple[float, float]:
        """The sender's: its start and its length."""
        connection = self.budget.delivery.connection
        sent = numpy.sort(connection.packets.sent[connection.is_forward(connection.packets)])
        gaps_s = numpy.diff(sent, append=sent[-1:])
        return (sent[gaps_s.argmax()], gaps_s.max()) if len(sent) else (0, 0)

    @property
    def rate_mbit(self) -> float | None:
        rate = self.inferred.forward.rate
        return rate / 125_000 if rate < math.inf else None

    @property
    def was_full(self) -> bool:
        """Whether the link ever sent for a whole round trip without a rest."""
        way = self.inferred.forward
        return bool((way.done - link.busy_since(way.served, way.done) > self.path.trip_s).any())

    def charts(self) -> dict[str, list[dict[str, Any]]]:
        """Also sets the facts' `shown_every`."""
        packets, every = tables.pack_packets([self.budget], _MOST_TABLE_BYTES)
        self.facts = replace(self.facts, shown_every=every)
        rest = kept.charts([self.budget], self.budget.timeline) if self.facts.budget else {}
        return {"record.packets": packets, **rest}


def explain(sighting: Sighting) -> Explained:
    view, conversation = sighting.view(), sighting.conversation
    vantage, far_s, near_s = view.ends_trips_s()
    if logged_at := sighting.contents.ends.get(conversation):
        vantage, far_s, near_s = logged_at, view.least_trip_s(logged_at == "server"), 0
    path = Path(max(far_s or 0, view.tick_s / 2, _LEAST_TRIP_S), view.tick_s, far_s is not None)
    client_sends = _client_sends(view)
    inferred = infer(view, path, is_at_server=vantage == "server", client_sends=client_sends)
    packets, rows = inferred.packets, inferred.said.headers.row
    packets.is_marked = numpy.frombuffer(sighting.contents.is_marked, bool)[rows] & (rows >= 0)

    delivery = Delivery(conversation.connection(inferred.said, packets, client_sends=client_sends))
    budget = Budget(delivery, Setting(_end_s(delivery), [True], Spans()))
    end_s = float(budget.timeline.edges[-1])
    facts = kept.of_links(packets, budget.link_use, ["the path"], end_s, client_sends=client_sends)
    has_rate = inferred.forward.rate < math.inf or any(budget.link_use.sending_s.values())
    facts = replace(facts, vantage=vantage, busiest=facts.busiest if has_rate else None)
    if unknown := _obstacle(budget, path):
        facts = replace(facts, unknown=unknown)
    else:
        facts = kept.with_budget(facts, [budget], budget.timeline)
    facts = kept.with_caveats(facts, [delivery.connection])
    cause = cause_of_capture(facts, budget, inferred, path)
    return Explained(sighting, vantage, near_s, path, inferred, budget, facts, cause)


def _client_sends(view: View) -> bool:
    pieces, sizes = view.said.pieces, view.said.headers.payload_bytes
    is_down, sizes = (
        (view.is_down[pieces.packet], pieces.end - pieces.start)
        if len(pieces.end)
        else (view.is_down, sizes)
    )
    return bool(sizes[~is_down].sum() > max(2 * sizes[is_down].sum(), _LEAST_UPLOAD_BYTES))


def _end_s(delivery: Delivery) -> float:
    """When the last byte of its responses had arrived. What follows is only a farewell."""
    ends = [delivery.readable(each) for each in delivery.connection.responses if each.chunks]
    last_s = max((each[each < math.inf].max(initial=0) for each in ends), default=0)
    packets = delivery.connection.packets
    return float(last_s or packets.gone[packets.gone < math.inf].max(initial=0)) or _LEAST_TRIP_S


def _obstacle(budget: Budget, path: Path) -> str:
    connection = budget.delivery.connection
    if connection.unread and connection.transport == "quic":
        return f"the packets don't show {connection.unread}"
    if connection.packets.is_down.all() or not connection.packets.is_down.any():
        return "it has only one direction's packets; a capture at the other end would tell more"
    if not path.is_known:
        return "no answer shows the round trip; a capture from its start on would"
    if not any(each.chunks for each in connection.responses):
        return "it carried no response"
    return ""
