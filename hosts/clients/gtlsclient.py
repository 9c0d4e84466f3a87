from pathlib import Path

from hosts.client import Client, Fetch
from quiclab.process import Command, Word
from quiclab.programs import Program


class Gtlsclient(Client):
    """ngtcp2's example client. It has no way to verify a certificate."""

    program = Program("gtlsclient", "network", "gtlsclient", version_flags=None)
    protocols = ("h3",)
    quic_ccs = ("cubic", "reno", "bbr")

    def command(self, binary: Path, fetch: Fetch) -> Command:
        argv: list[Word] = [binary, "--quiet", "--exit-on-all-streams-close"]
        argv += [f"--download={fetch.download_folder()}", f"--sni={fetch.host}"]
        argv += [f"--timeout={fetch.idle_timeout_ms}ms"]
        argv += [f"--max-data={fetch.window_bytes}"]
        argv += [f"--max-stream-data-bidi-local={fetch.window_bytes}"]
        if fetch.body:
            argv += [f"--data={fetch.body}", "--http-method=POST", f"--cc={fetch.quic_cc}"]
        if fetch.qlog:
            argv.append(f"--qlog-dir={fetch.folder}")
        return Command([*argv, fetch.address, 443, *map(fetch.url, fetch.outputs)])
