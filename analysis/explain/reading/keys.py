"""TLS 1.3's secrets from a key log, and the ciphers that they make."""

import re
from collections.abc import Iterator

from aioquic.quic.crypto import derive_key_iv_hp
from aioquic.quic.packet import QuicProtocolVersion, decode_packet_number
from aioquic.tls import CipherSuite, cipher_suite_hash, hkdf_expand_label
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

Secrets = dict[str, bytes]  # of one connection, by the key log's labels

_AES_128, _AES_256, _CHACHA = (CipherSuite(number) for number in (0x1301, 0x1302, 0x1303))
_LINE = re.compile(r"(?m)^(\w+) ([0-9a-fA-F]{64}) ((?:[0-9a-fA-F]{32}){2,3})\s*$")
_RANDOM = slice(6, 38)  # of a ClientHello


def read_key_log(text: str) -> dict[bytes, Secrets]:
    """By each connection's client random. Lines that are no secrets are passed over."""
    found: dict[bytes, Secrets] = {}
    for label, random, secret in _LINE.findall(text):
        found.setdefault(bytes.fromhex(random), {})[label] = bytes.fromhex(secret)
    return found


def secrets_for(hello: bytes | bytearray, key_log: dict[bytes, Secrets]) -> Secrets:
    return key_log.get(bytes(hello[_RANDOM]), {})


def _suites(secret: bytes) -> list[CipherSuite]:
    """Trying them is surer than the server's hello, which 0-RTT data doesn't wait for."""
    return [_AES_256] if len(secret) == 48 else [_AES_128, _CHACHA]


class Aead:
    def __init__(self, suite: CipherSuite, key: bytes, iv: bytes) -> None:
        self._decrypt = (ChaCha20Poly1305 if suite is _CHACHA else AESGCM)(key).decrypt
        self._iv = int.from_bytes(iv)

    def open(self, number: int, header: bytes, sealed: bytes) -> bytes | None:
        try:
            return self._decrypt((self._iv ^ number).to_bytes(12), sealed, header)
        except InvalidTag:
            return None


def record_ciphers(secret: bytes) -> Iterator[Aead]:
    """Those that may open TLS records."""
    for suite in _suites(secret):
        digest, size = cipher_suite_hash(suite), 16 if suite is _AES_128 else 32
        key, iv = (
            hkdf_expand_label(digest, secret, *e) for e in ((b"key", b"", size), (b"iv", b"", 12))
        )
        yield Aead(suite, key, iv)


class _PacketCipher:
    """As aioquic's CryptoContext, which takes three times as long over each packet."""

    def __init__(self, suite: CipherSuite, secret: bytes, version: int) -> None:
        self._suite, self._secret, self._version = suite, secret, version
        key, iv, self._header_key = derive_key_iv_hp(
            cipher_suite=suite, secret=secret, version=version
        )
        self._aead, self._phase = Aead(suite, key, iv), 0
        self._mask = self._chacha_mask
        if suite is not _CHACHA:
            self._mask = Cipher(algorithms.AES(self._header_key), modes.ECB()).encryptor().update

    def _chacha_mask(self, data: bytes) -> bytes:
        return (
            Cipher(algorithms.ChaCha20(self._header_key, data), None).encryptor().update(bytes(5))
        )

    def open(self, packet: bytes, number_at: int, expected: int) -> tuple[int, bytes] | None:
        sample = packet[number_at + 4 : number_at + 20]
        if len(sample) < 16:
            return None
        mask, is_long = self._mask(sample), packet[0] & 0x80
        first = packet[0] ^ mask[0] & (0x0F if is_long else 0x1F)
        size = (first & 3) + 1
        end = number_at + size
        truncated = int.from_bytes(packet[number_at:end]) ^ int.from_bytes(mask[1 : 1 + size])
        header = b"%c%b%b" % (first, packet[1:number_at], truncated.to_bytes(size))
        number = decode_packet_number(truncated, 8 * size, expected)
        if is_long or first & 4 == self._phase:
            payload = self._aead.open(number, header, packet[end:])
        else:
            payload = self._open_in_next_phase(number, header, packet[end:])
        return None if payload is None else (number, payload)

    def _open_in_next_phase(self, number: int, header: bytes, sealed: bytes) -> bytes | None:
        label = b"quicv2 ku" if self._version == QuicProtocolVersion.VERSION_2 else b"quic ku"
        digest = cipher_suite_hash(self._suite)
        secret = hkdf_expand_label(digest, self._secret, label, b"", len(self._secret))
        key, iv, _ = derive_key_iv_hp(
            cipher_suite=self._suite, secret=secret, version=self._version
        )
        aead = Aead(self._suite, key, iv)
        if (payload := aead.open(number, header, sealed)) is not None:
            self._secret, self._aead, self._phase = secret, aead, self._phase ^ 4
        return payload


class PacketOpener:
    """For one kind of QUIC packet in one direction, in the order in which they were sent."""

    def __init__(self, secret: bytes, version: int) -> None:
        self._ciphers = [_PacketCipher(suite, secret, version) for suite in _suites(secret)]
        self._expected = 0

    def open(self, packet: bytes, number_at: int) -> tuple[int, bytes] | None:
        """Its number and its frames."""
        for cipher in self._ciphers:
            if opened := cipher.open(packet, number_at, self._expected):
                self._ciphers, self._expected = [cipher], opened[0] + 1
                return opened
        return None
