"""A QUIC connection as one of its ends has logged it."""

from collections.abc import Mapping
from typing import Any

from aioquic.quic.packet import QuicTransportParameters

from analysis.captures.contents import MOST_CONNECTIONS, Contents, Unreadable
from analysis.captures.events import whole
from analysis.explain.reading.quic.conversation import QuicConversation
from analysis.explain.reading.quic.frames import Part

LIMITS = (
    "initial_max_data",
    "initial_max_stream_data_bidi_local",
    "initial_max_stream_data_bidi_remote",
    "initial_max_streams_bidi",
)
_HEADER_BYTES = 14 + 20 + 8  # of Ethernet, IPv4 and UDP
_MOST_PACKET_BYTES = 1 << 16


class Logged:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._conversation = contents, QuicConversation(b"", b"")
        self._conversation.has_keys, self._conversation.logged_parameters = True, {}
        self._limits: dict[bool, QuicTransportParameters] = {}  # by whether they are its own
        self.is_server: bool | None = None

    def limits(self, values: Mapping[str, Any], *, are_own: bool) -> None:
        if "initial_max_data" in values:
            self._limits[are_own] = parameters = QuicTransportParameters()
            for name in LIMITS:
                setattr(parameters, name, whole(values.get(name)))
            self._hand_over_limits()

    def _hand_over_limits(self) -> None:
        limits = self._limits.items()
        self._conversation.logged_parameters = {own == self.is_server: e for own, e in limits}

    def packet(self, at_s: float, part: Part, *, is_sent: bool) -> None:
        contents, conversation = self._contents, self._conversation
        if not conversation.count:
            if len(contents.conversations) >= MOST_CONNECTIONS:
                raise Unreadable(
                    f"it has over {MOST_CONNECTIONS:,} connections, which is the limit"
                )
            if self.is_server is None:
                self.is_server = not is_sent
            conversation.is_late = part.kind != "initial"
            contents.conversations.append(conversation)
            contents.ends[conversation] = "server" if self.is_server else "client"
            self._hand_over_limits()
        part = part._replace(size=min(part.size, _MOST_PACKET_BYTES))
        row = contents.add(at_s, part.size, part.size + _HEADER_BYTES)
        conversation.note(row, b"", is_sent == self.is_server, part.size, [part])
