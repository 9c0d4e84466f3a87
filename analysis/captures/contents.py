"""What a capture or a log holds, before anything is inferred."""

from array import array
from dataclasses import dataclass, field

from analysis.explain.reading.conversation import Conversation

MOST_CONNECTIONS = 50_000
MOST_PACKETS = 20_000_000


class Unreadable(ValueError):
    """From here on. What came before it stands."""


@dataclass
class Contents:
    kind: str  # pcap, pcapng, qlog or netlog
    conversations: list[Conversation] = field(default_factory=list)
    ends: dict[Conversation, str] = field(default_factory=dict)  # at which a log was written
    notes: list[str] = field(default_factory=list)
    # These have an entry for each packet, be it of a connection or not.
    moments: "array[float]" = field(default_factory=lambda: array("d"))
    sizes: "array[int]" = field(default_factory=lambda: array("q"))  # as the file counts them
    frame_bytes: "array[int]" = field(default_factory=lambda: array("q"))  # as on Ethernet
    is_marked: bytearray = field(default_factory=bytearray)

    def add(self, at_s: float, size: int, frame_bytes: int, is_marked: bool = False) -> int:
        """Returns its row."""
        if (row := len(self.moments)) >= MOST_PACKETS:
            raise Unreadable(f"it has over {MOST_PACKETS:,} packets, which is the limit")
        self.moments.append(at_s)
        self.sizes.append(size)
        self.frame_bytes.append(frame_bytes)
        self.is_marked.append(is_marked)
        return row
