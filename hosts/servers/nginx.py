from pathlib import Path

from hosts.server import Server, Serving, configure, template
from hosts.stacks import Stack
from quiclab.process import Command
from quiclab.programs import Program

_CONFIGURATION = template(__file__, "nginx.conf.j2")


class Nginx(Server):
    has_stream_buffer = True
    accepts_early_data = False  # its QUIC layer for OpenSSL has no 0-RTT

    def program(self, stack: Stack) -> Program:
        if stack.old_nginx:
            return Program("nginx-1.26", "network", "nginx", ("-v",))
        return Program("nginx", "nginx", "nginx", ("-v",))

    def quic_ccs(self, stack: Stack) -> tuple[str, ...]:
        return ("reno",) if stack.old_nginx else ("cubic",)

    def command(self, binary: Path, serving: Serving) -> Command:
        configuration = configure(_CONFIGURATION, "nginx.conf", serving)
        return Command([binary, "-e", "stderr", "-p", serving.folder, "-c", configuration])
