"""The readers of packets, on a real QUIC and a real TLS exchange made in memory, and on damage."""

import io
import ssl
import struct

import numpy
import pytest
from aioquic.buffer import Buffer
from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.h3.events import HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import QuicProtocolVersion, push_ack_frame
from aioquic.quic.rangeset import RangeSet
from aioquic.tls import CipherSuite
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.explain.causes import cause_of_budget
from analysis.explain.columns import BUDGET
from analysis.explain.packed import pack, unpack
from analysis.explain.reading.keys import read_key_log
from analysis.explain.reading.packets import Packets
from analysis.explain.reading.quic.frames import Datagram, Other, Part, Stream, h3_data, read_frames
from analysis.explain.reading.streams import Ranges, Reassembly
from analysis.explain.reading.tunnels import carried
from analysis.explain.spans import Spans
from analysis.explain.trial import explain
from hosts.content.certificates import issue
from quiclab.evidence import Evidence
from quiclab.record import Fate, LinkRecord, PacketRecord, entry
from quiclab.trial import Outcome

CLIENT, SERVER = bytes([10, 0, 1, 2]), bytes([10, 0, 0, 1])
START_S, DELAY_S, SIZE = 1000.0, 0.02, 30_000


class Link:
    """It takes DELAY_S each way, and drops the server's packets with these numbers."""

    def __init__(self, dropped=()):
        self.entries, self.dropped, self.count, self.last_s = [], dropped, 0, 0.0

    def carry(self, at_s, is_down, protocol, segment):
        ends = (SERVER + CLIENT, (443, 5000)) if is_down else (CLIENT + SERVER, (5000, 443))
        ip = struct.pack("!BxH4xBB2x8s", 0x45, 24 + len(segment), 64, protocol, ends[0])
        frame = bytes(12) + b"\x08\0" + ip + struct.pack("!HH", *ends[1]) + segment
        self.count += is_down
        is_dropped = is_down and self.count in self.dropped
        now, later = (round((START_S + each) * 1e9) for each in (at_s, at_s + DELAY_S))
        times = [now, 0, 0, now] if is_dropped else [now, now, now + 1000, later]
        self.entries.append(
            entry(times, frame, is_down, Fate.LOSS if is_dropped else Fate.DELIVERED, False)
        )
        return not is_dropped


def quic_exchange(
    issued,
    suite=CipherSuite.TLS_AES_128_GCM_SHA256,
    updates_keys=False,
    cancels=False,
    versions=(1,),
    begins_s=0,
):
    link, keys = Link(dropped=[6]), io.StringIO()
    common = {"alpn_protocols": H3_ALPN, "cipher_suites": [suite]}
    common |= {"supported_versions": list(versions), "original_version": 1}
    client = QuicConnection(
        configuration=QuicConfiguration(secrets_log_file=keys, verify_mode=ssl.CERT_NONE, **common)
    )
    served = QuicConfiguration(is_client=False, **common)
    served.load_cert_chain(issued.certificate, issued.key)
    first_id = client.original_destination_connection_id
    server = QuicConnection(configuration=served, original_destination_connection_id=first_id)
    client.connect(("origin", 443), begins_s)
    asking, answering = H3Connection(client), None
    request = {b":method": b"GET", b":scheme": b"https", b":authority": b"a", b":path": b"/"}
    asking.send_headers(0, list(request.items()), end_stream=True)
    for step in range(30):
        now, is_down = begins_s + step * DELAY_S, bool(step % 2)
        sender, receiver = (server, client) if is_down else (client, server)
        if updates_keys and step == 5:
            server.request_key_update()
        if cancels and step == 4:
            client.stop_stream(0, 0x10C)
        if sender.get_timer() <= now:
            sender.handle_timer(now)
        for at in (now + 1e-5, now + 0.002):
            for datagram, _ in sender.datagrams_to_send(at):
                if link.carry(at, is_down, 17, bytes(4) + datagram):
                    receiver.receive_datagram(datagram, ("origin", 443), now + DELAY_S)
        while event := receiver.next_event():
            if is_down:
                link.last_s = now + DELAY_S + 0.002 if asking.handle_event(event) else link.last_s
                continue
            answering = answering or H3Connection(server)
            if any(isinstance(each, HeadersReceived) for each in answering.handle_event(event)):
                answering.send_headers(0, [(b":status", b"200")])
                answering.send_data(0, bytes(SIZE), end_stream=True)
    return link, keys.getvalue()


def h2_frame(kind, flags, stream, payload):
    return struct.pack("!I", len(payload))[1:] + struct.pack("!BBI", kind, flags, stream) + payload


