import json
import shutil
from pathlib import Path

from hosts import browser
from hosts.client import Client, Fetch
from quiclab.lane import TEMPORARY
from quiclab.process import Command


class Chromium(Client):
    program = browser.CHROMIUM
    helpers = (browser.NODE,)
    protocols = ("h1", "h2", "h3")
    multiplexes = ("h3",)  # over TCP it opens six connections before it knows of h2
    survives_handover = False
    first_packet_bytes = 1250
    start_cpu_s = 1.0
    cpu_s_per_mb = 0.3
    memory_bytes = 500e6

    def command(self, binary: Path, fetch: Fetch) -> Command:
        node = browser.NODE.path()
        flags = browser.flags(fetch.protocol, fetch.host, fetch.address, fetch.certificates)
        job = {
            "modules": str(node),
            "chromium": str(binary),
            # The page is blank, so that the download is the connection's first request.
            "flags": [*flags, "--disable-web-security"],
            "outputs": {fetch.url(path): str(pipe) for path, pipe in fetch.outputs.items()},
        }
        (fetch.folder / "job.json").write_text(json.dumps(job, indent=2))
        # A copy, since an unprivileged user may not be able to read the checkout.
        script = shutil.copyfile(browser.SCRIPTS / "fetch.mjs", fetch.folder / "fetch.mjs")
        return Command([node, script, fetch.folder / "job.json"], {"HOME": str(TEMPORARY)})
