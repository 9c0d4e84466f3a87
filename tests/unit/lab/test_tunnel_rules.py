"""RFC 9297 and 9298 between a client and a proxy in memory. These also notice aioquic changing."""

import pytest
from aioquic.h3.connection import ErrorCode, Setting
from aioquic.h3.events import HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.events import ConnectionTerminated, StopSendingReceived, StreamReset

from hosts.aioquic_internals import TunnelConnection, TunnelHttp
from hosts.content.certificates import issue
from hosts.masque.capsules import capsule, wrap
from hosts.masque.session import (
    Answered,
    ClientSession,
    Closed,
    Counters,
    Payload,
    ProxySession,
    Requested,
)
from hosts.masque.targets import WELL_KNOWN_PATH, Target, Template

TEMPLATE = Template.parse(f"https://proxy{WELL_KNOWN_PATH}")
REQUEST = {
    ":method": "CONNECT",
    ":protocol": "connect-udp",
    ":scheme": "https",
    ":authority": "proxy",
    ":path": "/.well-known/masque/udp/origin/443/",
}


class Ends:
    def __init__(self, issued, *, datagrams=True, buffer_bytes=1 << 20, fixed_order=False):
        shared = {"alpn_protocols": ["h3"], "max_datagram_frame_size": 65_536}
        asking = QuicConfiguration(server_name="proxy", cafile=str(issued.authority), **shared)
        serving = QuicConfiguration(is_client=False, **shared)
        serving.load_cert_chain(issued.certificate, issued.key)
        near = TunnelConnection(configuration=asking)
        near.connect(("proxy", 443), 0)
        far = TunnelConnection(
            configuration=serving,
            original_destination_connection_id=near.original_destination_connection_id,
        )
        far.serves_in_fixed_order = fixed_order
        self.client = ClientSession(near, Counters(), buffer_bytes, datagrams=datagrams)
        for datagram, _ in near.datagrams_to_send(0):
            far.receive_datagram(datagram, ("client", 1), 0)
        self.proxy = ProxySession(far, Counters(), buffer_bytes, datagrams=True)
        self.now, self.accepts = 0.0, True
        self.heard = {self.client: [], self.proxy: []}  # QUIC's events and the session's
        self.settle()

    def settle(self):
        for _ in range(25):
            self.now += 0.05
            for sender, receiver, name in (
                (self.client, self.proxy, "client"),
                (self.proxy, self.client, "proxy"),
            ):
                if (sender.quic.get_timer() or 1e9) <= self.now:
                    sender.quic.handle_timer(self.now)
                for datagram, _ in sender.quic.datagrams_to_send(self.now):
                    receiver.quic.receive_datagram(
                        datagram, (name, 443 if name == "proxy" else 1), self.now
                    )
                while event := receiver.quic.next_event():
                    for news in (event, *receiver.handle(event)):
                        self.heard[receiver].append(news)
                        if isinstance(news, Requested) and self.accepts:
                            receiver.accept(news.stream)

    def open(self):
        stream = self.client.open(TEMPLATE, Target("origin", 443))
        self.settle()
        return stream

    def ask(self, changes):
        stream = self.client.quic.get_next_available_stream_id()
        fields = {name: value for name, value in (REQUEST | changes).items() if value is not None}
        self.client.http.send_headers(stream, [(k.encode(), v.encode()) for k, v in fields.items()])
        self.settle()
        return stream

    def news(self, end, kind):
        self.settle()
        return [each for each in self.heard[end] if isinstance(each, kind)]

    def errors(self, end, stream):
        ended = self.news(end, StreamReset | StopSendingReceived)
        return {each.error_code for each in ended if each.stream_id == stream}

    def carries(self, stream):
        self.client.send(stream, b"there")
        self.proxy.send(stream, b"back")
        return self.news(self.proxy, Payload)[-1:] + self.news(self.client, Payload)[-1:] == [
            Payload(stream, b"there"),
            Payload(stream, b"back"),
        ]


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("tls") / "tls", {"proxy": "127.0.0.1"})


@pytest.fixture
def ends(issued):
    return Ends(issued)


def spy_on_headers(monkeypatch):
    seen, original = [], TunnelHttp.handle_event

    def handle_event(http, event):
        messages = original(http, event)
        seen.extend(dict(each.headers) for each in messages if isinstance(each, HeadersReceived))
        return messages

    monkeypatch.setattr(TunnelHttp, "handle_event", handle_event)
    return seen