def tcp_exchange(issued, folder):
    link, sent = Link(), {False: 0, True: 0}
    contexts = (
        ssl.create_default_context(cafile=issued.authority),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    contexts[0].keylog_filename = folder / "keys"
    contexts[1].load_cert_chain(issued.certificate, issued.key)
    wires = ssl.MemoryBIO(), ssl.MemoryBIO()  # towards the client, and towards the server
    ends = (
        contexts[0].wrap_bio(*wires, server_hostname="origin"),
        contexts[1].wrap_bio(*wires[::-1], server_side=True),
    )

    def segment(step, flags, data=b""):
        is_down = bool(step % 2)
        # Sequence numbers that wrap around in mid-transfer.
        numbers = ((2**32 - 9000 + sent[each]) % 2**32 for each in (is_down, not is_down))
        link.carry(
            step * DELAY_S,
            is_down,
            6,
            struct.pack("!IIBBH4x", *numbers, 0x50, flags, 65_000) + data,
        )
        sent[is_down] += len(data) or bool(flags & 2)

    segment(0, 0x02), segment(1, 0x12)
    said = {
        4: b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + h2_frame(4, 0, 0, b"")
        + h2_frame(1, 5, 1, b"\x82"),
        5: h2_frame(1, 4, 1, b"\x88")
        + b"".join(h2_frame(0, e, 1, bytes(SIZE // 2)) for e in (0, 1)),
    }
    for step in range(2, 6):
        with pytest.raises(ssl.SSLWantReadError) if step < 4 else io.BytesIO():
            ends[step % 2].do_handshake()
            ends[step % 2].write(said[step])
        data = wires[1 - step % 2].read()
        wires[1 - step % 2].write(data)
        for at in range(0, len(data), 1448):
            segment(step, 0x10, data[at : at + 1448])
    segment(6, 0x10)
    link.last_s = 6 * DELAY_S
    return link, (folder / "keys").read_text()


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("tls") / "issued", {"origin": "10.0.0.1"})


@pytest.fixture(scope="module")
def exchanges(issued):
    return {"h3": quic_exchange(issued), "h2": tcp_exchange(issued, issued.key.parent)}


def read(link, keys, entries=None, measures="transfer"):
    outcome = Outcome(evidence=Evidence(measures=measures, last_byte_s=link.last_s))
    own = LinkRecord("client-origin", True, b"".join(link.entries) if entries is None else entries)
    timed = START_S, START_S + link.last_s
    record = PacketRecord([own], keys, clients=frozenset(["10.0.1.2"]), timed=timed)
    explain(outcome, record, (), is_captured=False)
    assert not outcome.evidence.packet_record.fault
    return outcome


@pytest.mark.parametrize("updates_keys", [False, True])
@pytest.mark.parametrize("suite", list(map(CipherSuite, (0x1301, 0x1302, 0x1303))))
def test_quic_is_read_with_each_cipher_and_across_a_key_update(issued, suite, updates_keys):
    (row,) = read(*quic_exchange(issued, suite, updates_keys)).attachments["record.connections"]
    assert (row["requests"], row["lost_packets"], row["spurious_bytes"]) == (1, 1, 0)
    assert SIZE < row["stream_bytes"] < SIZE + 100
    assert 1000 < row["resent_bytes"] < 1200
    assert row["handshake_s"] == pytest.approx(3 * DELAY_S, abs=0.003)


def test_quic_is_read_when_the_server_changes_to_version_2(issued):
    link, keys = quic_exchange(issued, versions=(QuicProtocolVersion.VERSION_2, 1))
    assert any(QuicProtocolVersion.VERSION_2.to_bytes(4) in each for each in link.entries)
    (row,) = read(link, keys).attachments["record.connections"]
    assert SIZE < row["stream_bytes"] < SIZE + 100


def test_connections_that_follow_each_other_on_one_port_are_told_apart(issued):
    (first, keys), (second, more) = quic_exchange(issued), quic_exchange(issued, begins_s=1)
    outcome = read(second, keys + more, b"".join(first.entries + second.entries), "requests")
    rows = outcome.attachments["record.connections"]
    assert [(each["opened_s"], each["requests"]) for each in rows] == [(0, 1), (1, 1)]


def test_an_unknown_kind_of_acknowledgement_gives_no_budget_and_says_so(issued, monkeypatch):
    def unknown(_):
        raise KeyError

    monkeypatch.setattr("analysis.explain.reading.quic.frames._ack", unknown)
    facts = read(*quic_exchange(issued)).evidence.packet_record
    assert (facts.budget, facts.in_flight_bytes) == ({}, 0)
    assert "unknown kind of frame" in facts.caveat


@pytest.mark.parametrize("size_bytes", [600, 2329, 9000])
def test_a_certificate_has_the_size_of_a_chain(tmp_path, size_bytes):
    pem = issue(tmp_path / "issued", {"origin": "10.0.0.1"}, size_bytes).certificate.read_text()
    assert len(ssl.PEM_cert_to_DER_cert(pem)) == pytest.approx(size_bytes, abs=8)


def test_nobody_waits_for_the_lost_packet_of_a_cancelled_response(issued):
    link, keys = quic_exchange(issued, cancels=True)
    link.last_s = 10
    (row,) = read(link, keys, measures="connections").attachments["record.connections"]
    assert (row["lost_packets"], row["resent_bytes"]) == (1, 0)
    assert row["time_s"] == pytest.approx(4 * DELAY_S, abs=0.003)


def test_h2_is_read_while_its_sequence_numbers_wrap(exchanges):
    outcome = read(*exchanges["h2"])
    (row,) = outcome.attachments["record.connections"]
    assert (row["protocol"], row["requests"], row["resent_bytes"]) == ("h2", 1, 0)
    assert (row["handshake_s"], row["link_s"]) == pytest.approx((5 * DELAY_S, DELAY_S), abs=1e-4)
    assert unpack(outcome.attachments["record.streams"])["readable_bytes"].max() == SIZE


@pytest.mark.parametrize("protocol", ["h2", "h3"])
@given(share=st.floats(0, 0.6), at_an_entry=st.booleans())
@settings(max_examples=40)
def test_a_cut_record_gives_unknown_with_a_reason(exchanges, protocol, share, at_an_entry):
    link, keys = exchanges[protocol]
    whole = b"".join(link.entries)
    cut = (
        b"".join(link.entries[: int(share * len(link.entries))])
        if at_an_entry
        else whole[: int(share * len(whole))]
    )
    outcome = read(link, keys, cut)
    cause = cause_of_budget(outcome.evidence, {})
    assert (cause.name, "record" in cause.sentence) == ("unknown", True)


@pytest.mark.parametrize("protocol", ["h2", "h3"])
@given(
    changes=st.lists(
        st.tuples(st.floats(0, 0.999), st.integers(0, 110), st.integers(0, 255)), max_size=6
    )
)
def test_a_damaged_record_adds_up_or_gives_unknown(exchanges, protocol, changes):
    link, keys = exchanges[protocol]
    entries = list(map(bytearray, link.entries))
    for share, at, byte in changes:
        own = entries[int(share * len(entries))]
        own[at % len(own)] = byte
    outcome = read(link, keys, b"".join(entries))
    facts, cause = outcome.evidence.packet_record, cause_of_budget(outcome.evidence, {})
    if facts.budget:
        assert sum(facts.budget[each] for each in BUDGET) == pytest.approx(link.last_s, abs=1e-4)
    else:
        assert (cause.name, facts.unknown in cause.sentence) == ("unknown", True)


@given(st.binary(max_size=200))
def test_any_bytes_are_frames_or_end_in_an_unknown_one(data):
    frames = read_frames(data)
    assert Other("unknown", {}) not in frames[:-1]
    assert all(0 < start < end for start, end in h3_data(data))
    assert read_key_log(data.decode("latin-1")) == {}


@given(st.lists(st.binary(max_size=60), max_size=4))
def test_any_bytes_in_a_tunnel_yield_no_more_than_they_hold(pieces):
    packets = Packets.seen(numpy.zeros(1), numpy.zeros(1, int), numpy.ones(1, bool))
    frames = [e for data in pieces for e in (Datagram(data), Stream(0, 0, data, False))]
    inner = carried({0: [Part("1RTT", 0, 0, frames)]}, packets)
    assert sum(len(datagram) for _, datagram, *_ in inner) <= 2 * sum(map(len, pieces))


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40))), st.lists(st.integers(0, 40)))
def test_each_key_gets_the_first_range_that_covers_it(pairs, keys):
    starts, ends = numpy.array(pairs, int).reshape(-1, 2).T
    order = numpy.arange(len(pairs))
    found = Ranges(order, starts, ends).least(numpy.array(keys, int), order.astype(float))
    covering = ([at for at, pair in enumerate(pairs) if key in range(*pair)] for key in keys)
    assert list(found) == [min(each, default=numpy.inf) for each in covering]


