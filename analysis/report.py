"""report.html: one file that needs no network, and the figures beside it."""

import base64
import re
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from analysis import tables
from analysis.caveats import caveats
from analysis.drawing import Drawing
from analysis.figures import draw_all
from analysis.labels import describe
from analysis.results import ExperimentResult, Results
from quiclab.folder import replacing
from quiclab.store import Store

_MOST_ROWS = 1500
_TEMPLATE = jinja2.Template(
    Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(store: Store, results: Results) -> None:
    # Without their numbers, so that disturbances of one kind are counted together.
    kinds = (
        re.sub(r"[\d.]+(%| s)", "…", reason.partition("\n")[0]) for _, reason in results.discarded
    )
    page = _TEMPLATE.render(
        tally=results.tally(),
        sections=[_section(store, experiment) for experiment in results.experiments],
        discarded=Counter(kinds).most_common(),
        settings=store.settings(),
        invocations=store.invocations(),
        most_rows=_MOST_ROWS,
    )
    with replacing(store.folder / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")


def _section(store: Store, experiment: ExperimentResult) -> dict[str, Any]:
    cells = [cell.factors for cell in experiment.measured]
    shared = {k: v for cell in cells for k, v in cell.items() if v is not None}
    constant = [column for column in shared if column not in experiment.columns]
    return {
        "name": experiment.name,
        "summary": experiment.description["summary"],
        "conditions": describe(shared, constant),
        "warnings": caveats(experiment),
        "figures": [_save(store, experiment, drawing) for drawing in draw_all(store, experiment)],
        "tables": tables.all_of(experiment),
    }


def _save(store: Store, experiment: ExperimentResult, drawing: Drawing) -> dict[str, Any]:
    name = re.sub(r"[^\w-]", "_", f"{experiment.name}-{drawing.figure.name}")
    path = store.folder / "figures" / f"{name}.png"
    with replacing(path) as draft:
        drawing.canvas.savefig(draft, dpi=130)
    return {
        "title": drawing.figure.title,
        "caption": drawing.caption,
        "width": round(drawing.canvas.get_figwidth() * 96),
        "png": base64.b64encode(path.read_bytes()).decode(),
    }
