from pathlib import Path

from hosts.aioquic_program import AIOQUIC, log_flags
from hosts.server import Server, Serving
from hosts.servers import aioquic_server
from hosts.stacks import Stack
from quiclab.process import Command, Word
from quiclab.programs import Program


class Aioquic(Server):
    protocols = ("h3",)
    serves_subfolders = False
    sets_packet_size = True
    sums_qlog = True
    cpu_s_per_mb = 0.15

    def program(self, stack: Stack) -> Program:
        return AIOQUIC

    def quic_ccs(self, stack: Stack) -> tuple[str, ...]:
        return ("reno", "cubic")

    def command(self, binary: Path, serving: Serving) -> Command:
        argv: list[Word] = [aioquic_server.__name__, "--root", serving.root]
        argv += ["--certificate", serving.certificates.certificate]
        argv += ["--key", serving.certificates.key, "--cc", serving.quic_cc]
        if serving.stack.quic_retry:
            argv.append("--retry")
        if serving.packet_bytes:
            argv += ["--packet-bytes", serving.packet_bytes]
        return Command([*argv, *log_flags(serving)], entry=aioquic_server.main)
