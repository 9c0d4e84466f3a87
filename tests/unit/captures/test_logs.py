"""qlog in its formats and schemas, and Chrome's netlog."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.captures import writing
from analysis.explain.columns import BUDGET
from analysis.explain.reading.traffic import read_traffic
from benchmarks.captures.fuzz import check_any_input
from quiclab.record import LinkRecord, PacketRecord
from tests.unit.analysis.test_packets import SIZE, START_S, read


@pytest.fixture(scope="module")
def traces(exchanges, tmp_path_factory):
    """The server's, and the client's."""
    (link, keys), folder = exchanges["h3"], tmp_path_factory.mktemp("qlog")
    links = [LinkRecord("client-origin", True, b"".join(link.entries))]
    record = PacketRecord(links, keys, clients=frozenset(["10.0.1.2"]))
    writing.write_qlog(folder, read_traffic(record, START_S, keeps_frames=True))
    return json.loads((folder / "packets.qlog").read_text())["traces"]


def as_json(trace):
    return json.dumps({"qlog_version": "0.3", "traces": [trace]})


def as_sequence(trace, separator="\x1e"):
    head = {"trace": {name: each for name, each in trace.items() if name != "events"}}
    return "".join(f"{separator}{json.dumps(each)}\n" for each in [head, *trace["events"]])


def in_new_schema(trace):
    """Its times count from the event before, and a frame's length stands under `raw`."""
    events = json.loads(json.dumps(trace["events"]).replace("transport:", "quic:"))
    for event, earlier in zip(events[:0:-1], events[-2::-1], strict=True):
        event["time"] -= earlier["time"]
    for frame in (each for event in events for each in event["data"].get("frames", ())):
        frame["raw"] = {"payload_length": frame.pop("length", 0)}
    return as_sequence(
        trace | {"events": events, "common_fields": {"time_format": "relative_to_previous_event"}}
    )


def in_first_draft(trace):
    events = [
        [str(1000 * e["time"]), *e["name"].upper().split(":"), json.loads(json.dumps(e["data"]))]
        for e in trace["events"]
    ]
    for *_, data in events:
        data["packet_type"] = data["header"].pop("packet_type")
        data["header"]["packet_size"] = str(data.pop("raw", {}).get("length"))
        for frame in (each for each in data.get("frames", ()) if "ack_delay" in each):
            frame["ack_delay"] *= 1000
    head = {
        "event_fields": ["relative_time", "category", "event", "data"],
        "configuration": {"time_units": "us"},
    }
    return as_json(head | {"events": events})


def as_netlog(trace):
    names, events = {}, []

    def add(name, event, **values):
        kind = names.setdefault(f"QUIC_SESSION_{name}", len(names))
        events.append(
            {"time": str(round(event["time"])), "type": kind, "source": {"id": 7}, "params": values}
        )

    for event in (each for each in trace["events"] if "raw" in each["data"]):
        data, way = event["data"], event["name"].rpartition("_")[2].upper()
        number, level = data["header"]["packet_number"], data["header"]["packet_type"].upper()
        if way == "RECEIVED":
            add("PACKET_RECEIVED", event, size=data["raw"]["length"])
            add(
                "UNAUTHENTICATED_PACKET_HEADER_RECEIVED",
                event,
                packet_number=number,
                long_header_type=level,
            )
        for frame in data["frames"]:
            if ranges := frame.get("acked_ranges"):
                had = {each for first, last in ranges for each in range(first, last + 1)}
                frame = frame | {"smallest_observed": min(had), "largest_observed": max(had)}
                frame["missing_packets"] = list(set(range(min(had), max(had))) - had)
            add(f"{frame['frame_type'].upper()}_FRAME_{way}", event, **frame)
        if way == "SENT":
            add(
                "PACKET_SENT",
                event,
                packet_number=number,
                size=data["raw"]["length"],
                encryption_level=level,
            )
    return json.dumps({"constants": {"logEventTypes": names}, "events": events})


WRITERS = [
    as_json,
    as_sequence,
    lambda trace: as_sequence(trace, ""),
    in_new_schema,
    in_first_draft,
]


@pytest.mark.parametrize(
    ("write", "end"), [*((w, e) for w in WRITERS for e in (0, 1)), (as_netlog, 1)]
)
def test_a_log_gives_the_budget_of_the_full_record(exchanges, traces, explained, write, end):
    (truth,) = read(*exchanges["h3"]).attachments["record.connections"]
    (row,) = explained(write(traces[end]).encode())["connections"]
    packets = [
        each["data"]["raw"]["length"] for each in traces[end]["events"] if "raw" in each["data"]
    ]
    assert (row["packets"], row["bytes"]) == (len(packets), sum(packets))
    assert (row["vantage"], row["lost_packets"]) == (("server", "client")[end], 1)
    assert SIZE <= row["body_bytes"] < SIZE + 100
    assert [row[e] for e in BUDGET] == pytest.approx([truth[e] for e in BUDGET], abs=0.006)


@pytest.mark.parametrize("write", [as_json, as_sequence, as_netlog])
def test_a_log_that_a_crash_has_cut_gives_its_first_packets(traces, explained, write):
    whole = write(traces[1]).encode("utf-8-sig")
    found = explained(whole[: len(whole) // 2])
    assert "cut short" in found["notes"][0]
    assert 0 < found["connections"][0]["body_bytes"] < SIZE


def test_a_log_may_hold_both_ends(traces, explained):
    found = explained(json.dumps({"traces": traces}, indent=1).encode())
    assert [each["vantage"] for each in found["connections"]] == ["server", "client"]


ODD = st.sampled_from([None, -1, 0, 1e300, 2**70, "x", "", [], [[]], [[5, 1]], {}, True])


@given(
    write=st.sampled_from([as_json, as_sequence]),
    changes=st.lists(st.tuples(st.integers(0, 10**6), ODD), max_size=5),
)
@settings(max_examples=80)
def test_any_value_in_any_place_is_survived(traces, write, changes):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key]) if isinstance(node[key], dict | list) else ()

    trace = json.loads(json.dumps(traces[1]))
    found = list(places(trace["events"]))
    for number, value in changes:
        node, key = found[number % len(found)]
        node[key] = value
    check_any_input(write(trace).encode())
