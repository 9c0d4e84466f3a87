"""The commands that read a results folder. They need neither root nor Mininet."""

from collections.abc import Sequence
from pathlib import Path

from analysis.export import WRITERS, write_trials_csv
from analysis.results import load
from cli import display
from cli.flags import Parser
from quiclab import units
from quiclab.errors import BadInput
from quiclab.experiment import parse_flag
from quiclab.folder import STORE, require_writable
from quiclab.store import Store


def report(arguments: Sequence[str]) -> int:
    parser = Parser(
        "report", "Writes report.html, figures/ and trials.csv, also of a half-done run."
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.read(arguments)[0].folder
    with Store(folder) as store:
        require_writable(folder)
        from analysis.report import write_report  # slow to load, so only once the folder is good

        write_trials_csv(store)
        results = load(store)
        write_report(store, results)
    display.show_results(results, folder)
    return 0


def export(arguments: Sequence[str]) -> int:
    parser = Parser("export", "Writes a row for each trial, and prints the file's name.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--format", metavar="csv|json|parquet", help="csv, or as FILE ends")
    parser.add_argument("--out", type=Path, metavar="FILE", help="instead of DIR/trials.FORMAT")
    parsed, _ = parser.read(arguments)
    ending = parsed.out.suffix[1:].lower() if parsed.out else ""
    asked = parsed.format or (ending if ending in WRITERS else "csv")
    kind = parse_flag("format", asked, units.choice(WRITERS))
    path = parsed.out or parsed.folder / f"trials.{kind}"
    with Store(parsed.folder) as store:
        if path.name == STORE or (path.exists() and not path.is_file()):
            raise BadInput(f"--out {path}: that can't be replaced; name a file for the export")
        require_writable(path.parent)
        WRITERS[kind](store, path)
    print(path)
    return 0
