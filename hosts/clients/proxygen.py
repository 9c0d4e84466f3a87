from pathlib import Path

from hosts.client import Client, Fetch
from quiclab.process import Command, Word
from quiclab.programs import Program


class Proxygen(Client):
    """Proxygen's `hq`, which the user brings. The flags follow its source and are untested."""

    program = Program("proxygen", None, "hq", version_flags=None)
    protocols = ("h3",)

    def command(self, binary: Path, fetch: Fetch) -> Command:
        argv: list[Word] = [binary, "--mode=client", f"--host={fetch.host}", "--port=443"]
        argv += ["--protocol=h3", f"--path={','.join(fetch.outputs)}"]
        argv += [f"--outdir={fetch.download_folder()}", "--log_response=false"]
        argv += [f"--{limit}_timeout={fetch.idle_timeout_ms}" for limit in ("connect", "txn")]
        argv += [f"--{level}_flow_control={fetch.window_bytes}" for level in ("conn", "stream")]
        return Command(argv)