def test_request_and_response_have_the_right_fields(ends, monkeypatch):
    seen = spy_on_headers(monkeypatch)
    ends.open()
    ends.ask({":method": "GET", ":protocol": None})
    request, response, _, refusal = seen
    assert request == {k.encode(): v.encode() for k, v in REQUEST.items()} | {
        b"capsule-protocol": b"?1"
    }
    assert response == {b":status": b"200", b"capsule-protocol": b"?1"}
    assert b"capsule-protocol" not in refusal


@pytest.mark.parametrize("datagrams", [True, False])
def test_datagrams_are_used_only_if_both_ends_offer_them(issued, datagrams):
    ends = Ends(issued, datagrams=datagrams)
    assert ends.client.is_ready()
    assert ends.carries(ends.open())
    for counters in (ends.client.counters, ends.proxy.counters):
        assert bool(counters.datagram_bytes_received) == datagrams
        assert bool(counters.stream_bytes_received) != datagrams


@pytest.mark.parametrize("setting", [Setting.ENABLE_CONNECT_PROTOCOL, Setting.H3_DATAGRAM])
def test_a_client_asks_nothing_of_a_proxy_without_the_settings(ends, setting):
    del ends.client.http.received_settings[setting]
    with pytest.raises(ConnectionError, match="offers no"):
        ends.client.is_ready()


def test_a_datagram_setting_of_2_ends_the_connection(issued, monkeypatch):
    def settings(http):
        return {Setting.H3_DATAGRAM: 2 if http.quic_connection.configuration.is_client else 1}

    monkeypatch.setattr(TunnelHttp, "_get_local_settings", settings)
    ends = Ends(issued)
    (ended,) = ends.news(ends.client, ConnectionTerminated)
    assert ended.error_code == ErrorCode.H3_SETTINGS_ERROR


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({":method": "GET", ":protocol": None}, 405),
        ({":protocol": "websocket"}, 501),
        ({":path": "/elsewhere"}, 404),
        *(
            ({":path": f"/.well-known/masque/udp/{target}/"}, 400)
            for target in (
                "/443",
                "a/",
                "a/0",
                "a/65536",
                "::1/1",
                "fe80%3A%3A1%25eth0/1",
                "a%00/1",
            )
        ),
    ],
)
def test_a_bad_request_gets_its_status(ends, changes, status):
    other = ends.open()
    stream = ends.ask(changes)
    assert ends.news(ends.proxy, Answered) == [Answered(stream, status)]
    assert ends.carries(other)


@pytest.mark.parametrize(
    "changes",
    [
        {":path": ""},
        {":path": None},
        {":scheme": None},
        {"content-length": "0"},
        {"content-type": "a"},
    ],
)
def test_a_malformed_request_ends_only_its_stream(ends, changes):
    other = ends.open()
    assert ends.errors(ends.client, ends.ask(changes)) == {ErrorCode.H3_MESSAGE_ERROR}
    assert ends.carries(other)


@pytest.mark.parametrize("value", ["?0", "1", "?1;new=thing"])
def test_the_capsule_protocol_header_changes_nothing(ends, value):
    stream = ends.ask({"capsule-protocol": value})
    assert [each.stream for each in ends.news(ends.proxy, Requested)] == [stream]


@pytest.mark.parametrize(
    ("headers", "error"),
    [
        ([(b":status", b"403")], ErrorCode.H3_REQUEST_CANCELLED),
        ([(b":status", b"204")], ErrorCode.H3_MESSAGE_ERROR),
        ([(b":status", b"200"), (b"content-type", b"a")], ErrorCode.H3_MESSAGE_ERROR),
    ],
)
def test_the_client_aborts_after_a_response_that_is_no_success(ends, headers, error):
    ends.accepts = False
    stream = ends.open()
    ends.proxy.http.send_headers(stream, headers)
    assert error in ends.errors(ends.proxy, stream)
    assert len(ends.news(ends.client, Closed)) == 1


@pytest.mark.parametrize(
    ("data", "is_last"),
    [
        (capsule(0, b""), False),
        (capsule(0, b"\x40"), False),
        (capsule(0, wrap(bytes(65_528)))[:20], False),
        (capsule(0, wrap(b"cut"))[:-1], True),
        (capsule(0x17, b"cut")[:-1], True),
    ],
)
def test_a_malformed_capsule_ends_only_its_stream(ends, data, is_last):
    other, stream = ends.open(), ends.open()
    ends.client.http.send_data(stream, data, is_last)
    assert ErrorCode.H3_MESSAGE_ERROR in ends.errors(ends.client, stream)
    assert [each.stream for each in ends.news(ends.proxy, Closed)] == [stream]
    assert ends.carries(other)


