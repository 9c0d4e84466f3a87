"""Reads a trial's packet record in its lane, and leaves what it shows in the trial's outcome."""

import gc
import itertools
import json
import math
import traceback
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from analysis.explain import budget as budgets
from analysis.explain import tables, waits
from analysis.explain.budget import Budget, Setting
from analysis.explain.columns import BUDGET
from analysis.explain.delivery import Delivery
from analysis.explain.facts import (
    charts,
    largest,
    of_links,
    repairs,
    spent,
    with_budget,
    with_caveats,
)
from analysis.explain.holdups import Backhaul
from analysis.explain.reading.connection import Connection
from analysis.explain.reading.packets import Packets
from analysis.explain.reading.recorded import Damaged
from analysis.explain.reading.segments import address_of
from analysis.explain.reading.traffic import Traffic, read_traffic
from analysis.explain.spans import Spans, Timeline
from analysis.explain.stalls import describe_end, first_move
from analysis.explain.traits import traits
from quiclab.evidence import Evidence
from quiclab.evidence.packets import Drops, PacketFacts
from quiclab.record import FATES, Fate, PacketRecord
from quiclab.trial import Outcome, Status

MOST_STORED_BYTES = 100_000
_OTHER_BYTES = 5000  # of a trial's row, and its files' names
_LEAST_TABLE_BYTES = 8000
_MOST_CONNECTIONS = 300  # that get a row


def explain(
    outcome: Outcome, record: PacketRecord, columns: Collection[str], *, is_captured: bool
) -> Traffic | None:
    """Records those of the budget's `columns` that it has. Never raises: a trial's time stands."""
    gc.disable()  # it would walk all the packets again and again, and they hold no cycles
    traffic, timed = None, record.timed
    try:
        keeps_frames = is_captured or outcome.status is not Status.OK
        traffic = read_traffic(record, timed[0] if timed else 0.0, keeps_frames=keeps_frames)
        if timed and outcome.status is not Status.INVALID:
            _Explanation(outcome, record, traffic, timed[1] - timed[0]).store(columns, is_captured)
    except Damaged as error:
        outcome.evidence |= Evidence(packet_record=PacketFacts(unknown=str(error)))
    except Exception as error:
        unknown = f"quiclab's reader failed on its record ({error!r})"
        facts = PacketFacts(unknown=unknown, fault=traceback.format_exc())
        outcome.evidence |= Evidence(packet_record=facts)
    finally:
        gc.enable()
    return traffic


