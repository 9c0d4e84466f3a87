"""What an experiment declares. Its flags, sweep-file keys and columns all derive from this."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Final, Literal, Self

from quiclab import units
from quiclab.errors import BadInput, suggest
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial, Value

FIXED_COLUMNS = ("trial", "experiment", "run", "seed", "status", "reason")
CLOSING_COLUMNS = ("timed_out", "tries", "started_at", "wall_s", "machine")
_ALL = "all"
AUTO: Final = "auto"  # as many runs as it takes to settle the comparisons

Runs = int | Literal["auto"]


@dataclass(frozen=True)
class Factor:
    """Something that a plan varies. `name` is its flag, `column` the same with its unit."""

    name: str
    column: str
    parse: Callable[[str], Value]
    default: str | None  # None: unset unless given
    help: str
    bare: str | None = None  # what the flag means without a value
    applies: Callable[[Cell], bool] | None = None  # where it doesn't, it is unset
    otherwise: Callable[[Cell], Value] | None = None  # a default that depends on the cell
    refines: str | None = None  # giving that factor also drops a preset's values for this one
    # For each value, what it stands for in other factors, unless the user gives those.
    implies: Mapping[str, Mapping[str, str]] = field(default_factory=dict, hash=False)
    # For the warning about a flag that changes nothing:
    matters: Callable[[Cell], bool] | None = None  # where it doesn't, it is set but has no effect
    needs: str = ""  # what it takes to have one
    warns_of_any_cell: bool = False  # even if others use it, since their comparison is then unfair
    # What `all` stands for. Of those, a plan keeps the cells that are supported.
    everything: Collection[str] = field(default=(), hash=False)
    # For an unsupported cell: a value with which it can be measured for the others' comparison.
    stand_in: Callable[[Cell], Value] | None = None
    needs_cpu_time: bool = False  # if it is set, and so the real clock
    is_random: bool = False  # if it is set, the trial's seed decides what befalls the packets
    # For a report's sentences, as it stands after "with": a format, or the words for each value.
    wording: str | Mapping[str, str] | None = field(default=None, hash=False)
    # Whether a value is the path of a user's file, which the results folder then keeps.
    is_file: Callable[[Any], bool] = field(default=lambda value: False)
    takes_one: bool = False  # value, in which a comma may stand

    @classmethod
    def among(
        cls, name: str, choices: Iterable[str], default: str | None, help: str, **more: Any
    ) -> Self:
        """A factor whose values are names."""
        column, about = name.replace("-", "_"), f"{', '.join(choices)}: {help}"
        return cls(name, column, units.choice(choices), default, about, **more)

    def values(self, text: str | None) -> list[Value]:
        """The distinct values in a comma list."""
        if text is None:
            return [None]
        words = [text] if self.takes_one else text.split(",")
        if not all(word.strip() for word in words):
            raise BadInput(f"--{self.name} {text}: a value is missing from this list")
        found: list[Value] = []
        for word in words:
            is_all = self._is_all(word)
            found += self.everything if is_all else [parse_flag(self.name, word, self.parse)]
        return list(dict.fromkeys(found))

    def unnamed(self, text: str) -> set[Value]:
        """The values that are in a comma list only as part of `all`."""
        named = [word for word in text.split(",") if not self._is_all(word)]
        return set(self.values(text)) - {value for word in named for value in self.values(word)}

    def _is_all(self, word: str) -> bool:
        is_all = bool(self.everything) and word.strip().lower() == _ALL
        return is_all and _ALL not in self.everything  # a user may have declared one of that name


def layered(factors: Mapping[str, Factor], *layers: Mapping[str, Any]) -> dict[str, Any]:
    """Texts by flag name: the defaults, then each layer over those before it."""
    texts: dict[str, Any] = {name: factor.default for name, factor in factors.items()}
    for layer in layers:
        refined = {name: each.default for name, each in factors.items() if each.refines in layer}
        texts |= refined | dict(layer)
    return texts


def with_implied(
    factors: Mapping[str, Factor], preset: Mapping[str, Any], given: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """`layered`, once for each value of the factors that stand for others."""
    texts = layered(factors, preset, given)
    names = [name for name, each in factors.items() if each.implies and texts[name]]
    for picks in itertools.product(*(factors[name].values(texts[name]) for name in names)):
        chosen = dict(zip(names, map(str, picks), strict=True))
        implied = {name: factors[name].implies.get(value, {}) for name, value in chosen.items()}
        # A preset's own values win over what it implies itself, and yield to what the user implies.
        below = (each for name, each in implied.items() if name not in given)
        above = (each for name, each in implied.items() if name in given)
        yield layered(factors, *below, preset, *above, given) | chosen


def applicable(factors: Iterable[Factor], cell: Cell) -> dict[str, Value]:
    """The cell with each factor unset where it doesn't apply."""
    kept = dict(cell)
    for factor in factors:
        if factor.applies and not factor.applies(kept):
            kept[factor.column] = None
        elif factor.otherwise and kept[factor.column] is None:
            kept[factor.column] = factor.otherwise(kept)
    return kept


