from pathlib import Path

from hosts.server import OwnServer, Serving
from quiclab.process import Command
from quiclab.programs import Program


class Quiche(OwnServer):
    """Our program on Cloudflare's library; its source is in file_servers/."""

    build = Program("quiche-server", "quiche-server", "quiche-server", version_flags=None)
    ccs = ("cubic", "reno", "bbr")
    has_mlkem = True
    sets_initial_window = True
    follows_moves = False  # it moves, but never gives up on what it had sent on a path that died

    def command(self, binary: Path, serving: Serving) -> Command:
        argv = [binary, *self.flags(serving), *["--offload"] * serving.offloads]
        if serving.stack.key_exchange == "x25519":
            argv.append("--only-x25519")
        return Command(argv)
