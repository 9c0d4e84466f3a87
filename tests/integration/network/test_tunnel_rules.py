"""RFC 9297 and 9298, held against both of our proxies and both of our clients."""

import select
from contextlib import ExitStack, contextmanager

import pytest
from aioquic.h3.connection import ErrorCode, Setting
from aioquic.quic.events import ConnectionTerminated

from hosts.aioquic_internals import TunnelHttp
from hosts.content.certificates import issue
from hosts.masque.capsules import capsule, wrap
from hosts.masque.session import Closed, Payload, Requested
from hosts.masque.targets import WELL_KNOWN_PATH, Target, Template
from tests.tunnels import (
    HERE,
    LOCALHOST,
    End,
    client_argv,
    free_port,
    place,
    proxy_argv,
    running,
    udp,
)

TEMPLATE = Template.parse(f"https://proxy{WELL_KNOWN_PATH}")
REQUEST = {":method": "CONNECT", ":protocol": "connect-udp", ":scheme": "https"}
GET = {":method": "GET", ":protocol": None}


@pytest.fixture(scope="module", params=["quiche", "aioquic"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("tls") / "tls", {"localhost": HERE})


class Proxy:
    """A real one, between a client and a target that the test plays."""

    def __init__(self, issued, port, target, report, closing):
        self._issued, self._port, self._closing = issued, port, closing
        self.target, self.report = target, report

    def connect(self, **keywords):
        self.end = End.client(self._issued, self._port, **keywords)
        self._closing.enter_context(self.end.socket)
        return self

    def open(self):
        self.end.until(self.end.session.is_ready)
        stream = self.end.session.open(TEMPLATE, Target(*self.target.getsockname()))
        assert self.end.headers(stream) == {":status": "200", "capsule-protocol": "?1"}
        return stream

    def ask(self, changes):
        path = TEMPLATE.expand(Target(*self.target.getsockname()))
        fields = REQUEST | {":authority": "proxy", ":path": path} | changes
        stream = self.end.quic.get_next_available_stream_id()
        self.end.http.send_headers(
            stream, [(k.encode(), v.encode()) for k, v in fields.items() if v is not None]
        )
        return stream

    def outlet(self, stream):
        self.end.session.send(stream, b"there")
        data, address = self.end.receive(self.target)
        assert data == b"there"
        return address

    def carries(self, stream):
        self.target.sendto(b"back", self.outlet(stream))
        return self.end.payloads(1) == [Payload(stream, b"back")]


@contextmanager
def proxy_with(name, issued, folder, *flags):
    port = free_port()
    with udp() as target, ExitStack() as closing:
        argv = proxy_argv(name, issued, port, place(target), *flags)
        yield Proxy(
            issued, port, target, closing.enter_context(running(argv, folder, port)), closing
        )


@pytest.fixture(scope="module")
def shared(name, issued, tmp_path_factory):
    with proxy_with(name, issued, tmp_path_factory.mktemp("proxy")) as started:
        yield started


@pytest.fixture
def proxy(shared):
    return shared.connect()


@pytest.mark.parametrize("datagrams", [True, False])
def test_datagrams_are_used_only_if_both_ends_offer_them(shared, datagrams):
    assert shared.connect(datagrams=datagrams).carries(shared.open())
    counters = shared.end.session.counters
    assert (counters.datagram_bytes_received, counters.stream_bytes_received) == (
        4 * datagrams,
        4 * (not datagrams),
    )


def test_a_datagram_setting_of_2_ends_the_connection(shared, monkeypatch):
    monkeypatch.setattr(TunnelHttp, "_get_local_settings", lambda _: {Setting.H3_DATAGRAM: 2})
    assert shared.connect().end.next(ConnectionTerminated).error_code == ErrorCode.H3_SETTINGS_ERROR


def test_a_bad_request_gets_its_status(proxy):
    targets = "/443", "a/", "a/0", "a/65536", "::1/1", "fe80%3A%3A1%25eth0/1", "a%00/1", "a/+1"
    other = proxy.open()
    for changes, status in [
        (GET, "405"),
        ({":protocol": "websocket"}, "501"),
        ({":path": "/elsewhere"}, "404"),
        ({":path": "/.well-known/masque/udp/%3A%3A1/1/"}, "403"),
        *(({":path": f"/.well-known/masque/udp/{each}/"}, "400") for each in targets),
    ]:
        answer = proxy.end.headers(proxy.ask(changes))
        assert (answer[":status"], "capsule-protocol" in answer) == (status, False), changes
    assert proxy.carries(other)


def test_a_malformed_request_ends_only_its_stream(proxy):
    other = proxy.open()
    for changes in (
        {":path": ""},
        {":path": None},
        {":scheme": None},
        {"content-length": "0"},
        {"content-type": "a"},
    ):
        assert proxy.end.error(proxy.ask(changes)) == ErrorCode.H3_MESSAGE_ERROR, changes
    assert proxy.carries(other)


def test_the_capsule_protocol_header_changes_nothing(proxy):
    proxy.open()
    for value in "?0", "1", "?1;new=thing":
        assert proxy.end.headers(proxy.ask({"capsule-protocol": value}))[":status"] == "200"


def test_capsules_split_anywhere_and_unknown_ones_are_skipped(proxy):
    stream = proxy.open()
    for byte in capsule(0x17, b"grease") + capsule(0, b"\x02other") + capsule(0, wrap(b"whole")):
        proxy.end.http.send_data(stream, bytes([byte]), False)
        proxy.end.step()
    assert proxy.end.receive(proxy.target)[0] == b"whole"


def test_a_malformed_capsule_ends_only_its_stream(proxy):
    other = proxy.open()
    for data, is_last in [
        (capsule(0, b""), False),
        (capsule(0, b"\x40"), False),
        (capsule(0, wrap(bytes(65_528)))[:20], False),
        (capsule(0, wrap(b"cut"))[:-1], True),
        (capsule(0x17, b"cut")[:-1], True),
    ]:
        proxy.end.http.send_data(stream := proxy.open(), data, is_last)
        assert proxy.end.error(stream) == ErrorCode.H3_MESSAGE_ERROR, data
    assert proxy.carries(other)


def test_a_datagram_without_a_context_or_a_tunnel_aborts_its_request(proxy):
    other, stream, get = proxy.open(), proxy.open(), proxy.ask(GET)
    proxy.end.headers(get)
    proxy.end.http.send_datagram(stream, b"")
    proxy.end.http.send_datagram(get, wrap(b"x"))
    assert {proxy.end.error(stream), proxy.end.error(get)} == {ErrorCode.H3_DATAGRAM_ERROR}
    assert proxy.carries(other)


@pytest.mark.parametrize("frame", [b"", b"\x40", b"\xff" * 8])
def test_a_datagram_without_a_possible_stream_ends_the_connection(proxy, frame):
    proxy.open()
    proxy.end.quic.send_datagram_frame(frame)
    assert proxy.end.next(ConnectionTerminated).error_code == ErrorCode.H3_DATAGRAM_ERROR


def test_datagrams_for_unknown_contexts_and_closed_or_future_streams_are_dropped(proxy):
    stream, closed = proxy.open(), proxy.open()
    outlet = proxy.outlet(closed)
    proxy.end.http.send_data(closed, b"", True)
    proxy.end.until(
        lambda: any(getattr(e, "stream_ended", 0) for e in proxy.end.seen(object, closed))
    )
    proxy.target.sendto(b"late", outlet)
    proxy.end.http.send_datagram(stream, b"\x02x")
    for quarter in (closed // 4, 50):
        proxy.end.quic.send_datagram_frame(bytes([quarter]) + wrap(b"x"))
    assert proxy.carries(stream)
    assert not select.select([proxy.target], [], [], 0)[0]


def test_what_is_too_large_or_finds_its_buffer_full_is_dropped_and_counted(name, issued, tmp_path):
    with proxy_with(name, issued, tmp_path, "--buffer-bytes=5100") as proxy:
        stream = proxy.connect().open()
        outlet = proxy.outlet(stream)
        for size in 1381, 1335:
            proxy.target.sendto(bytes(size), outlet)
        assert proxy.end.payloads(1) == [Payload(stream, bytes(1335))]
        for _ in range(60):  # more than a window, and nothing acknowledges them meanwhile
            proxy.target.sendto(bytes(1000), outlet)
        proxy.outlet(stream)  # by which time it has read them
        counters = proxy.report()
    assert (counters["oversized"], counters["overflowed"] > 0) == (1, True)
    assert counters["peak_buffer_bytes"] < 5200


@pytest.mark.parametrize("is_fixed", [True, False])
def test_a_fixed_order_starves_the_later_tunnel(name, issued, tmp_path, is_fixed):
    with proxy_with(name, issued, tmp_path, *["--fixed-order"] * is_fixed) as proxy:
        first, second = proxy.connect(datagrams=False).open(), proxy.open()
        for outlet in [proxy.outlet(first), proxy.outlet(second)] * 70:
            proxy.target.sendto(bytes(1000), outlet)
        order = [each.stream for each in proxy.end.payloads(140)]
    assert (first not in order[-40:]) == is_fixed


@contextmanager
def client_with(name, issued, folder, *flags):
    """Yields the proxy that the test plays, and a local program's socket."""
    port = free_port()
    with udp(LOCALHOST) as listener, udp() as local:
        argv = client_argv(name, issued, port, f"localhost:{listener.getsockname()[1]}", *flags)
        with running(argv, folder, port):
            local.connect((HERE, port))
            local.send(b"hello")
            yield End.proxy(issued, listener), local


@pytest.mark.parametrize("mode", ["datagram", "stream"])
def test_a_request_has_the_right_fields_and_payloads_wait_for_its_answer(
    name, issued, tmp_path, mode
):
    with client_with(name, issued, tmp_path, f"--mode={mode}") as (end, local):
        path = "/.well-known/masque/udp/origin/443/"
        asked = {
            ":authority": f"localhost:{end.socket.getsockname()[1]}",
            ":path": path,
            "capsule-protocol": "?1",
        }
        assert end.headers(0) == REQUEST | asked
        end.session.accept(0)
        assert end.payloads(1) == [Payload(0, b"hello")]
        assert getattr(end.session.counters, f"{mode}_bytes_received") == 5
        end.session.send(0, b"back")
        assert end.receive(local)[0] == b"back"


def test_the_client_aborts_after_a_response_that_is_no_success(name, issued, tmp_path):
    answers = [
        ([(b":status", b"403")], ErrorCode.H3_REQUEST_CANCELLED),
        ([(b":status", b"204")], ErrorCode.H3_MESSAGE_ERROR),
        ([(b":status", b"200"), (b"content-type", b"a")], ErrorCode.H3_MESSAGE_ERROR),
    ]
    with client_with(name, issued, tmp_path) as (end, local):
        for number, (headers, error) in enumerate(answers):
            stream = end.next(Requested, 4 * number).stream
            end.http.send_headers(stream, headers)
            assert end.error(stream) == error
            end.next(Closed, stream)
            local.send(b"again")
        assert not end.seen(Payload)


@pytest.mark.parametrize("setting", [Setting.ENABLE_CONNECT_PROTOCOL, Setting.H3_DATAGRAM])
def test_a_client_asks_nothing_of_a_proxy_without_the_settings(
    name, issued, tmp_path, monkeypatch, setting
):
    usual = TunnelHttp._get_local_settings
    monkeypatch.setattr(TunnelHttp, "_get_local_settings", lambda http: usual(http) | {setting: 0})
    with client_with(name, issued, tmp_path) as (end, _):
        end.until(lambda: "offers no" in (tmp_path / "output.log").read_text())
        end.step()
        assert not end.seen(Requested)
