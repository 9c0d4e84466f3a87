"""The commands that read a results folder. They need neither root nor Mininet."""

from collections.abc import Sequence
from pathlib import Path

from analysis.export import write_trials_csv
from analysis.results import load
from cli import display
from cli.flags import Parser
from quiclab.store import Store


def report(arguments: Sequence[str]) -> int:
    parser = Parser(
        "report", "Writes report.html, figures/ and trials.csv, also of a half-done run."
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.read(arguments)[0].folder
    with Store(folder) as store:
        from analysis.report import write_report  # slow to load, so only once the folder is good

        write_trials_csv(store)
        results = load(store)
        write_report(store, results)
    display.show_results(results, folder)
    return 0
