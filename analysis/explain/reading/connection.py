"""What TCP and QUIC have in common, as far as one end's sending goes.

The *sender* is the end that sends the measured body. If that is the client, its request's body
stands for a response. All that it sends lies on one *axis* of bytes. For TCP that is its sequence
numbers. QUIC's streams lie on it one after another, far apart.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from analysis.explain.reading.packets import Packets
from analysis.explain.reading.quic.frames import Part
from analysis.explain.reading.segments import Endpoint
from analysis.explain.reading.streams import Range, Ranges
from analysis.explain.spans import Indexes, Mask, Numbers


@dataclass
class Response:
    stream: int
    asked: float  # when the request was first sent
    heard: float  # and when it had reached the sender
    chunks: list[Range] = field(default_factory=list)  # its body; its headers if it has none
    is_finished: bool | None = False  # None: nothing that can be read says so
    cancelled: float = math.inf  # when one end gave it up; QUIC then resends none of it


@dataclass
class Limit:
    """A receiver's credit."""

    stream: int | None  # None: the whole connection
    chunks: Sequence[Range] | None  # that count against it; None: all new bytes
    heard: Numbers  # when the sender heard of each grant
    total_bytes: Numbers
    slack: int = 64  # so little room is none, as no sender would make a packet of it


@dataclass(eq=False)
class Connection:
    transport: str  # tcp or quic
    client_sends: bool
    clients: Sequence[Endpoint]  # the client's, as it moved

    # In no order. The four columns after them have an entry for each.
    packets: Packets
    wire: Packets  # the same, or those of its tunnel
    paths: Indexes  # its place in `clients`
    numbers: Indexes  # QUIC's packet number, or TCP's relative sequence number
    payload_bytes: Indexes
    counted_bytes: Indexes  # by its congestion control, once the handshake is over

    # The rows of the sender's packets with data, as they were sent, and two moments for each.
    data: Indexes
    acknowledged: Numbers  # when the sender heard of it
    released: Numbers  # when its buffer could let go of it
    pieces: Ranges  # by their places in `data`

    parts: dict[int, list[Part]] = field(default_factory=dict)  # of those that were kept, by row
    protocol: str | None = None
    unread: str | None = None  # what could not be read, and why
    caveat: str | None = None  # what could be read only in part
    is_tunnel: bool = False
    is_late: bool = False  # its beginning was not seen
    key_exchange: str | None = None
    offered_credit: int | None = None  # by a QUIC server, for a request's first bytes

    responses: list[Response] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    validations: list[tuple[float, float]] = field(default_factory=list)  # of a new path
    handshake_resends: list[float] = field(default_factory=list)  # by a QUIC server
    stream_limits: list[tuple[float, int]] = field(default_factory=list)  # QUIC's, from when on
    most_streams: int | None = None  # HTTP/2's, at once
    early_data_ended: float = -math.inf  # over TCP: when the server heard the handshake's end

    @functools.cached_property
    def opened(self) -> float:
        return float(self.packets.sent.min())

    def is_forward(self, packets: Packets) -> Mask:
        """From the sender."""
        return ~packets.is_down if self.client_sends else packets.is_down

    def handshake(self) -> Iterator[tuple[int, list[Part]]]:
        """QUIC's datagrams with a long header, and their rows."""
        return (each for each in self.parts.items() if each[1][0].kind != "1RTT")
