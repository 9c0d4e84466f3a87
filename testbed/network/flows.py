"""The flows that share a link, written as `h2+h3` or `h2:bbr:20ms:@5s:video+h3`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hosts.server import Server
from hosts.servers import SERVERS
from hosts.stacks import MATCHED
from quiclab import units

MAX_FLOWS = 12
_SERVERS = SERVERS["nginx"], SERVERS["aioquic"], SERVERS["envoy"]
_WORDS = {
    **dict.fromkeys(("h1", "h2", "h3"), "protocol"),
    **dict.fromkeys(("reno", "cubic", "bbr", "bbr2"), "cc"),
    **dict.fromkeys(("download", "video"), "workload"),
}


@dataclass(frozen=True)
class Flow:
    protocol: str
    server: Server
    cc: str = "cubic"
    delay_ms: float = 0.0  # one way, in each direction, on top of the shared link's
    start_s: float = 0.0
    workload: str = "download"
    origin: str | None = None  # its server's name, if the user chose that

    @property
    def tcp_cc(self) -> str:
        """For its hosts' routes, which have one even if the flow is QUIC."""
        return self.cc if self.protocol != "h3" else "cubic"

    def __str__(self) -> str:
        words = [self.protocol]
        words += [self.cc] if self.cc in _WORDS else []
        words += [self.origin] if self.origin else []
        words += [f"{self.delay_ms:.10g}ms"] if self.delay_ms else []
        words += [f"@{self.start_s:.10g}s"] if self.start_s else []
        return ":".join(words + (["video"] if self.workload == "video" else []))


def flows_in(text: str, servers: Mapping[str, Server] = SERVERS) -> tuple[Flow, ...]:
    flows = tuple(_flow(each, servers) for each in text.split("+"))
    if len(flows) > MAX_FLOWS:
        raise ValueError(f"at most {MAX_FLOWS} flows can share a link")
    return flows


def parse(text: str, servers: Mapping[str, Server] = SERVERS) -> str:
    return "+".join(map(str, flows_in(text, servers)))


def _flow(text: str, servers: Mapping[str, Server]) -> Flow:
    fields: dict[str, Any] = {}
    for word in (each.strip().lower() for each in text.split(":")):
        value: str | float
        if word in _WORDS:
            name, value = _WORDS[word], word
        elif word in servers:
            name, value = "origin", word
        elif word.startswith("@"):
            name, value = "start_s", units.seconds(word[1:])
        elif re.match(r"[\d.]", word):
            name, value = "delay_ms", units.delay_ms(word)
        else:
            raise ValueError(
                f"'{word}' is none of {', '.join(_WORDS)}, a server, a delay (20ms) or @5s"
            )
        if name in fields:
            raise ValueError(f"'{text}' has two values for one setting; join flows with +")
        fields[name] = value
    if "protocol" not in fields:
        raise ValueError(f"'{text}' names no protocol; write flows as in h2:bbr+h3:20ms:@5s")
    if fields["protocol"] == "h3" and "origin" in fields:
        offered = servers[fields["origin"]].quic_ccs(MATCHED)
        fields.setdefault("cc", "cubic" if "cubic" in offered else offered[0])
    if fields["protocol"] != "h3" and fields.get("cc") == "bbr2":
        raise ValueError("Linux's TCP has no bbr2")
    if "origin" in fields:
        return Flow(server=servers[fields["origin"]], **fields)
    # The first that has the algorithm. Over TCP that is the kernel's, so any has.
    cc, is_tcp = fields.get("cc", Flow.cc), fields["protocol"] != "h3"
    return Flow(server=next(e for e in _SERVERS if is_tcp or cc in e.quic_ccs(MATCHED)), **fields)
