"""These fail if aioquic changes the private parts that we rely on."""

from aioquic.h3.connection import H3Connection, Setting
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.logger import QuicLogger

from hosts.aioquic_internals import MobileConnection, StaticTableHttp
from hosts.content.certificates import issue

OLD, NEW, SERVER = ("10.0.1.2", 1), ("10.0.2.2", 2), ("10.0.0.1", 443)


def test_the_hooks_take_effect(tmp_path):
    issued, log = issue(tmp_path / "tls", {"origin": SERVER[0]}), QuicLogger()
    shared = {"alpn_protocols": ["h3"], "server_name": "origin", "cafile": str(issued.authority)}
    client = MobileConnection(configuration=QuicConfiguration(quic_logger=log, **shared))
    serving = QuicConfiguration(is_client=False, **shared)
    serving.load_cert_chain(issued.certificate, issued.key)
    client.connect(SERVER, 0)
    server = QuicConnection(
        configuration=serving,
        original_destination_connection_id=client.original_destination_connection_id,
    )

    def exchange(now, address):
        for datagram, _ in client.datagrams_to_send(now):
            server.receive_datagram(datagram, address, now)
        for datagram, _ in server.datagrams_to_send(now):
            client.receive_datagram(datagram, SERVER, now)

    exchange(0.0, OLD)
    http = H3Connection(client)
    StaticTableHttp(server)
    for step in range(1, 6):
        exchange(step / 10, OLD)
    while event := client.next_event():
        http.handle_event(event)
    assert http.received_settings[Setting.QPACK_MAX_TABLE_CAPACITY] == 0

    server.send_ping(0)
    exchange(0.6, OLD)
    client.datagrams_to_send(0.7)  # its acknowledgement is lost with the old link
    client.change_connection_id()
    client.send_ping(0)
    client.repeat_acknowledgement(0.8)
    exchange(0.8, NEW)
    sent = [e for e in log.to_dict()["traces"][0]["events"] if e["name"].endswith("packet_sent")]
    assert {"ack", "ping"} <= {frame["frame_type"] for frame in sent[-1]["data"]["frames"]}
    assert client.path_challenges == 1
