"""What a connection's packets said, noted as they come by, so that no payload has to be kept.

Nothing here knows a time. Those come from the links, or are inferred from a capture.
"""

from abc import ABC, abstractmethod
from array import array
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy

from analysis.explain.reading.connection import Connection
from analysis.explain.reading.packets import Packets
from analysis.explain.reading.segments import Endpoint
from analysis.explain.reading.streams import Ranges
from analysis.explain.spans import Indexes

# A *key* is what acknowledgements name a packet by. Each sequence of them has a channel of its own,
# and the odd channels are the server's.
CHANNEL_SPAN = 1 << 48
NO_KEYS = "there are no TLS keys for it (SSLKEYLOGFILE)"
NO_START = "the capture began after it did"
NO_PAYLOAD = "the capture cut its packets short"


class Headers(NamedTuple):
    """An entry for each packet, and -1 for what it lacks."""

    row: Indexes  # among all that were read. The parts of an offloaded packet share one
    is_down: Indexes
    path: Indexes
    payload_bytes: Indexes
    counted_bytes: Indexes  # 0 if it asks for no acknowledgement
    number: Indexes
    key: Indexes
    stamp: Indexes  # TCP's timestamp, or the microseconds for which QUIC held an ACK back
    echo: Indexes  # of the other end's timestamp


@dataclass
class Said:
    headers: Headers
    pieces: Ranges  # of either end's axis
    acks: Ranges  # of keys
    sacks: Ranges  # likewise, but the sender has to keep that data


class Conversation(ABC):
    transport: ClassVar[str]

    def __init__(self, client: Endpoint, server: Endpoint, *, is_late: bool = False) -> None:
        self.clients, self.server, self.is_late = [client], server, is_late
        self.count = 0
        self.is_cut = False
        self._headers, self._pieces = array("q"), array("q")
        self._acks, self._sacks = array("q"), array("q")
        self.duplicates = array("q")  # the keys of what TCP's receiver says that it got twice
        self._grants = array("q")  # a packet, its stream or -1, and the credit

    def _path(self, client: Endpoint) -> int:
        if client not in self.clients:
            self.clients.append(client)
        return self.clients.index(client)

    @property
    def obstacle(self) -> str:
        """Why its packets can't be decrypted, if that is so."""
        return NO_START if self.is_late else NO_PAYLOAD if self.is_cut else NO_KEYS

    def said(self) -> Said:
        """Call it once all packets are noted."""
        table = numpy.frombuffer(self._headers, numpy.int64).reshape(-1, len(Headers._fields))
        return Said(Headers(*table.T), *map(Ranges.of, (self._pieces, self._acks, self._sacks)))

    def connection(self, said: Said, packets: Packets, *, client_sends: bool) -> Connection:
        """`said` may have further packets at its end, which were inferred."""
        headers, arrived = said.headers, packets.arrived
        pieces = said.pieces.at(packets.is_down[said.pieces.packet] != client_sends)
        data = numpy.unique(pieces.packet)
        data = data[packets.sent[data].argsort(kind="stable")]
        places = numpy.zeros(len(packets), numpy.int64)
        places[data] = numpy.arange(len(data))
        pieces = pieces._replace(packet=places[pieces.packet])
        released = said.acks.least(headers.key[data], arrived)
        connection = Connection(
            self.transport,
            client_sends,
            self.clients,
            packets,
            packets,
            headers.path,
            headers.number,
            headers.payload_bytes,
            headers.counted_bytes,
            data,
            numpy.minimum(released, said.sacks.least(headers.key[data], arrived)),
            released,
            pieces.at(pieces.packet.argsort(kind="stable")),
            is_late=self.is_late,
        )
        self._complete(connection, said)
        return connection

    @abstractmethod
    def _complete(self, connection: Connection, said: Said) -> None:
        """Adds its responses and limits."""
