"""A congestion control's use of the link: against its queueing delay, and over time."""

import textwrap
from collections.abc import Callable, Iterator

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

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
from analysis.labels import describe
from analysis.results import CellResult, ExperimentResult
from quiclab.engine.store import Store
from quiclab.experiment import Figure
from quiclab.trial import Status

_MOST_PANELS = 32
_DELAYS = "queue_delay_ms", "queue_p95_ms"

Paint = Callable[[Axes, CellResult, Style], list[Row]]


def _sheets(
    experiment: ExperimentResult,
    figure: Figure,
    paint: Paint,
    caption: str,
    labels: tuple[str, str],
) -> Iterator[Drawing]:
    cells = [each for each in experiment.measured if each.values("link_use_pct")]
    hue = [each for each in figure.hue if each in experiment.columns] or ["protocol"]
    groups, looks = by_label(cells, experiment.columns_but(*hue)), styles(cells, hue)
    shown, across = list(groups.items())[:_MOST_PANELS], min(len(groups), 4)
    for sheet in sheets(shown, across, 2.1, 0.9):
        canvas, panels = grid(
            len(sheet), across, max(7, 2.9 * across), 2.1 if shown[1:] else 3, 0.9
        )
        data: list[Row] = []
        for axes, (title, group) in zip(panels, sheet, strict=True):
            axes.set_title(textwrap.fill(title.removeprefix("scenario "), 34))
            for cell in group:
                data += paint(axes, cell, looks[describe(cell.factors, hue)])
            axes.set(xlim=(0, None), ylim=(0, 1.08 * axes.get_ylim()[1]))
        handles = [
            Line2D([], [], label=e, marker=own.marker, **own.line) for e, own in looks.items()
        ]
        canvas.legend(handles=handles, loc="outside upper center", ncols=min(len(handles), 5))
        canvas.supxlabel(labels[0])
        canvas.supylabel(labels[1])
        yield Drawing(figure, canvas, caption + cut_note(len(shown), len(groups), "panels"), data)


def tradeoff(_: Store, experiment: ExperimentResult, figure: Figure) -> Iterator[Drawing]:
    def paint(axes: Axes, cell: CellResult, style: Style) -> list[Row]:
        summaries = {name: cell.summary(name) for name in (figure.y, *_DELAYS)}
        found = {name: each.median if each else None for name, each in summaries.items()}
        use, usual, high = found.values()
        if use is None or usual is None or high is None:
            return []
        for trial in (each for each in cell.trials if each.status is Status.OK):
            axes.plot(
                trial.metrics.get(_DELAYS[0]) or 0,
                trial.metrics.get(figure.y) or 0,
                ".",
                color=style.colour,
                alpha=0.3,
            )
        axes.plot([usual, high], [use, use], marker=style.marker, markevery=[0], **style.line)
        axes.update_datalim([(0, 0), (1, 100)])
        return [named(experiment, cell) | found]

    caption = (
        "Up and to the left is better. A line runs from the median delay to the 95th percentile, "
        "and each faint dot is one trial."
    )
    return _sheets(
        experiment, figure, paint, caption, ("Queueing delay (ms)", "Use of the link (%)")
    )


def capacity(store: Store, experiment: ExperimentResult, figure: Figure) -> Iterator[Drawing]:
    def paint(axes: Axes, cell: CellResult, style: Style) -> list[Row]:
        if not (trial := cell.typical("link_use_pct")):
            return []
        for phase in store.evidence(trial.trial).phases if not axes.lines else ():
            rate_mbit = phase.capacity_bytes / (phase.end_s - phase.start_s) / 125_000
            axes.fill_between([phase.start_s, phase.end_s], rate_mbit, color="0.88", linewidth=0)
        lines = store.series(trial.trial, figure.y)
        for name, points in lines.items():
            width = 0.5 if "rival" in name else 1.4
            axes.step(*zip(*points, strict=True), where="pre", linewidth=width, **style.line)
        return series_rows(experiment, cell, lines)

    caption = (
        "For each cell, the trial at the median. Grey is each phase's mean capacity, "
        "and a thin line is the rival."
    )
    return _sheets(
        experiment, figure, paint, caption, ("Time since the first packet (s)", "Mbit/s")
    )
