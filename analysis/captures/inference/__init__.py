"""From what one end saw to what the links would have recorded. See docs/internals/captures.md."""

import math
from dataclasses import dataclass

import numpy

from analysis.captures.inference import arriving, drops, leaving
from analysis.captures.inference.drops import Policer
from analysis.captures.inference.link import Path
from analysis.captures.inference.view import View
from analysis.captures.inference.way import Unseen, Way
from analysis.explain.reading.conversation import Headers, Said
from analysis.explain.reading.packets import Packets
from analysis.explain.reading.quic.conversation import STREAM_SPAN
from analysis.explain.reading.streams import Ranges
from analysis.explain.spans import Indexes, Numbers
from quiclab.record import Fate


@dataclass
class Inferred:
    said: Said
    packets: Packets
    forward: Way  # from the end that sent more
    policer: Policer | None
    missed_bytes: int  # that the capture lacks, though they were sent


def infer(view: View, path: Path, *, is_at_server: bool, client_sends: bool) -> Inferred:
    is_at_sender = is_at_server != client_sends
    far = arriving.infer(view, not is_at_server, path, has_bulk=not is_at_sender)
    is_dropped = leaving.dropped(view, is_at_server, path)
    through = numpy.flatnonzero((view.is_down == is_at_server) & ~is_dropped)
    near = leaving.infer(view, through, path, far, has_bulk=is_at_sender)

    packets = Packets.seen(view.seen, view.size, view.is_down)
    packets.fate[is_dropped] = Fate.LOSS
    for way in far, near:
        packets.sent[way.rows], packets.gone[way.rows] = way.sent, way.arrived
        packets.entered[way.rows, 0], packets.served[way.rows, 0] = way.entered, way.served
        packets.done[way.rows, 0] = way.done
    said, packets = _with(view.said, packets, arriving.missing(view, far, path))
    missed = _missed(said, packets)
    said, packets = _with(said, packets, missed)

    forward, is_lost = (
        near if is_at_sender else far,
        packets.is_dropped & (packets.is_down != client_sends),
    )
    fates = drops.fates(forward, packets.sent[is_lost], path)
    policer = None
    if 2 * (fates == Fate.QUEUE).sum() < len(fates):
        policer = drops.policer(forward, view.size[forward.rows], packets.sent[is_lost], path)
    packets.fate[is_lost] = Fate.BUCKET if policer else fates
    start = packets.sent.min()
    for moments in packets.sent, packets.gone, packets.entered, packets.served, packets.done:
        moments -= start
    return Inferred(
        said, packets, forward, policer, int((missed.pieces.end - missed.pieces.start).sum())
    )


def _missed(said: Said, packets: Packets) -> Unseen:
    """The gaps that nothing ever filled. A busy machine's capture drops packets too."""
    found: list[Ranges] = []
    for is_down in False, True:
        own = said.pieces.at(packets.is_down[said.pieces.packet] == is_down)
        own = own.at(own.start.argsort(kind="stable"))
        reached = numpy.maximum.accumulate(own.end)[:-1]
        is_gap = (own.start[1:] > reached) & (
            own.start[1:] // STREAM_SPAN == reached // STREAM_SPAN
        )
        found.append(Ranges(own.packet[1:], reached, own.start[1:]).at(is_gap))
    gaps = found[0].joined(found[1])
    like: Indexes = gaps.packet
    arrived: Numbers = numpy.where(packets.is_dropped[like], packets.sent[like], packets.gone[like])
    pieces = gaps._replace(packet=numpy.arange(len(like)))
    return Unseen(like, pieces, said.headers.key[like], packets.sent[like] - 1e-6, arrived)


def _with(said: Said, packets: Packets, unseen: Unseen) -> tuple[Said, Packets]:
    if not len(unseen.like):
        return said, packets
    like, lacking = unseen.like, numpy.full(len(unseen.like), -1)
    more = Packets.seen(unseen.sent, packets.size[like], packets.is_down[like])
    has_arrived = unseen.arrived < math.inf
    more.gone[has_arrived], more.fate[~has_arrived] = unseen.arrived[has_arrived], Fate.LOSS
    own = Headers(*(each[like] for each in said.headers))._replace(
        row=lacking, number=lacking, key=unseen.keys
    )
    headers = Headers(*map(numpy.concatenate, zip(said.headers, own, strict=True)))
    pieces = said.pieces.joined(unseen.pieces._replace(packet=unseen.pieces.packet + len(packets)))
    return Said(headers, pieces, said.acks, said.sacks), Packets.joined([packets, more])
