"""A packet record's frames as packets, each followed over all the links that it crossed."""

import struct
from array import array
from collections.abc import Callable
from dataclasses import dataclass

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from analysis.explain.reading.packets import Packets
from analysis.explain.spans import Indexes, Mask, Numbers
from quiclab.record import ENTRY, Fate, LinkRecord, PacketRecord

_LENGTH = struct.Struct("=32xI")
_ENTRY = numpy.dtype(
    [("times", "=i8", 4), ("size", "=u4"), *((e, "u1") for e in ("down", "fate", "mark", "spare"))]
)
_LINK_FATES = [each for each in Fate if each is not Fate.PROXY]
_IDENTITY_BYTES = 110  # reach well into any payload


class Damaged(ValueError):
    """What was recorded can't be what a link saw."""


@dataclass
class Batch:
    """In the order in which they were sent."""

    packets: Packets
    frame: Callable[[int], bytes]  # by row


def read_record(record: PacketRecord, started_at: float) -> Batch:
    start_ns, count = round(started_at * 1e9), len(record.links)
    parts = [_packets_on(link, at, count, start_ns) for at, link in enumerate(record.links)]
    if not parts:
        raise Damaged("the record has no link")
    packets = Packets.joined([each for each, _ in parts])
    starts = numpy.concatenate([each for _, each in parts])

    def batch(rows: Indexes) -> Batch:
        links, firsts, sizes = (array("q", e[rows].tobytes()) for e in (own, starts, packets.size))
        entries = [each.entries for each in record.links]

        def frame(row: int) -> bytes:
            return bytes(entries[links[row]][firsts[row] : firsts[row] + sizes[row]])

        return Batch(packets[rows], frame)

    own, order = packets.link.copy(), packets.sent.argsort(kind="stable")
    if count == 1:
        return batch(order)
    firsts, hops = _first_copies(batch(order))
    for hop in range(1, hops.max(initial=0) + 1):
        packets.go_on_as(order[firsts[hops == hop]], packets[order[hops == hop]])
    return batch(order[hops == 0])


def _first_copies(batch: Batch) -> tuple[Indexes, Indexes]:
    """For each frame, the row in which it first entered a link, and how many it had crossed."""
    firsts, hops = array("q"), array("q")
    latest: dict[int, tuple[int, float, int]] = {}  # with when it left, and a bit for each link
    columns = (
        each.tolist() for each in (batch.packets.sent, batch.packets.gone, batch.packets.link)
    )
    for row, (sent, gone, link) in enumerate(zip(*columns, strict=True)):
        # A router changes only the Ethernet header, the time to live and the checksum.
        frame = batch.frame(row)[:_IDENTITY_BYTES]
        is_ipv6 = frame[12:14] == b"\x86\xdd"
        identity = hash(frame[16:21] + frame[22:] if is_ipv6 else frame[16:22] + frame[26:])
        first, left, crossed = latest.get(identity, (row, sent, 0))
        if left > sent or crossed >> link & 1:
            first, crossed = row, 0
        latest[identity] = first, gone, crossed | 1 << link
        firsts.append(first)
        hops.append(crossed.bit_count())
    return numpy.array(firsts), numpy.array(hops)


def _packets_on(
    link: LinkRecord, number: int, count: int, start_ns: int
) -> tuple[Packets, Indexes]:
    """With the place of each one's frame."""
    data, at, found = link.entries, 0, array("q")
    while at + ENTRY.size <= len(data):
        found.append(at)
        at += ENTRY.size + (_LENGTH.unpack_from(data, at)[0] + 7 & ~7)
    places = numpy.array(found)
    heads = sliding_window_view(
        numpy.frombuffer(data if found else bytes(ENTRY.size), "u1"), ENTRY.size
    )
    entries = heads[places].view(_ENTRY)[:, 0]
    fate, (entered, served, done, left) = entries["fate"].astype(numpy.int64), entries["times"].T
    is_over = fate != Fate.ON_ITS_WAY
    is_wrong = ~numpy.isin(fate, _LINK_FATES) | (entered <= 0) | (is_over & (left < entered))
    if at != len(data) or is_wrong.any():
        where = places[is_wrong][0] if is_wrong.any() else min(at, len(data))
        raise Damaged(f"the record of {link.name} is damaged or cut short at byte {where:,}")

    def seconds(times_ns: Indexes, is_known: Mask, otherwise: float) -> Numbers:
        return numpy.where(is_known, (times_ns - start_ns) / 1e9, otherwise)

    sizes = entries["size"].astype(numpy.int64)
    packets = Packets.seen((entered - start_ns) / 1e9, sizes, entries["down"] > 0, count)
    packets.gone, packets.fate = seconds(left, is_over, numpy.inf), fate
    packets.is_marked = entries["mark"] > 0
    packets.link[:] = number
    packets.entered[:, number] = packets.sent
    packets.served[:, number] = seconds(served, done != 0, numpy.nan)
    packets.done[:, number] = seconds(done, done != 0, numpy.nan)
    return packets, places + ENTRY.size