class _Explanation:
    def __init__(
        self, outcome: Outcome, record: PacketRecord, traffic: Traffic, span_s: float
    ) -> None:
        self._outcome, self._record, self._traffic = outcome, record, traffic
        evidence = self._evidence = outcome.evidence
        self._is_transfer = evidence.measures == "transfer"
        self._has_requests = evidence.measures == "requests"
        self._is_ok = outcome.status is Status.OK
        if self._is_transfer and self._is_ok:
            span_s = evidence.last_byte_s
        self._is_cut = traffic.cut_s < span_s
        self._end_s = min(span_s, traffic.cut_s)
        self._setting = Setting(
            self._end_s,
            [link.is_access for link in record.links],
            self._outages(),
            is_whole=self._is_transfer and self._is_ok and not self._is_cut,
            is_cpu_bound=bool(evidence.audit and evidence.audit.cpu_bound),
        )

    def _outages(self) -> Spans:
        """Those that cost a packet."""
        drops = self._traffic.packets.gone[self._traffic.packets.fate == Fate.OUTAGE]
        planned = {each for link in self._record.links for each in link.outages}
        return Spans.of((a, b) for a, b in planned if ((a <= drops) & (drops <= b + 0.01)).any())

    def _timed(self, connections: Sequence[Connection]) -> list[Connection]:
        """Without those of an earlier visit, unless they were kept warm."""
        return [
            each
            for each in connections
            if each.opened < self._end_s and (each.opened >= -0.001 or self._is_warm(each))
        ]

    def _is_warm(self, connection: Connection) -> bool:
        if connection.is_tunnel:
            return self._has_requests
        return self._has_requests and any(each.asked >= 0 for each in connection.responses)

    def store(self, columns: Collection[str], is_captured: bool) -> None:
        traffic, outcome = self._traffic, self._outcome
        timed, upstream = self._timed(traffic.clients), self._timed(traffic.upstream)
        if self._evidence.races or (self._is_transfer and not self._evidence.repeated_bytes):
            # A race's losers and a browser's spares carried nothing.
            timed = [each for each in timed if each.responses] or timed
        if not timed:
            raise Damaged("the record holds none of its connections")
        repeated = [0, *self._evidence.repeated_bytes]
        beyond = None
        if traffic.upstream:
            packets = Packets.joined([each.packets for each in traffic.upstream])
            beyond = Backhaul(packets, traffic.upstream[0].transport == "tcp")
        own = [
            Budget(Delivery(each), self._setting, sum(repeated[at : at + 1]), beyond)
            for at, each in enumerate(timed[:_MOST_CONNECTIONS])
        ]
        facts = self._with_limits(self._link_facts(own), timed)
        if not facts.unknown:
            facts = self._with_budget(facts, own, upstream)
        tunnels = [Budget(Delivery(each), self._setting) for each in self._timed(traffic.tunnels)]
        # A client that starts again has given its last connection up.
        restarts = [each.opened for each in timed[1:] if self._evidence.repeated_bytes]
        ends_s = itertools.chain(restarts, itertools.repeat(self._end_s))
        outcome.attachments["record.connections"] = list(map(self._row, [*own, *tunnels], ends_s))
        if self._is_ok and not self._is_cut:
            found = self._columns(facts, own, are_all=len(own) == len(timed))
            outcome.metrics |= {name: value for name, value in found.items() if name in columns}
        outcome.evidence |= Evidence(packet_record=facts)
        every = self._store_packets(own, is_captured)
        outcome.evidence |= Evidence(packet_record=replace(facts, shown_every=every))

    def _with_limits(self, facts: PacketFacts, timed: Sequence[Connection]) -> PacketFacts:
        """With what could not be read."""
        facts = with_caveats(facts, timed[:_MOST_CONNECTIONS])
        if len(timed) > _MOST_CONNECTIONS:
            caveat = f"Only its first {_MOST_CONNECTIONS} connections were read."
            facts = replace(facts, caveat=caveat)
        if self._is_cut:
            read = f"only the first {self._end_s:.3g} s were read"
            facts = replace(facts, caveat=f"A link's record was full, so {read}.")
        return facts

    def _with_budget(
        self, facts: PacketFacts, own: Sequence[Budget], upstream: Sequence[Connection]
    ) -> PacketFacts:
        longest, attachments = largest(own), self._outcome.attachments
        timeline = self._transfer(own, upstream) if self._is_transfer else longest.timeline
        attachments |= charts(own, timeline)
        if self._is_transfer and longest.delivery.connection.responses[1:]:
            attachments["record.waits"] = tables.pack_waits(longest.delivery)
        last = own[-1] if self._is_transfer else longest
        moved_s = self._evidence.events.get("move")
        return replace(
            with_budget(facts, own, timeline),
            move=first_move(own, moved_s) if moved_s else None,
            traits=traits(longest.delivery),
            ending="" if self._is_ok else describe_end(last, self._end_s),
        )

    def _columns(
        self, facts: PacketFacts, own: Sequence[Budget], *, are_all: bool
    ) -> dict[str, Any]:
        lost = {"lost_packets": sum(each.packets for each in facts.drops)}
        if self._is_transfer:
            return lost | facts.budget | asdict(facts.companions) if facts.budget else lost
        if not (self._has_requests and facts.budget and are_all):
            return {}
        budgets_of = [spent(each.timeline) for each in own]
        sums = {name: round(sum(each[name] for each in budgets_of), 6) for name in BUDGET}
        return lost | sums | asdict(facts.companions)

    def _transfer(self, own: Sequence[Budget], upstream: Sequence[Connection]) -> Timeline:
        upstream = [each for each in upstream if len(each.data)]
        feeder = Budget(Delivery(upstream[-1]), self._setting) if upstream else None
        has_restarts = bool(self._evidence.repeated_bytes)
        last = own[-1] if has_restarts else max(own, key=lambda each: each.whole)
        if self._setting.is_whole and last.whole == math.inf:
            raise Damaged("the record lacks some of its data")
        return budgets.of_download(own, self._end_s, has_restarts=has_restarts, upstream=feeder)

    def _link_facts(self, own: Sequence[Budget]) -> PacketFacts:
        traffic, end_s, client_sends = self._traffic, self._end_s, self._record.client_sends
        use = own[0].link_use
        if len(own) > 1 or traffic.upstream:
            timed = traffic.packets[traffic.packets.sent >= 0]
            use = waits.link_use(timed, self._setting.access, end_s, client_sends=client_sends)
        names = [
            "the access link" if e.is_access else f"the link {e.name}" for e in self._record.links
        ]
        facts = of_links(traffic.packets, use, names, end_s, client_sends=client_sends)
        sent = [
            e.packets.sent[e.data[e.packets.fate[e.data] == Fate.PROXY]] for e in traffic.clients
        ]
        if stuck := sum(int(((each >= 0) & (each <= end_s)).sum()) for each in sent):
            drops = *facts.drops, Drops("the way into the tunnel", True, FATES[Fate.PROXY], stuck)
            return replace(facts, drops=tuple(sorted(drops, key=lambda each: -each.packets)))
        return facts

    def _row(self, budget: Budget, end_s: float) -> dict[str, Any]:
        connection = budget.delivery.connection
        row: dict[str, Any] = {
            "protocol": "tunnel" if connection.is_tunnel else connection.protocol,
            "transport": connection.transport,
            "client": address_of(connection.clients[0]),
            "opened_s": round(connection.opened, 4),
            "packets": len(connection.packets),
            "lost_packets": int(connection.packets.is_dropped.sum()),
        }
        if connection.unread and connection.transport == "quic":
            return row
        row |= {
            "requests": len(connection.responses),
            "stream_bytes": int(budget.delivery.new_bytes.sum()),
            "round_trip_ms": round(1000 * budget.delivery.round_trip_s, 2),
        }
        parts = {} if connection.is_tunnel else spent(budget.timeline.until(end_s))
        time_s = {"time_s": round(sum(parts.values()), 6)} if parts else {}
        return row | time_s | parts | asdict(repairs([budget], end_s))

    def _store_packets(self, own: Sequence[Budget], is_captured: bool) -> int:
        """Returns how many ordinary packets each stored one stands for."""
        outcome = self._outcome
        rest = [outcome.metrics, outcome.evidence.as_stored(), outcome.series, outcome.attachments]
        room = MOST_STORED_BYTES - _OTHER_BYTES - len(json.dumps(rest, separators=(",", ":")))
        most_bytes = 10**7 if is_captured else max(room, _LEAST_TABLE_BYTES)
        outcome.attachments["record.packets"], every = tables.pack_packets(own, most_bytes)
        return every
