"""The programs on the client's host that lead into a tunnel."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from hosts.aioquic_program import AIOQUIC
from hosts.masque import client
from hosts.masque.targets import WELL_KNOWN_PATH
from hosts.tunnel import QUICHE_TUNNEL
from quiclab.process import Command, Word
from quiclab.programs import Program


class TunnelClient(NamedTuple):
    program: Program
    command: Callable[[Path, str, list[Word]], Command]  # of its binary, HOST:PORT and other flags


def _aioquic(binary: Path, proxy: str, flags: list[Word]) -> Command:
    template = f"https://{proxy.removesuffix(':443')}{WELL_KNOWN_PATH}"
    return Command([client.__name__, "--template", template, *flags], entry=client.main)


def _quiche(binary: Path, proxy: str, flags: list[Word]) -> Command:
    return Command([binary, "client", "--proxy", proxy, *flags])


TUNNEL_CLIENTS: Mapping[str, TunnelClient] = {
    "quiche": TunnelClient(QUICHE_TUNNEL, _quiche),
    "aioquic": TunnelClient(AIOQUIC, _aioquic),
}
