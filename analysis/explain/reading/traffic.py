"""All that a record shows: its packets, and the connections that they make up."""

import ipaddress
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy

from analysis.explain.reading.connection import Connection
from analysis.explain.reading.keys import read_key_log
from analysis.explain.reading.packets import Packets
from analysis.explain.reading.quic.decrypting import QuicSorter
from analysis.explain.reading.recorded import Batch, read_record
from analysis.explain.reading.segments import Endpoint, segment_in
from analysis.explain.reading.tcp.conversation import TcpSorter
from analysis.explain.reading.tunnels import join_backhaul, unwrap
from analysis.explain.spans import Indexes
from quiclab.record import PacketRecord

_IPV4, _IPV6 = b"\x08\0", b"\x86\xdd"
NOT_IP, WITHOUT_PORTS, OF_A_CLIENT, BEYOND = range(4)  # the last lies behind a proxy


@dataclass
class Traffic:
    recorded: Batch  # as the links carried them
    kinds: Indexes  # of each
    packets: Packets  # those of them that have ports
    clients: list[Connection] = field(default_factory=list)  # of the clients' programs
    tunnels: list[Connection] = field(default_factory=list)  # that carry those
    upstream: list[Connection] = field(default_factory=list)  # from a proxy to the origin
    inner: list[Batch] = field(default_factory=list)  # that were taken out of tunnels
    cut_s: float = math.inf  # from when a link's record lacks frames

    @property
    def connections(self) -> list[Connection]:
        return [*self.clients, *self.tunnels, *self.upstream]


def read_traffic(record: PacketRecord, started_at: float, *, keeps_frames: bool) -> Traffic:
    """Times count from `started_at`, on the monotonic clock. Raises Damaged."""
    recorded, own = (
        read_record(record, started_at),
        {ipaddress.ip_address(e).packed for e in record.clients},
    )
    reader = _Reader(record, keeps_frames=keeps_frames or bool(record.tunnels))
    kinds, clients, upstream = reader.read(recorded, lambda client: client[:-2] in own)
    traffic = Traffic(
        recorded, kinds, recorded.packets[kinds >= OF_A_CLIENT], clients, [], upstream
    )
    for number in (number for number, link in enumerate(record.links) if link.is_cut):
        last = numpy.nanmax(recorded.packets.entered[:, number], initial=0)
        traffic.cut_s = min(traffic.cut_s, float(last))
    for depth in range(record.tunnels):
        if not traffic.clients or any(each.unread for each in traffic.clients):
            return traffic
        inner = unwrap(traffic.clients, len(traffic.tunnels))
        for tunnel in traffic.clients:
            tunnel.is_tunnel = True
            traffic.tunnels.append(tunnel)
        if depth == record.tunnels - 1:
            inner = join_backhaul(inner, recorded, numpy.flatnonzero(kinds == BEYOND))
        _, traffic.clients, _ = reader.read(inner, lambda _: True)
        traffic.inner.append(inner)
    for connection in traffic.clients if record.tunnels else ():
        connection.wire = traffic.packets
    return traffic


class _Reader:
    def __init__(self, record: PacketRecord, *, keeps_frames: bool) -> None:
        self._record, self._keeps_frames = record, keeps_frames
        self._key_log = read_key_log(record.keys)

    def read(
        self, batch: Batch, is_client: Callable[[Endpoint], bool]
    ) -> tuple[Indexes, list[Connection], list[Connection]]:
        """The kind of each packet, the clients' connections, and a reverse proxy's."""
        tcp = TcpSorter(self._key_log, takes_late=False)
        sorters = {
            kind: (
                QuicSorter(self._key_log, takes_late=False, keeps_frames=self._keeps_frames),
                tcp,
            )
            for kind in (OF_A_CLIENT, BEYOND)
        }
        kinds, ecn = bytearray(len(batch.packets)), bytearray(len(batch.packets))
        for row, is_down in enumerate(batch.packets.is_down.tolist()):
            frame = batch.frame(row)
            if frame[12:14] not in (_IPV4, _IPV6) or not (segment := segment_in(frame)):
                continue  # such as cross traffic
            if not segment.source:
                kinds[row] = WITHOUT_PORTS
                continue
            kind = (
                OF_A_CLIENT if is_client(segment.target if is_down else segment.source) else BEYOND
            )
            kinds[row], ecn[row] = kind, segment.ecn
            if kind == OF_A_CLIENT or not self._record.tunnels:
                sorters[kind][segment.is_tcp].add(row, segment, is_down)
        batch.packets.is_ecn_capable = numpy.array(ecn) > 0
        found = []
        for each in *tcp.found, *(e for quic, _ in sorters.values() for e in quic.found):
            said = each.said()
            packets = batch.packets[said.headers.row]
            found.append(each.connection(said, packets, client_sends=self._record.client_sends))
        found.sort(key=lambda each: each.opened)
        own = [each for each in found if is_client(each.clients[0])]
        return (
            numpy.array(kinds, numpy.int64),
            own,
            [e for e in found if not is_client(e.clients[0])],
        )
