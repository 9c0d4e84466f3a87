"""The aioquic tunnel's held acknowledgements, in memory. This also notices aioquic changing."""

import pytest
from aioquic.quic.configuration import QuicConfiguration

from hosts.aioquic_internals import TunnelConnection
from hosts.content.certificates import issue

CLIENT, PROXY = ("client", 1), ("proxy", 443)


def test_a_held_acknowledgement_goes_with_the_next_payload_or_soon(tmp_path):
    issued = issue(tmp_path / "tls", {"proxy": "127.0.0.1"})
    shared = {"alpn_protocols": ["h3"], "max_datagram_frame_size": 65_536}
    serving = QuicConfiguration(is_client=False, **shared)
    serving.load_cert_chain(issued.certificate, issued.key)
    asking = QuicConfiguration(server_name="proxy", cafile=str(issued.authority), **shared)
    (near := TunnelConnection(configuration=asking)).connect(PROXY, now := 0)
    first_id = near.original_destination_connection_id
    far = TunnelConnection(configuration=serving, original_destination_connection_id=first_id)
    for _ in range(10):
        now += 0.05
        for sender, receiver, address in (near, far, CLIENT), (far, near, PROXY):
            for datagram, _ in sender.datagrams_to_send(now):
                receiver.receive_datagram(datagram, address, now)
    near.holds_acks = True

    def from_proxy(*, is_lost=False):
        nonlocal now
        now += 0.01
        far.send_datagram_frame(bytes(100))
        ((datagram, _),) = far.datagrams_to_send(now)
        if not is_lost:
            near.receive_datagram(datagram, PROXY, now)

    def is_acknowledged(after_s):
        for datagram, _ in near.datagrams_to_send(now + after_s):
            far.receive_datagram(datagram, CLIENT, now + after_s)
        return far._loss.bytes_in_flight == 0

    from_proxy()
    assert not is_acknowledged(0.002)
    near.send_datagram_frame(b"\0answer")
    assert is_acknowledged(0.003)
    from_proxy()
    assert not is_acknowledged(0.004)
    assert near.get_timer() == pytest.approx(now + 0.005)
    assert is_acknowledged(0.0051)
    from_proxy(is_lost=True)
    from_proxy()
    assert len(near.datagrams_to_send(now)) == 1
