"""Browsers, driven by Puppeteer."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hosts.content.certificates import Certificates
from quiclab.engine.lane import SCRATCH, TEMPORARY
from quiclab.process import Command
from quiclab.programs import Program
from quiclab.units import bracketed

CHROMIUM = Program("chromium", "chromium", "chromium", needs_cpu_time=True)
NODE = Program("node", "puppeteer", "node", replaceable=False)


class NodePackage(Program):
    """A library in our lock file. `file` is its name there."""

    def version(self, named: Mapping[str, str]) -> str:
        manifest = NODE.path().parents[1] / "node_modules" / self.file / "package.json"
        return str(json.loads(manifest.read_text(encoding="utf-8"))["version"])


def _package(name: str, published_as: str) -> Program:
    return NodePackage(name, "puppeteer", published_as, replaceable=False)


PUPPETEER = _package("puppeteer", "puppeteer-core")
SPEEDLINE = _package("speedline", "speedline-core")
LIGHTHOUSE = _package("lighthouse", "lighthouse")
PLAYERS = {"dash": _package("dash.js", "dashjs"), "hls": _package("hls.js", "hls.js")}
SCRIPTS = Path(__file__).parent
COMMON_FLAGS = ["--disable-component-update", "--disable-gpu"]

_PROTOCOL_FLAGS = {
    "h1": ["--disable-quic", "--disable-http2"],
    "h2": ["--disable-quic"],
    "h3": ["--enable-quic"],
}


def flags(
    protocol: str, addresses: Mapping[str, str], certificates: Certificates, *, forced: bool = True
) -> list[str]:
    """`addresses` are by origin, as HOST or HOST:PORT. Unless `forced`, h3 waits for Alt-Svc."""
    hosts = {origin.partition(":")[0]: address for origin, address in addresses.items()}
    ports = {origin if ":" in origin else f"{origin}:443": at for origin, at in addresses.items()}
    rules = [
        f"MAP {origin} {bracketed(address)}:443" for origin, address in (ports | hosts).items()
    ]
    # Only a host that is named here may have a private authority over QUIC. Port 1 forces nothing.
    quic_origins = "*" if forced else ",".join(f"{host}:1" for host in hosts)
    return [
        *_PROTOCOL_FLAGS[protocol],
        *([f"--origin-to-force-quic-on={quic_origins}"] if protocol == "h3" else []),
        # No other name resolves, so the browser's own traffic never reaches the link.
        f"--host-resolver-rules={', '.join(rules)}, MAP * ~NOTFOUND",
        # It takes no file of authorities. This accepts a certificate for our key and no other.
        f"--ignore-certificate-errors-spki-list={certificates.key_pin}",
        "--no-proxy-server",
        *COMMON_FLAGS,
    ]


def command(
    script: str,
    chromium: Path,
    flags: list[str],
    job: Mapping[str, Any],
    folder: Path,
    home: Path = TEMPORARY,
) -> Command:
    """For one of the scripts here, in any browser. Its job is written to `folder`."""
    # In a lane not under TEMPORARY, where a program could have put a link in its place.
    node, scripts = NODE.path(), (SCRATCH if home == TEMPORARY else home) / "scripts"
    whole = {"modules": str(node), "browser": str(chromium), "flags": flags, **job}
    (folder / "job.json").write_text(json.dumps(whole, indent=1))
    (folder / "job.json").chmod(0o644)
    if not scripts.exists():  # a copy, since an unprivileged user may not be able to read ours
        scripts.mkdir()
        scripts.chmod(0o755)
        for source in SCRIPTS.glob("*.mjs"):
            shutil.copyfile(source, scripts / source.name).chmod(0o644)
    return Command([node, scripts / script, folder / "job.json"], {"HOME": str(home)})
