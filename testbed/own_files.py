"""A user's nginx configuration or topology: tried before any trial, and known by its digest."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

from hosts.content import certificates
from hosts.server import Serving
from quiclab.errors import BadInput
from quiclab.lane import SCRATCH, in_lane
from quiclab.process import Command, Process, folder_for
from quiclab.trial import Cell, Options
from testbed.lab import reachable
from testbed.scenario import Scenario


def check(cells: Iterable[Cell], options: Options) -> dict[str, str]:
    digests = {f"{each.kind} {each.name}'s declaration": repr(each) for each in options.declared}
    words = (word for each in options.declared for word in each.arguments if word.startswith("/"))
    digests |= {f"file {word}": _digest(word) for word in words if Path(word).is_file()}
    tried = set()
    for cell in cells:
        for column in ("nginx_config", "topology"):
            if (path := cell.get(column)) and (column == "nginx_config" or path.endswith(".py")):
                digests[f"file {path}"] = _digest(path)
        key = tuple(
            cell.get(each) for each in ("nginx_directives", "nginx_config", "server", "stack")
        )
        if any(key[:2]) and key not in tried:
            tried.add(key)
            in_lane(functools.partial(_try_nginx, cell, options))
    return digests


@functools.cache
def _digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
    except OSError as error:
        raise BadInput(f"{path} can't be read: {error.strerror}") from None


def _try_nginx(cell: Cell, options: Options) -> None:
    scenario = Scenario.of(cell)
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")  # the lane's own
    serving = Serving(
        folder=folder_for("nginx"),
        root=SCRATCH,
        certificates=certificates.issue(SCRATCH / "certificates", {"origin": "127.0.0.1"}),
        stack=scenario.stack,
        path_bytes=scenario.path_bytes,
        quic_cc="",
        directives=cell["nginx_directives"],
        configuration=cell["nginx_config"],
    )
    binary = reachable(scenario.origin.program(scenario.stack), options)
    process = Process("nginx", Command([*scenario.origin.command(binary, serving).argv, "-t"]))
    if process.wait():
        said = next((line for line in process.last_lines(5) if "[emerg]" in line), "")
        cause = (
            said.rpartition("#0: ")[2]
            .removeprefix("nginx: [emerg] ")
            .replace(f"{serving.folder}/", "")
        )
        raise BadInput(f"nginx refuses {cell['nginx_config'] or cell['nginx_directives']}: {cause}")
