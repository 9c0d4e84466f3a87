import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hosts import own_configuration
from hosts.server import Change, Server, Serving, configure, rendered, template
from quiclab.engine.lane import TEMPORARY
from quiclab.process import Command
from quiclab.programs import Program

_CONFIGURATION, _LAB = template(__file__, "Caddyfile.j2"), template(__file__, "Caddyfile-lab.j2")


class Caddy(Server):
    build = Program("caddy", "caddy", "caddy", ("version",))
    ccs = ("reno",)  # quic-go offers no choice
    h3_switch = Change(
        "the Caddyfile's global options, unless they leave the protocols to Caddy",
        "servers {\n\tprotocols h1 h2 h3\n}",
    )
    takes_configuration = True
    complaint = r'(?:^Error: |"level":"error".*"msg":")(.*)'
    has_workers = True
    has_reloaded = "successfully reloaded"
    has_mlkem = True
    replays_sites = True
    takes_bodies = True
    initial_segments = 28  # 32 packets of 1280 bytes

    def needs_back_end(self, *, beyond_files: bool) -> bool:
        return beyond_files

    def trial_command(self, command: Command) -> Command:
        binary, _, *flags = command.argv
        return Command([binary, "validate", *flags], command.env)

    def reload(self, command: Command) -> signal.Signals:
        return signal.SIGUSR1

    def command(self, binary: Path, serving: Serving) -> Command:
        lab = rendered(_LAB, serving).strip()
        # A block's braces need lines of their own, and those of a {placeholder} have no spaces.
        one_line = (serving.directives or "").replace(" { ", " {;").replace(" }", ";};")
        own = own_configuration.lines_of(one_line)
        ours = rendered(_CONFIGURATION, serving, lab=lab, own=own)
        configuration = configure("Caddyfile", serving, ours, lab)
        state = str(TEMPORARY / "caddy")
        environment = {"XDG_DATA_HOME": state, "XDG_CONFIG_HOME": state}
        environment["QUIC_GO_DISABLE_GSO"] = str(not serving.offloads).lower()
        environment["GODEBUG"] = "tlsmlkem=1"  # as its makers build it, and Debian doesn't
        if serving.workers:
            environment["GOMAXPROCS"] = str(serving.workers)
        return Command([binary, "run", "--config", configuration], environment)

    def parse_entry(self, entry: Mapping[str, Any]) -> tuple[str, str, int]:
        return entry["request"]["uri"], entry["request"]["proto"], entry["status"]
