"""The commands that measure."""

import argparse
import dataclasses
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from analysis.report.tables import Table
from campaigns import rerun as repeating
from campaigns import settings
from campaigns.campaign import Campaign, write_report
from campaigns.catalogue import find
from campaigns.files import sweep_file
from cli import display
from cli.explain import tell_of_trial
from cli.flags import Parser
from cli.progress import progress
from experiments import NAMES
from quiclab import components
from quiclab.engine.folder import STORE
from quiclab.engine.store import Store
from quiclab.errors import BadInput, LabError


def run(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0].startswith("-"):
        usage = f"quiclab run NAME|FILE.py [flags], where NAME is one of {', '.join(NAMES)}"
        if not {"-h", "--help"} & set(arguments):
            raise BadInput(f"name the experiment first: {usage}")
        print(f"usage: {usage}\n`quiclab run NAME --help` lists its flags.")
        return
    experiment = find(arguments[0])
    presets = f"Presets: {', '.join(experiment.presets)}."
    parser = measuring_parser(
        f"run {arguments[0]}", f"{experiment.summary} {presets}".replace("%", "%%")
    )
    parser.add_tables()
    parser.add_settings(settings.PER_EXPERIMENT)
    parser.add_factors(
        [factor for factor in experiment.factors if factor.name not in settings.RESERVED],
        "factors (each takes a comma list, which replaces the preset's values)",
    )
    parsed, texts = parser.read(arguments[1:])
    request = settings.request(experiment, texts)
    campaign = Campaign(experiment.name, [request], settings.run_settings(texts))
    _carry_out(campaign, parsed, ["run", *arguments])


def sweep(arguments: Sequence[str]) -> None:
    parser = measuring_parser(
        "sweep", "Runs a sweep file. These flags win over what the file says."
    )
    parser.usage = "%(prog)s FILE.toml [flags]"
    parser.add_argument("file", type=Path, metavar="FILE.toml")
    parser.add_tables()
    parser.add_settings({name: settings.PER_EXPERIMENT[name] for name in ("runs", "precision")})
    parsed, texts = parser.read(arguments)
    campaign = Campaign(parsed.file.stem, *sweep_file.read(parsed.file, texts))
    _carry_out(campaign, parsed, ["sweep", *arguments])


def python(arguments: Sequence[str]) -> NoReturn:
    """The project's interpreter, able to import this checkout."""
    environment = os.environ | {"PYTHONPATH": str(components.ROOT)}
    os.execve(sys.executable, [sys.executable, "-B", *arguments], environment)


def measuring_parser(command: str, description: str) -> Parser:
    parser = Parser(command, description, usage="%(prog)s [flags]")
    parser.add_argument("--dry-run", action="store_true", help="print the plan and stop")
    parser.add_no_setup()
    parser.add_settings(settings.PER_RUN)
    return parser


def _carry_out(campaign: Campaign, parsed: argparse.Namespace, words: list[str]) -> None:
    campaign.warn_of_idle_flags()
    if parsed.dry_run:
        display.show_plan(campaign)
        return
    fill(campaign, parsed, words)
    display.show_results(write_report(campaign.out), campaign.out, with_tables=parsed.tables)


def fill(
    campaign: Campaign, parsed: argparse.Namespace, words: list[str], *, is_brief: bool = False
) -> None:
    """Measures what its folder lacks. `words` are the command's, for continuing."""
    where = [] if campaign.settings.out else ["--out", str(campaign.out)]
    command = shlex.join([*components.command(), *words, *where])
    display.show_quicker_clock(campaign)
    display.show_traces(campaign)
    try:
        with progress(campaign, is_brief=is_brief) as observer:
            campaign.measure(command, observer, may_install=not parsed.no_setup)
    except (KeyboardInterrupt, LabError):
        if (campaign.out / STORE).exists():
            kept = f"Stopped. Finished trials are kept in {campaign.out}."
            sudo = "sudo " if os.geteuid() == 0 else ""
            print(f"\n{kept} To continue: {sudo}{command}", file=sys.stderr)
        raise


def conclude(folder: Path, found: Sequence[Table]) -> None:
    """Puts these tables at the top of the report, and prints them."""
    with Store(folder) as store:
        store.conclude(map(dataclasses.asdict, found))
    results = write_report(folder)
    display.show_tables(found, most_rows=1000)
    print(f"\n{results.tally()}\nReport: {folder / 'report.html'}")


def rerun(arguments: Sequence[str]) -> None:
    parser = Parser("rerun", "Repeats a run with its seed, or one trial, whose packets it keeps.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("trial", nargs="?", metavar="TRIAL", help="instead of the whole run")
    parser.add_argument("--trust", action="store_true", help="run the files that the folder names")
    parser.add_no_setup()
    names = ("out", "jobs", "timeout", "link", "program", "capture")
    parser.add_settings({name: settings.PER_RUN[name] for name in names})
    parsed, texts = parser.read(arguments)
    if "out" not in texts:
        raise BadInput("name a new folder for it with --out DIR")
    with Store(parsed.folder) as store:
        before = store.settings()
    campaign = repeating.campaign_of(parsed.folder, parsed.trial, texts, is_trusted=parsed.trust)
    fill(campaign, parsed, ["rerun", *arguments])
    with Store(campaign.out) as store:
        repeating.warn_of_changes(before, store.settings())
    if not parsed.trial:
        display.show_results(write_report(campaign.out), campaign.out)
        return
    tell_of_trial(campaign.out, parsed.trial)
    if (capture := campaign.out / "trials" / parsed.trial / "packets.pcapng").exists():
        print(f"Capture: {capture}")
