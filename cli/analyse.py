"""The commands that read a results folder. They need neither root nor Mininet."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from analysis.export import WRITERS, write_trials_csv
from analysis.report.answer.parts import way_out
from analysis.report.tables import Table, median_of, outcome_of
from analysis.results import load
from analysis.stats import compare as changes
from analysis.stats.outcomes import MARGIN_PCT, Outcome
from analysis.view import view_of
from cli import display
from cli.flags import Parser
from quiclab import units
from quiclab.engine.folder import STORE, require_writable
from quiclab.engine.provenance import differences
from quiclab.engine.store import Damaged, Store
from quiclab.engine.store.salvage import salvage
from quiclab.errors import BadInput, LabError
from quiclab.experiment import parse_flag


def report(arguments: Sequence[str]) -> None:
    parser = Parser(
        "report", "Writes report.html, figures/ and trials.csv, also of a half-done run."
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--against", metavar="FLAG=VALUE", help="compare all else with this")
    parser.add_argument("--x", metavar="FLAG", help="a further figure, with this factor across")
    parser.add_argument("--y", metavar="COLUMN", help="and this metric upwards")
    parser.add_argument("--margin", metavar="2%", help="a smaller difference makes none (2%%)")
    parser.add_tables()
    parsed, _ = parser.read(arguments)
    folder, chosen = parsed.folder, {k: v for k, v in vars(parsed).items() if isinstance(v, str)}
    with Store(folder) as store:
        require_writable(folder)
        results = load(store)
        view = view_of(results.experiments, chosen)
        from analysis.report.page import write_report  # slow to load, so only for good input

        write_trials_csv(store)
        write_report(store, results, view)
    display.show_results(results, folder, view, with_tables=parsed.tables)


def export(arguments: Sequence[str]) -> None:
    parser = Parser("export", "Writes a row for each trial, and prints the file's name.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--format", metavar="csv|json|parquet", help="csv, or as FILE ends")
    parser.add_argument("--out", type=Path, metavar="FILE", help="instead of DIR/trials.FORMAT")
    parsed, _ = parser.read(arguments)
    ending = parsed.out.suffix[1:].lower() if parsed.out else ""
    asked = parsed.format or (ending if ending in WRITERS else "csv")
    kind = parse_flag("format", asked, units.choice(WRITERS))
    path = parsed.out or parsed.folder / f"trials.{kind}"
    try:
        _export(parsed.folder, kind, path)
    except Damaged:
        # Under another name, since an earlier export may have more.
        _export_remains(parsed.folder, kind, parsed.out or path.with_stem("trials-salvaged"))


def _export(folder: Path, kind: str, path: Path) -> None:
    with Store(folder) as store:
        if path.name == STORE or (path.exists() and not path.is_file()):
            raise BadInput(f"--out {path}: that can't be replaced; name a file for the export")
        require_writable(path.parent)
        WRITERS[kind](store, path)
    print(path)


def _export_remains(folder: Path, kind: str, path: Path) -> NoReturn:
    with tempfile.TemporaryDirectory() as sound:
        if not (count := salvage(folder, Path(sound))):
            raise BadInput(f"{folder / STORE} is damaged, and none of its trials can be read")
        _export(Path(sound), kind, path)
    saved = units.counted(count, "trial")
    raise LabError(f"{folder / STORE} is damaged; {path} has the {saved} that could be read")


def compare(arguments: Sequence[str]) -> int:
    parser = Parser("compare", "Lists the cells that changed from run A to run B.")
    parser.add_argument("first", type=Path, metavar="A")
    parser.add_argument("second", type=Path, metavar="B")
    parser.add_argument(
        "--fail-if-slower", metavar="5%", help="exit with 1 if a cell is clearly worse by this much"
    )
    parsed, _ = parser.read(arguments)
    limit = parsed.fail_if_slower
    limit_pct = None if limit is None else parse_flag("fail-if-slower", limit, units.percent)
    with Store(parsed.first) as first, Store(parsed.second) as second:
        if first.clock() != second.clock():
            raise BadInput(
                f"{parsed.first} is on the {first.clock().name} clock and {parsed.second} on the "
                f"{second.clock().name} one, which can't be compared; `quiclab calibrate --clock "
                "virtual` tells how far the clocks agree"
            )
        margin_pct = MARGIN_PCT if limit_pct is None else min(MARGIN_PCT, limit_pct)
        found = changes.compare(load(first), load(second), margin_pct)
        was, now = first.settings(), second.settings()
    if not found.comparisons:
        raise BadInput("the two runs share no cell that has a result in both")
    for difference in found.differences + differences(was, now):
        print(f"Note: {difference}")
    _show_changes(found)
    compared = found.comparisons.values()
    if limit_pct is None:
        return 0
    for label in found.untested:
        print(f"Not tested, and so no pass: {label}")
    return int(bool(found.untested) or any(changes.fails(each, limit_pct) for each in compared))


def _show_changes(found: changes.Twins) -> None:
    compared = list(found.comparisons.values())
    rows = [
        [label, each.metric, *medians, *outcome_of(each)]
        for label, each in found.comparisons.items()
        if each.outcome is not Outcome.SAME
        for medians in [[median_of(cell.summary(each.metric)) for cell in (each.older, each.newer)]]
    ]
    if rows:
        headings = ["cell", "metric", "A", "B", "ratio", "interval", "verdict on B"]
        display.show_tables([Table("changes", headings, rows)], len(rows))
    counts = [f"{sum(each.is_apart for each in compared)} of {len(compared)} cells changed"]
    if unclear := sum(each.outcome is Outcome.UNCLEAR for each in compared):
        counts.append(f"{unclear} unclear")
    if found.skipped:
        counts.append(f"{found.skipped} more without a twin")
    print(f"{'; '.join(counts)}. {way_out(compared)}".strip())
