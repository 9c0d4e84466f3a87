"""The command that brings a real network into the lab."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from analysis.captures import explanation
from analysis.captures.explanation import Explained
from analysis.captures.files import KINDS, NoCapture, read_file, read_keys
from analysis.report.templates import write_text
from campaigns.fit import captures, files, tools
from campaigns.fit.estimates import Estimate, best
from cli.explain import add_capture_flags, connection_number
from cli.flags import Parser
from hosts.servers import SERVERS
from quiclab import components, units
from quiclab.engine.folder import require_writable
from quiclab.errors import BadInput
from quiclab.experiment import parse_flag
from quiclab.text_files import read_text

_MOST_TEXT_BYTES = 100_000_000
_ADVISED = [name for name, each in SERVERS.items() if each.replays_sites]


def fit(arguments: Sequence[str]) -> None:
    parser = Parser("fit", "Writes a sweep file with the network that your measurements show.")
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help=f"{KINDS}, or the output of ping or iperf3",
    )
    parser.add_argument("--out", type=Path, default=Path("fitted.toml"), metavar="PATH.toml")
    add_capture_flags(parser)
    parser.add_argument(
        "--server", metavar="nginx", help=f"the one that you run: {', '.join(_ADVISED)}"
    )
    parsed, _ = parser.read(arguments)
    out, number = parsed.out, connection_number(parsed.connection)
    server = parse_flag("server", parsed.server or "nginx", units.choice(_ADVISED))
    if out.suffix.lower() != ".toml" or out.is_dir() or "," in str(out.resolve()):
        raise BadInput(f"--out {out}: name a file that ends in .toml, with no comma in its path")
    if out.exists() and not files.is_ours(out):
        raise BadInput(f"--out {out}: that file is not one of `quiclab fit`'s; take another name")
    require_writable(out.parent)

    key_log, network, captured = read_keys(parsed.keys), list[Estimate](), dict[Path, Explained]()
    for path in parsed.files:
        try:
            contents = read_file(path, key_log)
        except NoCapture:
            network += _of_text(path)
            continue
        chosen = explanation.chosen(path, contents, explanation.sightings(contents), number)
        captured[path] = explanation.explain(chosen)
        network += captures.of_network(captured[path])
        for note in filter(None, [*contents.notes, captured[path].facts.unknown]):
            print(f"Note on {path}: {note}")
    source, first = next(iter(captured.items()), (None, None))
    transfer = best(captures.of_transfer(first, SERVERS[server])) if first else {}
    case = files.Case(
        best(network), transfer, bool(first and first.facts.sender == "client"), server
    )
    written = files.texts(case, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, text in written.items():
        write_text(path, text)
    print(written[out])
    _offer(list(written), source if first and first.facts.budget else None, parsed.keys, number)


def _of_text(path: Path) -> list[Estimate]:
    try:
        found = tools.estimates(read_text(path, _MOST_TEXT_BYTES))
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
    if not found:
        raise BadInput(f"{path} is not {KINDS}, and has no lines of ping or iperf3")
    return found


def _offer(written: Sequence[Path], capture: Path | None, keys: Path | None, number: int) -> None:
    def command(*words: object) -> str:
        return shlex.join([*components.command(), *map(str, words)])

    sweep, remedies = written[:2]
    results = Path("results", sweep.stem)
    print(f"Wrote {', '.join(map(str, written))}.\n\nTo reproduce it:")
    print(f"  sudo {command('sweep', sweep, '--out', results)}")
    if capture:
        flags = [*(["--keys", keys] if keys else []), *["--connection", number] * (number > 1)]
        print("And then to see the capture beside its reproduction:")
        print(f"  {command('explain', capture, *flags, '--beside', results)}")
    print(
        f"To try the remedies that its time budget points to:\n  sudo {command('advise', remedies)}"
    )
