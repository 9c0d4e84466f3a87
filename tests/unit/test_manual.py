"""The manual shows only names that exist, commands that parse, and links that lead somewhere."""

import dataclasses
import importlib
import io
import re
import shlex
from contextlib import redirect_stdout, suppress
from pathlib import Path

import pytest

from campaigns.catalogue import find
from cli.main import COMMANDS, dispatch
from experiments import NAMES

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LINKING = [*MANUAL, *ROOT.glob("CHANGELOG.md")]  # which may name flags that are gone
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w#-])--[a-z][a-z0-9-]*")

# Those of setup.sh, curl, mount, pip, sbatch and a maintainer's server.
OTHER_PROGRAMS_FLAGS = {
    *("--cert", "--key", "--root", "--port"),
    "--uninstall",
    "--http3-only",
    "--bind",
    "--no-deps",
    "--array",
    "--exclusive",
    "--wrap",
}
# What trials.csv has beside an experiment's factors and metrics.
COMMON_COLUMNS = {
    *("trial", "experiment", "run", "seed", "status", "reason"),
    *("timed_out", "tries", "machine", "clock", "started_at", "wall_s"),
}
# These name something that the reader has made before.
READERS_OWN = ("--site mine",)


def name_of(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def table_rows(text, first_heading):
    """The cells of each row, of all tables whose first column has that heading."""
    tables = re.findall(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [row.strip("|").split("|") for table in tables for row in table.splitlines()]


def stable(heading):
    text = (ROOT / "docs/stable-names.md").read_text()
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def run_commands():
    """Each shown command that runs an experiment, as the arguments of `quiclab`."""
    found = set()
    for page in MANUAL:
        for _, block in CODE_BLOCK.findall(page.read_text()):
            block = re.sub(r"python3? experiments/(\w+)\.py", r"quiclab run \1", block)
            for command in re.findall(r"quiclab (run .*)", block.replace("\\\n", " ")):
                found.add(shlex.join(shlex.split(command, comments=True)))
    return sorted(each for each in found if not any(own in each for own in READERS_OWN))


@pytest.fixture(scope="module")
def accepted_flags():
    # `python` and `setup` hand their arguments to other programs.
    commands = [[name] for name in COMMANDS if name not in ("python", "setup")]
    with redirect_stdout(io.StringIO()) as helps:
        for command in commands + [["run", name] for name in NAMES]:
            with suppress(SystemExit):
                dispatch([*command, "--help"])
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", helps.getvalue(), re.MULTILINE))


def test_each_stable_python_name_imports():
    rows = table_rows(stable("Python"), "module")
    assert rows
    for module, names in rows:
        for name in quoted(names):
            first, _, part = name.partition(".")
            found = getattr(importlib.import_module(*quoted(module)), first)
            if part and not hasattr(found, part):
                assert part in {field.name for field in dataclasses.fields(found)}, name


def test_the_stable_commands_are_all_commands():
    assert set(quoted(stable("Commands"))) == set(COMMANDS)


def test_the_stable_experiments_and_presets_are_all_of_them():
    rows = table_rows(stable("Experiments"), "experiment")
    listed = {name: set(quoted(presets)) for names, presets in rows for name in quoted(names)}
    assert listed == {name: set(find(name).presets) for name in NAMES}


def test_the_stable_variables_are_those_that_the_other_pages_show():
    others = "".join(page.read_text() for page in MANUAL if page.name != "stable-names.md")
    variable = re.compile(r"QUICLAB_\w+")
    assert set(variable.findall(stable("Environment variables"))) == set(variable.findall(others))


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_each_flag_that_a_page_shows_is_accepted(page, accepted_flags):
    assert not set(FLAG.findall(page.read_text())) - accepted_flags - OTHER_PROGRAMS_FLAGS


def test_each_column_in_a_table_of_columns_exists():
    rows = [row for page in MANUAL for row in table_rows(page.read_text(), "column")]
    shown = {column for row in rows for column in quoted(row[0])}
    experiments = [find(name) for name in NAMES]
    declared = {part.column for each in experiments for part in (*each.factors, *each.metrics)}
    assert "time_s" in shown
    assert not shown - declared - COMMON_COLUMNS


@pytest.mark.parametrize("command", run_commands())
def test_each_command_that_runs_an_experiment_has_a_plan(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert dispatch([*shlex.split(command), "--dry-run"]) == 0


@pytest.mark.parametrize("page", LINKING, ids=name_of)
def test_each_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
