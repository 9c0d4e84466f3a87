"""Chrome's netlog, which has an event for each QUIC packet and for each of its frames."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from analysis.captures.contents import Contents
from analysis.captures.events import Header, filler, listed, mapping, number, whole
from analysis.captures.logs import LIMITS, Logged
from analysis.explain.reading.quic import frames
from quiclab.units import counted

_TYPES, _QUIC = "constants.logEventTypes.", "QUIC_SESSION_"
_KINDS = {"INITIAL": "initial", "HANDSHAKE": "handshake", "ZERO_RTT": "0RTT", "RETRY": "retry"}
_LIMIT = re.compile(rf"\b({'|'.join(LIMITS)}) (\d+)")
_WHOLE_CONNECTION = (1 << 32) - 1  # as a stream's number, which is also logged as -1


def read_netlog(events: Iterable[tuple[Header, Any]], contents: Contents) -> None:
    names: dict[int, str] = {}
    sessions: dict[int, _Session] = {}
    over_tcp = set()
    try:
        for header, event in events:
            types = (each for each in header.items() if each[0].startswith(_TYPES))
            names = names or {whole(own[0]): path.removeprefix(_TYPES) for path, own in types}
            fields = mapping(event)
            name, source = (
                names.get(whole(fields.get("type"), -1), ""),
                mapping(fields.get("source")),
            )
            if name == "TCP_CONNECT":
                over_tcp.add(whole(source.get("id")))
            elif name.startswith(_QUIC):
                if (own := whole(source.get("id"))) not in sessions:
                    sessions[own] = _Session(contents)
                at_s, values = number(fields.get("time")) / 1000, mapping(fields.get("params"))
                sessions[own].read(name.removeprefix(_QUIC), at_s, values)
    finally:
        if over_tcp:
            contents.notes.append(
                f"It also has {counted(len(over_tcp), 'connection')} over TCP. A netlog lacks "
                "their packets, so only a capture by tcpdump would tell of them."
            )
        for session in sessions.values():
            session.close_received()


class _Session:
    """The frames of a packet come before it if it is sent, and after it if it is received."""

    def __init__(self, contents: Contents) -> None:
        self._logged = Logged(contents)
        self._logged.is_server = False
        self._to_send: list[frames.Frame] = []
        self._received: tuple[float, frames.Part] | None = None
        self._datagram_bytes = 0

    def read(self, name: str, at_s: float, values: Mapping[str, Any]) -> None:
        if name == "PACKET_SENT":
            self.close_received()
            kind, size = _kind(values.get("encryption_level")), whole(values.get("size"))
            part = frames.Part(kind, whole(values.get("packet_number"), -1), size, self._to_send)
            self._logged.packet(at_s, part, is_sent=True)
            self._to_send = []
        elif name == "PACKET_RECEIVED":
            self._datagram_bytes = whole(values.get("size"))
        elif name == "UNAUTHENTICATED_PACKET_HEADER_RECEIVED":
            self.close_received()
            kind, own = (
                _kind(values.get("long_header_type")),
                whole(values.get("packet_number"), -1),
            )
            # The first packet of a datagram stands for all its bytes.
            self._received, self._datagram_bytes = (
                (at_s, frames.Part(kind, own, self._datagram_bytes, [])),
                0,
            )
        elif name.startswith("TRANSPORT_PARAMETERS_") and not name.endswith("RESUMED"):
            limits = dict(_LIMIT.findall(str(values.get("quic_transport_parameters"))))
            self._logged.limits(limits, are_own=name.endswith("SENT"))
        elif name.endswith("_FRAME_SENT") and (frame := _frame(name, values)):
            self._to_send.append(frame)
        elif (
            name.endswith("_FRAME_RECEIVED") and self._received and (frame := _frame(name, values))
        ):
            self._received[1].frames.append(frame)

    def close_received(self) -> None:
        if received := self._received:
            self._received = None
            self._logged.packet(*received, is_sent=False)


def _kind(level: Any) -> str:
    return next((kind for word, kind in _KINDS.items() if word in str(level)), "1RTT")


def _frame(name: str, values: Mapping[str, Any]) -> frames.Frame | None:
    stream, offset = whole(values.get("stream_id"), _WHOLE_CONNECTION), whole(values.get("offset"))
    match kind := name.partition("_FRAME_")[0]:
        case "PADDING":
            return None
        case "STREAM":
            return frames.Stream(
                stream, offset, filler(values.get("length")), values.get("fin") is True
            )
        case "CRYPTO":
            return frames.Crypto(offset, filler(values.get("data_length")))
        case "ACK":
            missing = sorted(map(whole, listed(values.get("missing_packets"))))
            starts = [whole(values.get("smallest_observed")), *(each + 1 for each in missing)]
            ends = [*missing, whole(values.get("largest_observed")) + 1]
            ranges = [(a, b) for a, b in zip(starts, ends, strict=True) if a < b]
            return frames.Ack(
                ranges, min(whole(values.get("delta_time_largest_observed_us")), 10**8)
            )
        case "WINDOW_UPDATE":
            maximum = whole(values.get("byte_offset"))
            is_whole = stream >= _WHOLE_CONNECTION
            return frames.MaxData(maximum) if is_whole else frames.MaxStreamData(stream, maximum)
        case "RST_STREAM":
            return frames.ResetStream(stream, 0, 0)
        case "STOP_SENDING":
            return frames.StopSending(stream, 0)
    return frames.Other(kind.lower(), {})
