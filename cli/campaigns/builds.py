"""What the commands for a stack's maintainers share: their file, their clock and their flags."""

from collections.abc import Mapping
from pathlib import Path

from campaigns import settings
from campaigns.files import sweep_file
from campaigns.settings import RunSettings
from cli.flags import Parser
from cli.measure import measuring_parser
from hosts.declared import Adapters
from quiclab.errors import BadInput
from quiclab.plan import Request
from testbed.factors import SERVING

_FLAGS = [each for each in SERVING if each.name in ("stack", "cc", "server-directives")]
_USUAL = {"clock": "virtual", "timeout": "60s"}


def parser_for(command: str, description: str, stack: str) -> Parser:
    parser = measuring_parser(
        command, f"{description} It uses the virtual clock unless told otherwise."
    )
    parser.usage = "%(prog)s [FILE.toml] [flags]"
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE.toml", help="with [server.NAME] tables"
    )
    parser.add_factors(
        _FLAGS, f"the servers' settings (one value each; here --stack starts as {stack})"
    )
    return parser


def take_serving(texts: dict[str, str], stack: str) -> dict[str, str]:
    """Takes those flags out of the texts."""
    given = {"stack": stack} | {e.name: texts.pop(e.name) for e in _FLAGS if e.name in texts}
    for factor in (each for each in _FLAGS if each.values(given.get(each.name))[1:]):
        raise BadInput(f"--{factor.name} {given[factor.name]}: give one value here")
    return given


def read(
    path: Path | None, texts: Mapping[str, str], usual: Mapping[str, str]
) -> tuple[Adapters, list[Request], RunSettings]:
    """The programs, the file's own sweeps, and the settings."""
    if not path:
        return Adapters(), [], settings.run_settings({**_USUAL, **usual, **texts})
    declared, requests, own = sweep_file.read_with_programs(path, texts)
    chosen = settings.run_settings({**_USUAL, **usual, **own, **texts})
    return Adapters(declared), requests, sweep_file.with_file(chosen, path, declared)
