"""Sweep files: common settings, then a [[sweep]] table for each experiment. See docs/sweeps.md."""

import dataclasses
import difflib
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path

from campaigns import settings
from campaigns.catalogue import find
from campaigns.files.toml_file import Table
from hosts.declared import Declaration
from quiclab.errors import BadInput
from quiclab.experiment import Experiment, parse_flag
from quiclab.plan import Request
from quiclab.units import as_text

_SETTINGS = settings.PER_RUN | settings.PER_EXPERIMENT
# Its programs, its sweeps, and the texts at its top.
_Contents = tuple[tuple[Declaration, ...], list[Request], dict[str, str]]


class _Table(Table):
    def refuse_misspelt(self, key: str, written: str) -> None:
        for name in difflib.get_close_matches(key, self.values, n=1, cutoff=0.7):
            with self.at(name):
                raise BadInput(f"{name} is not a key here; did you mean {written}?")

    def require_known(self, known: Collection[str]) -> None:
        for name in (
            each for each in self.values if each in settings.PER_RUN and each not in known
        ):
            with self.at(name):
                raise BadInput(f"{name} holds for the whole file; put it above the first [[sweep]]")
        super().require_known(known)

    def texts(self, experiment: Experiment | None) -> dict[str, str]:
        """The settings and this experiment's factors, each checked where its line is known."""
        factors = {factor.name: factor for factor in experiment.factors} if experiment else {}
        texts = {}
        for name in [name for name in self.values if name in factors or name in _SETTINGS]:
            texts[name] = as_text(self.values[name])
            with self.at(name):
                if name in factors:
                    factors[name].values(texts[name])
                else:
                    parse_flag(name, texts[name], _SETTINGS[name].parse)
                if name == "preset" and experiment:
                    experiment.preset(texts[name].strip().lower())
        return texts


def read(path: Path, overrides: Mapping[str, str]) -> tuple[list[Request], settings.RunSettings]:
    """`overrides` are flags given beside the file, and win over it."""
    if not (common := _Table.read(path)).tables("sweep"):
        common.refuse_misspelt("sweep", "[[sweep]]")
        raise BadInput(f'{path} has nothing to run; add a [[sweep]] with experiment = "NAME"')
    declared, requests, own = _read(common, overrides)
    return requests, with_file(settings.run_settings(own | dict(overrides)), path, declared)


def read_with_programs(path: Path, overrides: Mapping[str, str]) -> _Contents:
    """For a file that need not have a sweep."""
    return _read(_Table.read(path), overrides)


def _read(common: _Table, overrides: Mapping[str, str]) -> _Contents:
    sweeps, declared = common.tables("sweep"), _declarations(common, overrides)
    experiments = [_experiment(sweep, common, declared) for sweep in sweeps]
    names = [[factor.name for factor in experiment.factors] for experiment in experiments]
    anywhere = dict.fromkeys(name for factors in names for name in factors)
    common.require_known([*anywhere, *_SETTINGS, "experiment", "exclude", "sweep"])
    for rule in common.tables("exclude"):
        rule.require_known(anywhere)

    requests = []
    for sweep, experiment, factors in zip(sweeps, experiments, names, strict=True):
        sweep.require_known([*factors, *settings.PER_EXPERIMENT, "experiment", "exclude"])
        for rule in sweep.tables("exclude"):
            rule.require_known(factors)
        shared = [rule for rule in common.tables("exclude") if set(rule.values) <= set(factors)]
        exclude = tuple(rule.texts(experiment) for rule in shared + sweep.tables("exclude"))
        texts = common.texts(experiment) | sweep.texts(experiment) | dict(overrides)
        requests.append(settings.request(experiment, texts, exclude))
    return declared, requests, common.texts(experiments[0] if sweeps else None)


def read_declarations(path: Path, flags: Mapping[str, str]) -> tuple[Declaration, ...]:
    """Only the file's own programs, which it then needs nothing beside."""
    declared = _declarations(_Table.read(path), flags)
    if not any(each.kind == "server" for each in declared):
        raise BadInput(f"{path} declares no server; add a [server.NAME] table")
    return declared


def with_file(
    chosen: settings.RunSettings, path: Path, declared: tuple[Declaration, ...]
) -> settings.RunSettings:
    """A --program that names a declared one is in that declaration by now."""
    names = {each.name for each in declared}
    others = {k: v for k, v in chosen.options.programs.items() if k not in names}
    options = dataclasses.replace(chosen.options, programs=others)
    return dataclasses.replace(chosen, options=options, files=(path,))


def _declarations(common: _Table, flags: Mapping[str, str]) -> tuple[Declaration, ...]:
    """Takes the [client.NAME] and [server.NAME] tables out, which leaves those keys to factors."""
    moved = {}
    if text := flags.get("program", as_text(common.values.get("program", ""))):
        with nullcontext() if "program" in flags else common.at("program"):
            moved = parse_flag("program", text, _SETTINGS["program"].parse)
    found = []
    for kind in ("client", "server"):
        tables = common.values.pop(kind) if isinstance(common.values.get(kind), dict) else {}
        for name, table in tables.items():
            with common.at(name):
                found.append(Declaration.of(kind, name.lower(), table, common.path.parent, moved))
    return tuple(found)


def _experiment(sweep: _Table, common: _Table, declared: tuple[Declaration, ...]) -> Experiment:
    table = common if "experiment" in common.values.keys() - sweep.values.keys() else sweep
    if "experiment" not in table.values:
        table.refuse_misspelt("experiment", "experiment")
    with table.at("experiment"):
        if not isinstance(table.values.get("experiment"), str):
            raise BadInput('each [[sweep]] needs one experiment = "NAME"')
        return find(table.values["experiment"], table.path.parent, declared)
