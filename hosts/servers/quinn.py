from pathlib import Path

from hosts.server import OwnServer, Serving
from quiclab.process import Command
from quiclab.programs import Program


class Quinn(OwnServer):
    """Our program on quinn and h3; its source is in file_servers/."""

    build = Program("quinn", "quinn", "quinn-server", version_flags=None)
    ccs = ("cubic", "reno", "bbr")
    sets_initial_window = True

    def command(self, binary: Path, serving: Serving) -> Command:
        argv = [binary, *self.flags(serving), *["--offload"] * serving.offloads]
        if serving.stack.large_buffers:
            argv += ["--buffer-bytes", serving.buffer_bytes]
        return Command(argv)