def parse_flag(name: str, text: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise BadInput(f"--{name} {text.strip()}: {error}") from None


@dataclass(frozen=True)
class Per:
    """A preset's values that depend on another factor. `choose` gets a cell with only that one."""

    factor: str
    choose: Callable[[Cell], str]


Grid = Mapping[str, str | Per]


@dataclass(frozen=True)
class Preset:
    """Values by flag name, written as on the command line. Its plan is the union of its grids."""

    grids: Sequence[Grid]
    runs: Runs = AUTO


@dataclass(frozen=True)
class Metric:
    column: str
    label: str  # for an axis, with the unit
    ends_trial: bool = False  # as time_s does, so that a time-out is its lower bound
    better: Literal["lower", "higher"] | None = None  # None: it doesn't say
    bounds: tuple[float | None, float | None] = (None, None)  # of the values that it can have

    def __post_init__(self) -> None:
        is_silent = self.better is None and self.bounds == (None, None)
        if is_silent and self.column.endswith(("_s", "_ms")):
            object.__setattr__(self, "better", "lower")

    @classmethod
    def cost(cls, column: str, label: str, *, ends_trial: bool = False) -> Self:
        """A time, a count or an amount of which less is better."""
        return cls(column, label, ends_trial, "lower", (0, None))

    @classmethod
    def gain(cls, column: str, label: str, most: float | None = None) -> Self:
        return cls(column, label, better="higher", bounds=(0, most))

    @classmethod
    def amount(cls, column: str, label: str, most: float | None = None) -> Self:
        """Of which neither more nor less is better."""
        return cls(column, label, bounds=(0, most))


@dataclass(frozen=True)
class Figure:
    """Plain data, kept in the store, so that a report can be drawn without the experiment.

    `points` and `boxes` draw the metric `y` against the factor `x`; `timeline` draws the series
    whose names start with `y` from each cell's median trial. Colours follow `hue`. Every other
    factor that varies gets panels, so that no mark mixes cells. `filmstrip` and `waterfall` draw
    the attachment `y` of a page load.
    """

    name: str
    title: str
    kind: str
    y: str
    x: str | None = None
    hue: Sequence[str] = ("client", "protocol")
    y_label: str | None = None
    y_scale: float = 1.0
    mark: str | None = None  # an event in the trial's evidence, drawn as a vertical line
    optional: bool = False  # drawn only if `x` varies
    split: Sequence[str] = ()  # factors that get panels although they are in `hue`
    steps: Literal["steps-post", "steps-pre"] = "steps-post"  # a value holds after, or before
    bands: Sequence[float] = ()  # values of `y` at which the background gets darker


@dataclass(frozen=True)
class Contrast:
    """The factor whose values are compared in pairs: each with those before it in `order`."""

    column: str = "protocol"
    order: Sequence[str] = ("h1", "h2", "h3")


@dataclass(frozen=True)
class Experiment:
    """The first metric is the one that tables, comparisons and `--precision` go by."""

    name: str
    summary: str
    factors: Sequence[Factor]
    presets: Mapping[str, Preset]
    trial: Callable[[Trial], None]
    metrics: Sequence[Metric]
    figures: Sequence[Figure] = ()
    table: Sequence[str] = ()  # further metrics whose medians the tables show
    # Runs while planning: raises BadInput to refuse the plan, Unsupported to skip the cell.
    check: Callable[[Cell, Options], None] = field(default=lambda cell, options: None)
    programs: Callable[[Cell], Iterable[Program]] = field(default=lambda cell: ())
    cost: Callable[[Cell], Cost] = field(default=lambda cell: Cost())
    contrast: Contrast = field(default_factory=Contrast)
    source: str | None = None  # the file of a user's own, once it is loaded from there
    compared: Sequence[str] = ()  # further metrics that are compared across the contrast
    # Runs before any lane: makes what a cell needs, and returns a digest for each of its inputs.
    prepare: Callable[[Cell], Mapping[str, str]] = field(default=lambda cell: {})
    # What a trial takes on purpose, on top of its time limit. The watchdog allows for it.
    lasts_s: Callable[[Cell], float] = field(default=lambda cell: cell.get("duration_s") or 0)
    # What each cell has beside its factors. It is no column, and no part of the cell's id.
    implied: Callable[[Cell], Cell] = field(default=lambda cell: {})
    # Runs once the trial has its status and its programs have ended. Its files go in the folder.
    afterwards: Callable[[Trial, Path], None] | None = None
    has_budget: bool = False  # its columns; one with the metric `limited_by` has them anyway
    has_phases: bool = False  # the columns of each, which its trials name in their evidence
    has_overheads: bool = False  # the columns of a tunnel's inner and outer connections
    headline: str | None = None  # the metric that a report opens with, if not the first
    holds_together: bool = True  # its comparisons' intervals, or else each holds on its own

    def __post_init__(self) -> None:
        columns = [*FIXED_COLUMNS, *CLOSING_COLUMNS]
        columns += [factor.column for factor in self.factors]
        columns += [metric.column for metric in self.metrics]
        if twice := {column for column in columns if columns.count(column) > 1}:
            raise BadInput(f"experiment {self.name} has two columns called {min(twice)}")
        if "demo" not in self.presets or not self.metrics:
            raise BadInput(f"experiment {self.name} needs a preset called demo and a metric")

    def preset(self, name: str) -> Preset:
        if name not in self.presets:
            raise BadInput(
                f"--preset {name}: {self.name} has none such; {suggest(name, self.presets)}"
            )
        return self.presets[name]

    def optional_columns(self, cells: Iterable[Cell]) -> set[str]:
        """The factors for which being unset is a setting, and not a sign that they don't apply."""
        unset = [each for each in self.factors if None in each.values(each.default)]
        undecided = [each for each in unset if each.applies and not each.warns_of_any_cell]
        for cell in cells:
            undecided = [
                each
                for each in undecided
                if cell[each.column] is not None or not (each.applies and each.applies(cell))
            ]
        return {each.column for each in unset if each not in undecided}

    def describe(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "factors": {factor.column: factor.name for factor in self.factors},
            "metrics": {metric.column: metric.label for metric in self.metrics},
            "scales": {each.column: [each.better, each.bounds] for each in self.metrics},
            "wording": {each.column: each.wording for each in self.factors if each.wording},
            "figures": [asdict(figure) for figure in self.figures],
            "table": list(self.table),
            "compared": list(self.compared),
            "headline": self.headline,
            "random": [each.column for each in self.factors if each.is_random],
            "holds_together": self.holds_together,
            "contrast": asdict(self.contrast),
        }
