"""Draws the figures that an experiment declared. No mark ever mixes two cells."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, NullFormatter

from analysis.figures import congestion, pages, shares
from analysis.figures.blocking import blocking
from analysis.figures.drawing import (
    Drawing,
    Row,
    Style,
    by_label,
    cut_note,
    grid,
    named,
    series_rows,
    sheets,
    styles,
)
from analysis.figures.tail import tail
from analysis.labels import describe, distinguishing, format_value, name_of
from analysis.results import CellResult, ExperimentResult
from analysis.stats.groups import alike
from quiclab.engine.store import Store
from quiclab.experiment import Figure
from quiclab.trial import Status

_MOST_PANELS = 18
_SAMPLE_PANELS = 9  # of a figure that has more
_MOST_DOTS = 100  # for each cell
_COLUMN_INCHES, _AXIS_INCHES, _LETTER_INCHES = 3.33, 0.8, 0.08
_SMALL_TYPE: Any = dict.fromkeys(
    ("font.size", "axes.labelsize", "xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 8
)

_OTHER_KINDS = {
    "filmstrip": pages.filmstrip,
    "waterfall": pages.waterfall,
    "blocking": blocking,
    "tail": tail,
    "tradeoff": congestion.tradeoff,
    "capacity": congestion.capacity,
    "shares": shares.shares,
    "stacked": shares.stacked,
}


def draw_all(store: Store, experiment: ExperimentResult) -> Iterator[Drawing]:
    for declared in experiment.description["figures"]:
        figure = Figure(**declared)
        if figure.kind in _OTHER_KINDS:
            yield from _OTHER_KINDS[figure.kind](store, experiment, figure)
        elif _has_something_to_show(experiment, figure):
            painter = _Painter(store, experiment, figure)
            if painter.has_spread or not figure.optional:
                yield from painter.draw()


def draw_chosen(store: Store, experiment: ExperimentResult, x: str | None, y: str) -> list[Drawing]:
    """The figure that a reader asked for, as wide as a paper's column."""
    hue = [e for e in dict.fromkeys(("client", experiment.contrast.column)) if e != x]
    free = experiment.columns_but(*hue)
    x = x or (free or experiment.columns or list(experiment.description["factors"]) or [""])[-1]
    hue = [each for each in experiment.columns if each in hue and each != x]
    hue = hue or [each for each in experiment.columns if each != x][:1]
    title = f"{experiment.metrics[y].label.partition(' (')[0] or name_of(y)} by {name_of(x)}"
    figure = Figure(f"{y}-by-{x}-column", title, "points", y, x, hue)
    with matplotlib.rc_context(_SMALL_TYPE):
        return list(_Painter(store, experiment, figure).draw(is_column=True))


def _has_something_to_show(experiment: ExperimentResult, figure: Figure) -> bool:
    if figure.optional and figure.x not in experiment.columns:
        return False
    trials = (trial for cell in experiment.measured for trial in cell.trials)
    is_always = figure.kind == "timeline" or figure.y == experiment.metric
    return any(is_always or trial.metrics.get(figure.y) is not None for trial in trials)


def _fullest(cells: Sequence[CellResult]) -> dict[str, Any]:
    return {
        key: value for cell in cells for key, value in cell.factors.items() if value is not None
    }


def _own(group: Sequence[CellResult], facets: Sequence[str]) -> list[CellResult]:
    """Without the cells that lack one of the panel's factors, and so stand in several panels."""
    whole = _fullest(group)
    return [
        e for e in group if all(e.factors.get(column) == whole.get(column) for column in facets)
    ]


def _label_places(axes: Axes, labels: Sequence[str], inches: float) -> None:
    """Upright if they would touch lying down, and only some if they would even then."""
    each_inches = (inches - _AXIS_INCHES) / len(labels)
    is_upright = _LETTER_INCHES * (1 + max(map(len, labels))) > each_inches
    every = math.ceil(2 * _LETTER_INCHES / each_inches)
    axes.set_xticks(range(0, len(labels), every), labels[::every], rotation=90 * is_upright)


