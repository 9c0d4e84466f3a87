from pathlib import Path

from hosts import browser
from hosts.client import Client, Fetch
from quiclab.process import Command


class Chromium(Client):
    program = browser.CHROMIUM
    helpers = (browser.NODE, browser.PUPPETEER)
    protocols = ("h1", "h2", "h3")
    multiplexes = ("h3",)  # over TCP it opens six connections before it knows of h2
    is_browser = True
    survives_handover = False
    first_packet_bytes = 1250
    start_cpu_s = 1.0
    cpu_s_per_mb = 0.3
    memory_bytes = 500e6

    def command(self, binary: Path, fetch: Fetch) -> Command:
        flags = browser.flags(fetch.protocol, {fetch.host: fetch.address}, fetch.certificates)
        # The page is blank, so that the download is the connection's first request.
        flags.append("--disable-web-security")
        job = {"outputs": {fetch.url(path): str(pipe) for path, pipe in fetch.outputs.items()}}
        return browser.command("fetch.mjs", binary, flags, job, fetch.folder)