@given(st.sets(st.integers(0, 300), min_size=1))
def test_acknowledgements_are_read_as_aioquic_writes_them(numbers):
    ranges, buffer = RangeSet(range(each, each + 1) for each in numbers), Buffer(capacity=2000)
    buffer.push_uint_var(2)
    push_ack_frame(buffer, ranges, 0, 1900)
    (ack,) = read_frames(buffer.data)
    assert {number for each in ack.ranges for number in range(*each)} == numbers


@given(st.binary(min_size=1, max_size=60), st.data())
def test_a_stream_comes_together_from_overlapping_pieces_in_any_order(whole, data):
    stream = Reassembly()
    for start in data.draw(st.permutations(range(0, len(whole), 3))):
        stream.add(start, whole[start : start + data.draw(st.integers(3, 9))])
    assert stream.data == whole


@given(st.lists(st.one_of(st.integers(0, 2**45), st.just(numpy.inf)), max_size=30))
def test_a_packed_table_comes_back(values):
    column = numpy.array(values, dtype=float)
    back = unpack(pack({"a": column}, {}))["a"]
    assert numpy.array_equal(
        back, numpy.where(numpy.isinf(column), numpy.nan, column), equal_nan=True
    )


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=8))
def test_spans_hold_what_any_of_them_holds(pairs):
    held = {second for start, end in pairs for second in range(start, end)}
    assert Spans.of(pairs).total(0, 30) == len(held)
