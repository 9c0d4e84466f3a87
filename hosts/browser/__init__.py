"""Chromium, driven by Puppeteer."""

from pathlib import Path

from hosts.content.certificates import Certificates
from quiclab.programs import Program

CHROMIUM = Program("chromium", "chromium", "chromium")
NODE = Program("node", "puppeteer", "node", replaceable=False)
SCRIPTS = Path(__file__).parent

_PROTOCOL_FLAGS = {
    "h1": ["--disable-quic", "--disable-http2"],
    "h2": ["--disable-quic"],
    "h3": ["--enable-quic", "--origin-to-force-quic-on=*"],
}


def flags(protocol: str, host: str, address: str, certificates: Certificates) -> list[str]:
    return [
        *_PROTOCOL_FLAGS[protocol],
        # No other name resolves, so the browser's own traffic never reaches the link.
        f"--host-resolver-rules=MAP {host} {address}, MAP * ~NOTFOUND",
        # It takes no file of authorities. This accepts a certificate for our key and no other.
        f"--ignore-certificate-errors-spki-list={certificates.key_pin}",
        "--no-proxy-server",
        "--disable-component-update",
        "--disable-gpu",
    ]
