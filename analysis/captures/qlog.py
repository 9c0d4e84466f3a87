"""qlog, from its early drafts to the new schema."""

from collections.abc import Iterable, Mapping
from typing import Any

from analysis.captures.contents import Contents
from analysis.captures.events import Header, filler, listed, mapping, number, whole
from analysis.captures.logs import Logged
from analysis.explain.reading.quic import frames

_KINDS = {"1rtt": "1RTT", "onertt": "1RTT", "0rtt": "0RTT", "zerortt": "0RTT"}
_TIMES = ("time", "relative_time", "delta_time")
_DELTAS = ("delta", "relative_to_previous_event")
_OTHER_BYTES = 30  # that a packet has beside its data, where a log gives no size


def read_qlog(events: Iterable[tuple[Header, Any]], contents: Contents) -> None:
    trace = None
    for header, event in events:
        if not trace or trace.header is not header:
            trace = _Trace(header, contents)
        trace.read(event)


class _Trace:
    def __init__(self, header: Header, contents: Contents) -> None:
        self.header, self._contents = header, contents
        self._groups: dict[str, Logged] = {}  # one log may hold several connections
        self._fields = [str(each).lower() for each in header.get("event_fields.item", ())]
        self._is_delta = (
            self._said("common_fields.time_format") in _DELTAS or "delta_time" in self._fields
        )
        self._tick_s = 1e-6 if self._said("configuration.time_units") == "us" else 1e-3
        self._at_s = 0.0

    def _said(self, name: str) -> str:
        return str(self.header.get(name, [""])[0]).lower()

    def read(self, event: Any) -> None:
        fields = dict(zip(self._fields, event, strict=False)) if listed(event) else mapping(event)
        at_s = self._tick_s * number(next((fields[e] for e in _TIMES if e in fields), 0))
        self._at_s = self._at_s * self._is_delta + at_s
        named = next(
            (fields[e] for e in ("name", "event_type", "event", "type") if e in fields), ""
        )
        name, data = str(named).lower().rpartition(":")[2], mapping(fields.get("data"))
        if name in ("packet_sent", "packet_received"):
            self._logged(fields).packet(self._at_s, self._part(data), is_sent=name == "packet_sent")
        elif name == "parameters_set":
            are_own = data.get("owner", data.get("initiator")) == "local"
            self._logged(fields).limits(data, are_own=are_own)

    def _logged(self, fields: Mapping[str, Any]) -> Logged:
        if (group := str(fields.get("group_id", ""))) not in self._groups:
            self._groups[group] = logged = Logged(self._contents)
            ends = {self._said("vantage_point.type"), self._said("vantage_point.flow")}
            logged.is_server = True if "server" in ends else False if "client" in ends else None
        return self._groups[group]

    def _part(self, data: Mapping[str, Any]) -> frames.Part:
        header = mapping(data.get("header"))
        kind = str(header.get("packet_type", data.get("packet_type"))).lower()
        logged = (self._frame(mapping(each)) for each in listed(data.get("frames")))
        own = [each for each in logged if each is not None]
        size = whole(mapping(data.get("raw")).get("length", header.get("packet_size")))
        size = size or _OTHER_BYTES + sum(len(getattr(each, "data", "")) for each in own)
        return frames.Part(
            _KINDS.get(kind, kind), whole(header.get("packet_number"), -1), size, own
        )

    def _frame(self, fields: Mapping[str, Any]) -> frames.Frame | None:
        stream, raw = whole(fields.get("stream_id", fields.get("id"))), mapping(fields.get("raw"))
        offset, maximum = whole(fields.get("offset")), whole(fields.get("maximum"))
        length = fields.get("length", raw.get("payload_length", raw.get("length")))
        match name := str(fields.get("frame_type")).lower():
            case "padding":
                return None
            case "stream":
                return frames.Stream(
                    stream, offset, filler(length), fields.get("fin") in (True, "true")
                )
            case "crypto":
                return frames.Crypto(offset, filler(length))
            case "ack":
                pairs = (
                    each if listed(each) else [each] for each in listed(fields.get("acked_ranges"))
                )
                ranges = [sorted((whole(each[0]), whole(each[-1]))) for each in pairs]
                delay_us = min(number(fields.get("ack_delay")) * self._tick_s, 60) * 1e6
                return frames.Ack([(first, last + 1) for first, last in ranges], round(delay_us))
            case "max_data":
                return frames.MaxData(maximum)
            case "max_stream_data":
                return frames.MaxStreamData(stream, maximum)
            case "max_streams":
                return frames.MaxStreams(str(fields.get("stream_type")), maximum)
            case "reset_stream":
                return frames.ResetStream(stream, 0, 0)
            case "stop_sending":
                return frames.StopSending(stream, 0)
        return frames.Other(name, {})
