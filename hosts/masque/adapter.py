"""How the lab starts the tunnel's client."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from hosts.masque import client
from hosts.masque.targets import WELL_KNOWN_PATH
from hosts.tunnel import Tunnel
from quiclab.process import Command, Word
from quiclab.units import bracketed


def client_command(
    proxy: str,
    targets: Sequence[str],
    tunnel: Tunnel,
    authority: Path,
    *,
    migrates: bool,
    qlog: Path | None,
) -> Command:
    """It listens on each target's own address."""
    if tunnel.cc == "bbr":  # which only Envoy has; little but acknowledgements go this way
        tunnel = dataclasses.replace(tunnel, cc="cubic")
    argv: list[Word] = [client.__name__, "--template", f"https://{proxy}{WELL_KNOWN_PATH}"]
    argv += ["--ca", authority, "--mode", tunnel.mode, *tunnel.flags()]
    for target in targets:
        argv += ["--forward", *[f"{bracketed(target)}:443"] * 2]
    argv += ["--no-migration"] if not migrates else []
    argv += ["--qlog", qlog] if qlog else []
    return Command(argv, entry=client.main)
