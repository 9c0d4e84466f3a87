import math
from pathlib import Path

from hosts.client import Client, Fetch
from quiclab.process import Command, Word
from quiclab.programs import Program


class Wget(Client):
    """wget2, since wget 1 has no HTTP/2."""

    program = Program("wget", "network", "wget2")
    protocols = ("h1", "h2")
    multiplexes = ()

    def gives_up(self, protocol: str) -> bool:
        return protocol != "h2"  # there wget2 2.2 polls again after each read time-out

    def command(self, binary: Path, fetch: Fetch) -> Command:
        ((path, output),) = fetch.outputs.items()
        argv: list[Word] = [binary, "--no-config", "--progress=none", "--tries=1"]
        argv += ["--no-compression", "--no-hsts", "--no-hpkp", "--no-ocsp", "--no-ocsp-stapling"]
        # Its defaults include TCP Fast Open and a proxy look-up, which no other client has.
        argv += ["--no-tcp-fastopen", "--no-proxy"]
        argv += ["--http2" if fetch.protocol == "h2" else "--no-http2"]
        argv += [f"--ca-certificate={fetch.certificates.authority}"]
        argv += [f"--ca-directory={fetch.certificates.authority.parent}"]
        argv += [f"--read-timeout={math.ceil(fetch.idle_timeout_ms / 1000)}"]
        if fetch.offset:
            # Given a file's name and a partial response, it would try to read our pipe.
            argv += [f"--start-pos={fetch.offset}", "--output-document=-", fetch.url(path)]
            return Command(argv, output=output)
        return Command([*argv, f"--output-document={output}", fetch.url(path)])


class ResumingWget(Wget):
    continues = True
