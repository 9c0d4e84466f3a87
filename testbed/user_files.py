"""A user's nginx configuration or topology: tried before any trial, and known by its digest."""

import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from hosts.content import certificates
from quiclab import per_run
from quiclab.engine.lane import SCRATCH, in_lane
from quiclab.errors import BadInput
from quiclab.process import folder_for
from quiclab.trial import Cell, Options
from testbed.scenario import Scenario
from testbed.settings import ServingSettings


def check(cells: Iterable[Cell], options: Options) -> dict[str, str]:
    digests = {f"{each.kind} {each.name}'s declaration": repr(each) for each in options.declared}
    words = (word for each in options.declared for word in each.arguments if word.startswith("/"))
    digests |= {f"file {word}": _digest(word) for word in words if Path(word).is_file()}
    tried = set()
    for cell in cells:
        asked = ServingSettings.of(cell)
        own_topology = asked.topology if asked.topology.endswith(".py") else None
        digests |= {f"file {e}": _digest(e) for e in (asked.nginx_config, own_topology) if e}
        key = asked.nginx_directives, asked.nginx_config, asked.server, asked.stack
        # Without root there is no lane here, and nginx refuses in the first trial instead.
        if any(key[:2]) and key not in tried and os.geteuid() == 0:
            tried.add(key)
            in_lane(functools.partial(_try_configuration, Scenario.of(cell), options))
    return digests


@per_run.cached
def _digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
    except OSError as error:
        raise BadInput(f"{path} can't be read: {error.strerror}") from None


def _try_configuration(scenario: Scenario, options: Options) -> None:
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")  # the lane's own
    issued = certificates.issue(SCRATCH / "certificates", {"origin": "127.0.0.1"})
    serving = scenario.serving("origin", folder_for("origin"), SCRATCH, issued)
    binary = scenario.origin.program(scenario.stack).reachable(options.programs)
    if (cause := scenario.origin.refusal(binary, serving)) is not None:
        given = serving.configuration or serving.directives
        raise BadInput(f"{scenario.settings.server} refuses {given}: {cause}")
