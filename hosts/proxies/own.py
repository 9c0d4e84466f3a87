"""Our two proxies for CONNECT-UDP, which take the same flags. Their sources are in masque/."""

from pathlib import Path

from hosts.aioquic_program import AIOQUIC
from hosts.masque import proxy
from hosts.server import Server, Serving
from hosts.tunnel import QUICHE_TUNNEL
from quiclab.process import Command, Word
from quiclab.units import bracketed


def _flags(serving: Serving) -> list[Word]:
    assert serving.tunnel
    issued = serving.certificates
    return [
        *serving.tunnel.flags(),
        *("--certificate", issued.certificate, "--key", issued.key),
        *(f"--allow={bracketed(target)}:443" for target in serving.targets),
        f"--listen={bracketed(serving.any_address)}:443",
        *([f"--qlog={serving.folder}"] if serving.qlog else []),
    ]


class QuicheTunnel(Server):
    build = QUICHE_TUNNEL
    ccs = ("cubic", "reno")
    protocols = ("h3",)
    has_tunnel_queue = True
    follows_moves = False  # in stream mode: quiche never resends what it had sent on a dead path

    def command(self, binary: Path, serving: Serving) -> Command:
        return Command([binary, "proxy", *_flags(serving)])


class AioquicTunnel(Server):
    build = AIOQUIC
    ccs = ("cubic", "reno", "none")
    protocols = ("h3",)
    has_tunnel_queue = True
    tunnel_client = "aioquic"
    cpu_s_per_mb = 0.55  # with its client

    def command(self, binary: Path, serving: Serving) -> Command:
        return Command([proxy.__name__, *_flags(serving)], entry=proxy.main)
