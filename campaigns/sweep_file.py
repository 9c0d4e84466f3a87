"""Sweep files: common settings, then a [[sweep]] table for each experiment. See docs/sweeps.md."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from campaigns import settings
from campaigns.catalogue import find
from hosts import declared
from quiclab.errors import BadInput, suggest
from quiclab.experiment import Experiment, parse_flag
from quiclab.plan import Request
from quiclab.text_files import NotText, read_text

MAX_BYTES = 1_000_000
MAX_KEY_PARTS = 32

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:\.{_KEY_PART}){{{MAX_KEY_PARTS}}}")
_SWEEP_HEADER = re.compile(r"\s*\[\[\s*[\"']?sweep[\"']?\s*\]\]", re.IGNORECASE)
_SETTINGS = settings.PER_RUN | settings.PER_EXPERIMENT


@dataclass(frozen=True)
class _Table:
    """A table with its keys spelt as flags are, and the lines of the file that it covers."""

    path: Path
    values: dict[str, Any]
    lines: list[tuple[int, str]]

    @classmethod
    def of(cls, path: Path, raw: Mapping[str, Any], lines: list[tuple[int, str]]) -> "_Table":
        table = cls(path, {}, lines)
        for key, value in raw.items():
            name = key.strip().lower().replace("_", "-").lstrip("-")
            with table.at(name):
                if name in table.values:
                    raise BadInput(f"{name} is given twice, in two spellings")
            table.values[name] = value
        return table

    @contextmanager
    def at(self, name: str) -> Iterator[None]:
        """Puts the line of this key before an error's message."""
        try:
            yield
        except BadInput as error:
            spelling = "[-_]".join(map(re.escape, name.split("-")))
            key = re.compile(rf"(^|[\s{{,.\[\"'])(--)?{spelling}[\"']?\s*[=\].]", re.IGNORECASE)
            found = (number for number, line in self.lines if key.search(line.partition("#")[0]))
            number = next(found, self.lines[0][0] if self.lines else 1)
            raise BadInput(f"{self.path}:{number}: {str(error).removeprefix('--')}") from None

    def tables(self, name: str) -> list[dict[str, Any]]:
        found = self.values.get(name, [])
        found = [found] if isinstance(found, dict) else found
        with self.at(name):
            if not isinstance(found, list) or not all(isinstance(t, dict) and t for t in found):
                raise BadInput(
                    f"write each {name} as a table with keys in it, as docs/sweeps.md does"
                )
        return found

    def exclusions(self) -> list["_Table"]:
        start = next(
            (at for at, (_, line) in enumerate(self.lines) if "exclude" in line.lower()), 0
        )
        return [_Table.of(self.path, rule, self.lines[start:]) for rule in self.tables("exclude")]

    def require_known(self, known: Collection[str]) -> None:
        for name in self.values:
            with self.at(name):
                if name in settings.PER_RUN and name not in known:
                    raise BadInput(
                        f"{name} holds for the whole file; put it above the first [[sweep]]"
                    )
                if name not in known:
                    raise BadInput(f"{name} is not a key here; {suggest(name, known)}")

    def texts(self, experiment: Experiment) -> dict[str, str]:
        """The settings and this experiment's factors, each checked where its line is known."""
        factors = {factor.name: factor for factor in experiment.factors}
        texts = {}
        for name in [name for name in self.values if name in factors or name in _SETTINGS]:
            texts[name] = settings.as_text(self.values[name])
            with self.at(name):
                if name in factors:
                    factors[name].values(texts[name])
                else:
                    parse_flag(name, texts[name], _SETTINGS[name].parse)
                if name == "preset":
                    experiment.preset(texts[name].strip().lower())
        return texts


