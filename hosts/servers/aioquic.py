from pathlib import Path

from hosts.aioquic_program import AIOQUIC
from hosts.server import OwnServer, Serving
from hosts.servers import aioquic_server
from quiclab.process import Command, Word


class Aioquic(OwnServer):
    build = AIOQUIC
    ccs = ("reno", "cubic")
    cpu_s_per_mb = 0.15

    def command(self, binary: Path, serving: Serving) -> Command:
        argv: list[Word] = [aioquic_server.__name__, *self.flags(serving)]
        if serving.stack.quic_retry:
            argv.append("--retry")
        if serving.offers_qpack_table:
            argv.append("--qpack-table")
        if serving.qlog:
            argv += ["--qlog", serving.folder]
        return Command(argv, entry=aioquic_server.main)
