from pathlib import Path

from hosts.client import Client, Fetch
from quiclab.process import Command, Word
from quiclab.programs import Program


class Proxygen(Client):
    """Proxygen's `hq`, which the user brings. The flags follow its source and are untested."""

    program = Program("proxygen", None, "hq", version_flags=None)
    protocols = ("h3",)
    multiplexes = ()  # on its standard output, several bodies would be mixed

    def command(self, binary: Path, fetch: Fetch) -> Command:
        ((path, output),) = fetch.outputs.items()
        argv: list[Word] = [binary, "--mode=client", f"--host={fetch.host}", "--port=443"]
        argv += ["--protocol=h3", f"--path={path}"]
        # With --outdir it takes another name wherever one exists, and so would miss our pipe.
        argv += ["--log_response=true", "--log_response_headers=false"]
        argv += [f"--{limit}_timeout={fetch.idle_timeout_ms}" for limit in ("connect", "txn")]
        argv += [f"--{level}_flow_control={fetch.window_bytes}" for level in ("conn", "stream")]
        return Command(argv, output=output)
