"""A private certificate authority that lives as long as its lane, and the servers' certificate."""

import base64
import datetime
import hashlib
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


@dataclass(frozen=True)
class Certificates:
    authority: Path
    certificate: Path
    key: Path
    key_pin: str  # the base64 SHA-256 of the public key, as Chromium takes it


def issue(folder: Path, addresses: Mapping[str, str]) -> Certificates:
    """One P-256 certificate for all these host names and their addresses."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.datetime.now(datetime.UTC)

    def sign(subject: str, public: ec.EllipticCurvePublicKey, *more: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=quiclab authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN=quiclab {subject}"),
            public_key=public,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=1),
            not_valid_after=now + datetime.timedelta(days=30),
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
            *more,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(_PEM)

    names: list[x509.GeneralName] = [x509.DNSName(name) for name in addresses]
    names += [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses.values()]
    public_der = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    pin = base64.b64encode(hashlib.sha256(public_der).digest()).decode()
    issued = Certificates(folder / "ca.pem", folder / "server.pem", folder / "server.key", pin)

    is_authority = x509.BasicConstraints(ca=True, path_length=0)
    folder.mkdir()
    issued.authority.write_bytes(
        sign("authority", authority_key.public_key(), is_authority, _SIGNS_CERTIFICATES)
    )
    issued.certificate.write_bytes(
        sign("server", key.public_key(), x509.SubjectAlternativeName(names))
    )
    issued.key.write_bytes(
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return issued