class _Painter:
    def __init__(self, store: Store, experiment: ExperimentResult, figure: Figure) -> None:
        self.store, self.experiment, self.figure = store, experiment, figure
        cells = experiment.measured
        self.hue = [column for column in figure.hue if column in experiment.description["factors"]]
        self.x = figure.x
        if figure.kind != "timeline" and self.x not in experiment.columns:
            # With one value there, the axis is of more use to a factor that has no figure.
            taken = [*self.hue, *(each["x"] for each in experiment.description["figures"])]
            others = experiment.columns_but(*taken)
            self.x = "network" if "network" in others else others[-1] if others else self.x
        drawn = {*self.hue, self.x} - set(figure.split)
        rest = [{k: v for k, v in cell.factors.items() if k not in drawn} for cell in cells]
        facets = self._facets(rest)
        self.panels = {
            describe(_fullest(group), facets): group
            for group in alike(cells, facets, list(filter(None, drawn)), experiment.optional)
        }
        self.has_spread = True
        if figure.optional or figure.kind == "boxes":
            # Where a plan is not a full product, other figures show the cells with one `x`.
            spread = {
                title: group
                for title, group in self.panels.items()
                if len(by_label(_own(group, facets), [figure.x or ""])) > 1
            }
            self.panels, self.has_spread = spread or self.panels, bool(spread)
        shown = {cell for group in self.panels.values() for cell in group}
        self.cells = [cell for cell in cells if cell in shown]
        self.styles = styles(self.cells, self.hue)
        self.is_marked = self.has_stalls = False

    def _facets(self, rest: list[dict[str, Any]]) -> list[str]:
        found = distinguishing(rest, self.experiment.optional)
        columns = [column for column in found if column in self.experiment.columns]
        return list(dict.fromkeys([*columns, *(c for c in self.figure.split if c in rest[0])]))

    def draw(self, *, is_column: bool = False) -> Iterator[Drawing]:
        count = len(self.panels) if len(self.panels) <= _MOST_PANELS else _SAMPLE_PANELS
        shown = list(self.panels.items())[:count]
        across = 1 if is_column else 2 if count == 4 else min(count, 3)
        width, *heights = (
            (_COLUMN_INCHES, 1.8, 0.8) if is_column else (max(7, 3.9 * across), 2.85, 0.9)
        )
        is_points = self.figure.kind != "timeline"
        sharing = {"sharey": True, "sharex": count <= 4 and not is_points}
        label = self.figure.y_label or self.experiment.description["metrics"].get(self.figure.y, "")
        for sheet in sheets(shown, across, *heights):
            canvas, panels = grid(len(sheet), across, width, *heights, **sharing)
            data: list[Row] = []
            for axes, (title, cells) in zip(panels, sheet, strict=True):
                axes.set_title(textwrap.fill(title, 40))
                if is_points:
                    self._points(axes, cells, width / across)
                    data += map(self._datum, cells)
                else:
                    data += self._timeline(axes, cells)
            if not data:
                continue
            if is_points:
                self._scale(panels[0], [cell for _, cells in shown for cell in cells])
            else:
                panels[0].set_ylim(bottom=0)
            canvas.supylabel(textwrap.fill(label, int(13 * canvas.get_figheight())))
            self._legend(canvas, is_points)
            yield Drawing(self.figure, canvas, self._caption(is_points, count), data)

    def _datum(self, cell: CellResult) -> Row:
        y, summary = self.figure.y, cell.summary(self.figure.y)
        low, high = (summary and summary.interval) or (None, None)
        return named(self.experiment, cell) | {
            "n": summary.n if summary else 0,
            "failed": cell.count(Status.FAILED),
            y: summary and summary.median,
            f"{y}_low": low,
            f"{y}_high": high,
            "is_lower_bound": bool(summary and summary.median_is_bound),
        }

    def _caption(self, is_points: bool, shown: int) -> str:
        if self.figure.kind == "boxes":
            caption = "Boxes span the quartiles, and whiskers up to 1.5 times as far beyond them."
        elif is_points:
            caption = "Medians with their 95 % intervals; each faint dot is one trial."
        else:
            caption = "For each cell, the trial at the median."
            caption += f" A vertical line marks the {self.figure.mark}." if self.is_marked else ""
            caption += " Shaded spans are stalls." if self.has_stalls else ""
        caption += cut_note(shown, len(self.panels), "panels")
        cells = self.cells
        failed = sum(cell.count(Status.FAILED) for cell in cells)
        caption += f" {failed} of {sum(len(cell.trials) for cell in cells)} trials failed"
        counted = "; ✗ counts them, and ↑ marks a median that is only a lower bound."
        return caption + (counted if failed and is_points else ".")

    def _legend(self, canvas: Canvas, is_points: bool) -> None:
        handles = [
            Line2D([], [], label=label, marker=style.marker if is_points else "", **style.line)
            for label, style in self.styles.items()
            if label
        ]
        if handles:
            longest_inches = 0.9 + 0.075 * max(map(len, self.styles))
            count = max(1, min(len(handles), int(canvas.get_figwidth() / longest_inches)))
            canvas.legend(handles=handles, loc="outside upper center", ncols=count, handlelength=3)

    def _points(self, axes: Axes, cells: list[CellResult], inches: float) -> None:
        x = self.x or ""
        places = list(dict.fromkeys(cell.factors.get(x) for cell in self.cells))
        is_numeric = all(type(place) in (int, float) for place in places)
        is_joined = is_numeric and self.figure.kind == "points"
        places = sorted(places, key=float) if is_numeric else places  # type: ignore[arg-type]
        width = 0.15 if is_joined else 0.75  # joined by lines, points far apart suggest a gap
        for label, group in by_label(cells, self.hue).items():
            style = self.styles[label]
            shift = ((list(self.styles).index(label) + 0.5) / len(self.styles) - 0.5) * width
            medians = sorted(
                (at, median)
                for cell in group
                for at in [places.index(cell.factors.get(x)) + shift]
                if (median := self._point(axes, cell, at, style)) is not None
            )
            if is_joined and medians:
                axes.plot(*zip(*medians, strict=True), linewidth=1, **style.line)
        _label_places(axes, [format_value(x, place)[-24:] for place in places], inches)
        axes.set(xlabel=name_of(x), xlim=(-0.5, len(places) - 0.5))
        axes.grid(visible=False, axis="x")
        for value in self.figure.bands:
            axes.axhline(value, color="0.5", linewidth=0.8, linestyle=":")
            axes.add_artist(
                Rectangle(
                    (-1, value), len(places) + 2, 1e4, color="0.5", alpha=0.1, in_layout=False
                )
            )

    def _values(self, cell: CellResult) -> list[float]:
        return [value * self.figure.y_scale for value in cell.values(self.figure.y)]

    def _point(self, axes: Axes, cell: CellResult, at: float, style: Style) -> float | None:
        summary, scale = cell.summary(self.figure.y), self.figure.y_scale
        if failed := cell.count(Status.FAILED):
            text = f"✗{failed}" + ("↑" if summary and summary.median_is_bound else "")
            where = axes.get_xaxis_transform()
            axes.text(
                at,
                0.99,
                text,
                color=style.colour,
                transform=where,
                ha="center",
                va="top",
                size="small",
            )
        if summary is None:
            return None
        values = self._values(cell)
        dots = values[:_MOST_DOTS]
        axes.plot([at] * len(dots), dots, ".", color=style.colour, alpha=0.3)
        if self.figure.kind == "boxes":
            self._box(axes, values, at, style)
            return summary.median * scale
        if summary.interval:
            low, high = (end * scale for end in summary.interval)
            axes.vlines(at, low, max(values) if math.isinf(high) else high, color=style.colour)
        axes.plot(at, summary.median * scale, style.marker, color=style.colour)
        return summary.median * scale

    def _box(self, axes: Axes, values: list[float], at: float, style: Style) -> None:
        lines = {"color": style.colour, "linewidth": 1}
        axes.boxplot(
            values,
            positions=[at],
            widths=0.62 / len(self.styles),
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": (style.colour, 0.3), "edgecolor": style.colour},
            medianprops=lines | {"linewidth": 2},
            whiskerprops=lines,
            capprops=lines,
            flierprops={"marker": ".", "markeredgecolor": style.colour},
        )

    def _scale(self, axes: Axes, cells: list[CellResult]) -> None:
        values = [value for cell in cells for value in self._values(cell)]
        if values and min(values) > 0 and max(values) > 30 * min(values):
            axes.set_yscale("log")
            few_decades = max(values) < 1000 * min(values)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(NullFormatter())
            axes.set_ylim(top=max(values) * (max(values) / min(values)) ** 0.12)
        elif values and min(values) >= 0 < max(values):
            axes.set_ylim(0, max(axes.get_ylim()[1], max(values) * 1.15))

    def _timeline(self, axes: Axes, cells: list[CellResult]) -> list[Row]:
        data: list[Row] = []
        for cell in cells:
            trial = cell.typical(self.experiment.metric)
            if trial is None:
                continue
            style = self.styles[describe(cell.factors, self.hue)]
            lines = self.store.series(trial.trial, self.figure.y)
            data += series_rows(self.experiment, cell, lines)
            for points in filter(None, lines.values()):
                # A small file arrives all at once, and one point alone makes no line.
                times, values = zip(*[[0, 0]] * (len(points) == 1), *points, strict=True)
                axes.plot(
                    times,
                    [value * self.figure.y_scale for value in values],
                    drawstyle=self.figure.steps,
                    color=style.colour,
                    linestyle=style.dashes if len(lines) == 1 else "-",
                    linewidth=1.5 if len(lines) == 1 else 0.6,
                    marker="." * (len(points) == 1),
                    markevery=[-1],
                )
            for start_s, length_s in self.store.attachment(trial.trial, "stalls"):
                self.has_stalls = True
                axes.axvspan(
                    start_s, start_s + length_s, color=style.colour, alpha=0.2, linewidth=0
                )
            events = self.store.evidence(trial.trial).events
            if self.figure.mark in events:
                self.is_marked = True
                axes.axvline(events[self.figure.mark], color="0.35", linewidth=0.7)
        axes.set_xlabel("Time since the first packet (s)")
        axes.update_datalim([(0, 0)])
        return data
