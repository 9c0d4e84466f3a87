"""The flows that share a link, written as `h2+h3` or `h2:bbr:20ms:@5s:video+h3`."""

import re
from dataclasses import dataclass

from hosts.proxies import REVERSE_PROXY
from hosts.server import Server
from hosts.servers import SERVERS
from hosts.stacks import MATCHED
from quiclab import units

MAX_FLOWS = 12
_SERVERS = SERVERS["nginx"], SERVERS["aioquic"], REVERSE_PROXY
_WORDS = {
    **dict.fromkeys(("h1", "h2", "h3"), "protocol"),
    **dict.fromkeys(("reno", "cubic", "bbr", "bbr2"), "cc"),
    **dict.fromkeys(("download", "video"), "workload"),
}


@dataclass(frozen=True)
class Flow:
    protocol: str
    cc: str = "cubic"
    delay_ms: float = 0.0  # one way, in each direction, on top of the shared link's
    start_s: float = 0.0
    workload: str = "download"
    origin: str | None = None  # a server's name

    @property
    def server(self) -> Server:
        """The first that has the algorithm. Over TCP that is the kernel's, so any has."""
        if self.origin:
            return SERVERS[self.origin]
        return next(e for e in _SERVERS if self.protocol != "h3" or self.cc in e.quic_ccs(MATCHED))

    @property
    def tcp_cc(self) -> str:
        """For its hosts' routes, which have one even if the flow is QUIC."""
        return self.cc if self.protocol != "h3" else "cubic"

    def __str__(self) -> str:
        words = [self.protocol, *[self.cc] * (self.cc in _WORDS), *filter(None, [self.origin])]
        words += [f"{self.delay_ms:.10g}ms"] if self.delay_ms else []
        words += [f"@{self.start_s:.10g}s"] if self.start_s else []
        return ":".join(words + (["video"] if self.workload == "video" else []))


def flows_in(text: str) -> tuple[Flow, ...]:
    flows = tuple(map(_flow, text.split("+")))
    if len(flows) > MAX_FLOWS:
        raise ValueError(f"at most {MAX_FLOWS} flows can share a link")
    return flows


def parse(text: str) -> str:
    return "+".join(map(str, flows_in(text)))


def _flow(text: str) -> Flow:
    fields: dict[str, str | float] = {}
    for word in (each.strip().lower() for each in text.split(":")):
        value: str | float
        if word in _WORDS:
            name, value = _WORDS[word], word
        elif word in SERVERS:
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
        offered = SERVERS[str(fields["origin"])].quic_ccs(MATCHED)
        fields.setdefault("cc", "cubic" if "cubic" in offered else offered[0])
    if fields["protocol"] != "h3" and fields.get("cc") == "bbr2":
        raise ValueError("Linux's TCP has no bbr2")
    return Flow(**fields)  # type: ignore[arg-type]
