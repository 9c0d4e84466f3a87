from collections.abc import Mapping
from typing import Any

from hosts import browser
from hosts.browser.adapter import Browser
from hosts.content.certificates import Certificates


class Chromium(Browser):
    program = browser.CHROMIUM
    first_packet_bytes = 1250
    start_cpu_s = 1.0
    memory_bytes = 500e6
    has_devtools = True

    def setup(
        self,
        protocol: str,
        addresses: Mapping[str, str],
        certificates: Certificates,
        *,
        forced: bool = True,
        reads_any_origin: bool = False,
    ) -> dict[str, Any]:
        flags = browser.flags(protocol, addresses, certificates, forced=forced)
        if reads_any_origin:  # as only our own scripts do, which may also play a video
            flags += ["--disable-web-security", "--autoplay-policy=no-user-gesture-required"]
        return {"flags": flags}
