"""What a server chose and offered in its TLS handshake."""

import hashlib
from contextlib import suppress

from aioquic import tls
from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.quic.packet import QuicTransportParameters, pull_quic_transport_parameters

_GROUPS = {0x17: "P-256", 0x18: "P-384", 0x1D: "X25519", 0x1E: "X448", 0x11EC: "X25519MLKEM768"}
_RETRY_RANDOM = hashlib.sha256(b"HelloRetryRequest").digest()  # RFC 8446, section 4.1.3
_UNREADABLE = ValueError, AssertionError, tls.Alert


def key_exchange(server_hello: bytes | bytearray) -> str | None:
    if server_hello[6:38] == _RETRY_RANDOM:
        return "after a second hello"
    with suppress(*_UNREADABLE):
        if share := tls.pull_server_hello(Buffer(data=bytes(server_hello))).key_share:
            return _GROUPS.get(share[0], f"group {share[0]:#x}")
    return None


def quic_parameters(message: bytes | bytearray) -> QuicTransportParameters | None:
    """From a client's hello, or from a server's encrypted extensions."""
    is_hello = message[:1] == bytes([tls.HandshakeType.CLIENT_HELLO])
    pull = tls.pull_client_hello if is_hello else tls.pull_encrypted_extensions
    with suppress(*_UNREADABLE):
        extensions = dict(pull(Buffer(data=bytes(message))).other_extensions)
        if data := extensions.get(tls.ExtensionType.QUIC_TRANSPORT_PARAMETERS):
            return pull_quic_transport_parameters(Buffer(data=data))
    return None


def offers_h3(client_hello: bytes | bytearray) -> bool:
    """Unless the hello can be read and says otherwise."""
    with suppress(*_UNREADABLE):
        offered = tls.pull_client_hello(Buffer(data=bytes(client_hello))).alpn_protocols
        return any(each.startswith("h3") for each in offered or ())
    return True
