from pathlib import Path

from hosts.aioquic_program import AIOQUIC, log_flags
from hosts.server import Server, Serving, own_server_flags
from hosts.servers import aioquic_server
from hosts.stacks import Stack
from quiclab.process import Command, Word
from quiclab.programs import Program


class Aioquic(Server):
    protocols = ("h3",)
    serves_subfolders = False
    takes_bodies = True
    sets_packet_size = True
    sums_qlog = True
    cpu_s_per_mb = 0.15

    def program(self, stack: Stack) -> Program:
        return AIOQUIC

    def quic_ccs(self, stack: Stack) -> tuple[str, ...]:
        return ("reno", "cubic")

    def command(self, binary: Path, serving: Serving) -> Command:
        argv: list[Word] = [aioquic_server.__name__, *own_server_flags(serving)]
        if serving.stack.quic_retry:
            argv.append("--retry")
        return Command([*argv, *log_flags(serving)], entry=aioquic_server.main)