def test_a_datagram_without_a_context_or_a_tunnel_aborts_its_request(ends):
    other, stream, get = ends.open(), ends.open(), ends.ask({":method": "GET", ":protocol": None})
    ends.client.http.send_datagram(stream, b"")
    ends.client.http.send_datagram(get, wrap(b"x"))
    for each in (stream, get):
        assert ends.errors(ends.client, each) == {ErrorCode.H3_DATAGRAM_ERROR}
    assert ends.carries(other)


@pytest.mark.parametrize("frame", [b"", b"\x40", b"\xff" * 8])
def test_a_datagram_without_a_possible_stream_ends_the_connection(ends, frame):
    ends.client.quic.send_datagram_frame(frame)
    (ended,) = ends.news(ends.client, ConnectionTerminated)
    assert ended.error_code == ErrorCode.H3_DATAGRAM_ERROR


def test_datagrams_for_unknown_contexts_and_streams_are_dropped(ends):
    stream, closed = ends.open(), ends.open()
    ends.client.close(closed)
    ends.settle()
    ends.client.http.send_datagram(stream, b"\x02x")
    for quarter in (closed // 4, 50):
        ends.client.quic.send_datagram_frame(bytes([quarter]) + wrap(b"x"))
    assert ends.news(ends.proxy, Payload) == []
    assert ends.proxy.counters.unknown_context == 1
    assert ends.carries(stream)


def test_nothing_is_sent_once_the_stream_is_closed(ends):
    stream = ends.open()
    ends.client.close(stream)
    assert ends.news(ends.proxy, Closed) == [Closed(stream, "ended")]
    for end in (ends.client, ends.proxy):
        end.send(stream, b"late")
        assert end.counters.sent_bytes == 0


@pytest.mark.parametrize(("datagrams", "size"), [(True, 1157), (False, 65_528)])
def test_an_oversized_payload_is_dropped_and_counted(issued, datagrams, size):
    ends = Ends(issued, datagrams=datagrams)
    stream = ends.open()
    for payload in (bytes(size), bytes(size - 1)):
        ends.proxy.send(stream, payload)
    assert ends.news(ends.client, Payload) == [Payload(stream, bytes(size - 1))]
    assert ends.proxy.counters.oversized == 1


@pytest.mark.parametrize("datagrams", [True, False])
def test_each_tunnels_buffer_is_bounded(issued, datagrams):
    ends = Ends(issued, datagrams=datagrams, buffer_bytes=5100)
    full, other = ends.open(), ends.open()
    for stream in [full] * 20 + [other]:
        ends.proxy.send(stream, bytes(1000))
    ends.proxy.note_buffer()
    assert 6000 < ends.proxy.counters.peak_buffer_bytes < 6100
    assert (len(ends.news(ends.client, Payload)), ends.proxy.counters.overflowed) == (6, 15)
    assert ends.proxy.quic.waiting_bytes(full) == 0


def test_a_held_acknowledgement_goes_with_the_next_payload_or_soon(issued):
    ends = Ends(issued)
    stream, near, far = ends.open(), ends.client.quic, ends.proxy.quic
    near.holds_acks = True

    def from_proxy(*, is_lost=False):
        ends.now += 0.01
        ends.proxy.send(stream, bytes(100))
        ((datagram, _),) = far.datagrams_to_send(ends.now)
        if not is_lost:
            near.receive_datagram(datagram, ("proxy", 443), ends.now)

    def is_acknowledged(after_s):
        for datagram, _ in near.datagrams_to_send(ends.now + after_s):
            far.receive_datagram(datagram, ("client", 1), ends.now + after_s)
        return far._loss.bytes_in_flight == 0

    from_proxy()
    assert not is_acknowledged(0.002)
    ends.client.send(stream, b"answer")
    assert is_acknowledged(0.003)
    from_proxy()
    assert not is_acknowledged(0.004)
    assert near.get_timer() == pytest.approx(ends.now + 0.005)
    assert is_acknowledged(0.0051)
    from_proxy(is_lost=True)
    from_proxy()
    assert len(near.datagrams_to_send(ends.now)) == 1


@pytest.mark.parametrize("fixed_order", [True, False])
def test_a_fixed_order_starves_the_later_tunnel(issued, fixed_order):
    ends = Ends(issued, datagrams=False, fixed_order=fixed_order)
    first, second = ends.open(), ends.open()
    for stream in [second, first] * 10:
        ends.proxy.send(stream, bytes(1000))
    order = [each.stream for each in ends.news(ends.client, Payload)]
    assert (order == [first] * 10 + [second] * 10) == fixed_order