def read(path: Path, overrides: Mapping[str, str]) -> tuple[list[Request], settings.RunSettings]:
    """`overrides` are flags given beside the file, and win over it."""
    common, sweeps = _split(path)
    declarations = _declarations(common)
    declared.register(declarations)
    experiments = [_experiment(sweep, common) for sweep in sweeps]
    names = [[factor.name for factor in experiment.factors] for experiment in experiments]
    anywhere = dict.fromkeys(name for factors in names for name in factors)
    common.require_known([*anywhere, *_SETTINGS, "experiment", "exclude", "sweep"])
    for rule in common.exclusions():
        rule.require_known(anywhere)

    requests = []
    for sweep, experiment, factors in zip(sweeps, experiments, names, strict=True):
        sweep.require_known([*factors, *settings.PER_EXPERIMENT, "experiment", "exclude"])
        for rule in sweep.exclusions():
            rule.require_known(factors)
        shared = [rule for rule in common.exclusions() if set(rule.values) <= set(factors)]
        exclude = tuple(rule.texts(experiment) for rule in shared + sweep.exclusions())
        texts = common.texts(experiment) | sweep.texts(experiment) | dict(overrides)
        requests.append(settings.request(experiment, texts, exclude))
    return requests, settings.run_settings(
        common.texts(experiments[0]) | dict(overrides), declarations, experiments
    )


def read_declarations(path: Path) -> tuple[declared.Declaration, ...]:
    """Only the file's own programs, which it then needs nothing beside."""
    declarations = _declarations(_document(path)[0])
    if not any(each.kind == "server" for each in declarations):
        raise BadInput(f"{path} declares no server; add a [server.NAME] table")
    declared.register(declarations)
    return declarations


def _declarations(common: _Table) -> tuple[declared.Declaration, ...]:
    """Takes the [client.NAME] and [server.NAME] tables out, which leaves those keys to factors."""
    found = []
    for kind in ("client", "server"):
        for name, table in (
            common.values.pop(kind).items() if isinstance(common.values.get(kind), dict) else ()
        ):
            with common.at(name):
                found.append(declared.Declaration.of(kind, name.lower(), table, common.path.parent))
    return tuple(found)


def _experiment(sweep: _Table, common: _Table) -> Experiment:
    table = common if "experiment" in common.values.keys() - sweep.values.keys() else sweep
    if "experiment" not in table.values:
        for name in difflib.get_close_matches("experiment", table.values, n=1, cutoff=0.7):
            with table.at(name):
                raise BadInput(f"{name} is not a key here; did you mean experiment?")
    with table.at("experiment"):
        if not isinstance(table.values.get("experiment"), str):
            raise BadInput('each [[sweep]] needs one experiment = "NAME"')
        return find(table.values["experiment"], table.path.parent)


def _document(path: Path) -> tuple[_Table, list[tuple[int, str]]]:
    """With its numbered lines."""
    text = _read_text(path)
    if deep := _DEEP_KEY.search(text):  # whose cost in memory is the square of its parts
        line = text.count("\n", 0, deep.start()) + 1
        raise BadInput(f"{path}:{line}: a key has over {MAX_KEY_PARTS} dotted parts, the limit")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        lacks_quotes = "Invalid value" in str(error) or "Expected newline" in str(error)
        hint = '; text and units need straight quotes, as in "5MB"' if lacks_quotes else ""
        raise BadInput(f"{path} is not TOML: {error}{hint}") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path} nests too deeply, or has a number that is far too long") from None

    lines = list(enumerate(text.split("\n"), 1))
    return _Table.of(path, document, lines), lines


def _split(path: Path) -> tuple[_Table, list[_Table]]:
    common, lines = _document(path)
    tables = common.tables("sweep")
    if not tables:
        for name in difflib.get_close_matches("sweep", common.values, n=1, cutoff=0.7):
            with common.at(name):
                raise BadInput(f"{name} is not a key here; did you mean [[sweep]]?")
        raise BadInput(f'{path} has nothing to run; add a [[sweep]] with experiment = "NAME"')
    starts = [at for at, (_, line) in enumerate(lines) if _SWEEP_HEADER.match(line)]
    if len(starts) != len(tables):  # written inline
        starts = [0] * len(tables)
    return common, [
        _Table.of(path, raw, lines[at:]) for raw, at in zip(tables, starts, strict=True)
    ]


def _read_text(path: Path) -> str:
    try:
        return read_text(path, MAX_BYTES, is_strict=True).replace("\N{NO-BREAK SPACE}", " ")
    except NotText as error:
        raise BadInput(f"{path}:{error.line}: {error}") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
