"""How the lab starts the load clients, and what those report."""

from dataclasses import dataclass
from pathlib import Path

from hosts.client import Client, Fetch
from quiclab.process import Command, Word
from quiclab.programs import Program

LOAD = Program("load", "load", "quiclab-load", replaceable=False)
# For HAProxy, which loses some of ngtcp2's hellos. This one can't resume a QUIC session.
LOAD_ON_OPENSSL = Program("load-openssl", "load", "quiclab-load-openssl", replaceable=False)
CROWD = Program("crowd", "crowd", "crowd", replaceable=False)
REPORT, STEP_REPORT = "requests.json", "step.json"
SESSION_RESUMED = "session resumed"
_PROTOCOLS = {2: "h1", 3: "h2", 30: "h3"}  # by libcurl's numbers


@dataclass(frozen=True)
class Exchange:
    """What became of one request. Its moments are on the monotonic clock."""

    due: float
    ended: float  # or 0
    error: str
    status: int
    version: int  # of HTTP
    received: int  # bytes
    echoed: int  # bytes that the server says it has received
    is_resumed: bool
    is_early: bool  # it went as early data, which was accepted

    @property
    def protocol(self) -> str | None:
        return _PROTOCOLS.get(self.version)

    @property
    def is_answered(self) -> bool:
        return bool(self.ended) and not self.error


def load_flags(fetch: Fetch, path: str, connection: str) -> list[Word]:
    assert fetch.first_visit
    flags: list[Word] = ["--url", fetch.url(path), "--warm-up", fetch.url(fetch.first_visit)]
    flags += ["--protocol", fetch.protocol, "--connection", connection]
    flags += ["--resolve", fetch.place, "--ca", fetch.certificates.authority]
    flags += ["--curves", fetch.group] if fetch.group else []
    if priority := fetch.priority():
        flags += ["--header", f"priority: {priority}"]
        flags += ["--beside-header", f"priority: {fetch.priority(is_low=True)}"]
    flags += ["--post", fetch.body] if fetch.body else []
    return [*flags, "--patience", str(fetch.limit_s)]


def crowd_flags(fetch: Fetch, path: str, clients: int, patience_s: int) -> list[Word]:
    flags: list[Word] = ["--url", fetch.url(path), "--address", fetch.address]
    flags += ["--ca", fetch.certificates.authority, "--protocol", fetch.protocol]
    return [*flags, "--clients", clients, "--patience", patience_s]


class ReturningVisitor(Client):
    """curl's command can't keep a session from one run to the next, so this stands in for it."""

    program = LOAD
    protocols = ("h1", "h2", "h3")
    multiplexes = ()
    has_mlkem = True
    shuffles_hello = True
    visits_twice = True
    survives_handover = False
    quic_ccs = ("cubic",)

    def command(self, binary: Path, fetch: Fetch) -> Command:
        ((path, output),) = fetch.outputs.items()
        return Command([binary, *load_flags(fetch, path, "resumed"), "--output", output])
