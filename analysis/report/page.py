"""report.html: one file that needs no network, and its figures and tables beside it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from analysis.derived import derived
from analysis.figures.declared import draw_all
from analysis.figures.drawing import Drawing, set_theme
from analysis.figures.files import file_name, save_all
from analysis.figures.forest import forest
from analysis.labels import describe
from analysis.report import markup, tables, timelines
from analysis.report.caveats import caveats
from analysis.report.findings import findings
from analysis.report.implementations import all_across, conditions, headline
from analysis.report.templates import page_template
from analysis.results import ExperimentResult, Results
from quiclab.engine.folder import replacing
from quiclab.engine.store import Store

_MOST_ROWS = 1500
_TEMPLATE = page_template("report.html.j2")


def write_report(store: Store, results: Results) -> None:
    # Without their numbers, so that disturbances of one kind are counted together.
    kinds = (
        re.sub(r"[\d.]+(%| s)", "…", reason.partition("\n")[0]) for _, reason in results.discarded
    )
    page = _TEMPLATE.render(
        tally=results.tally(),
        conclusions=[tables.Table(**each) for each in store.conclusions()],
        sections=[_section(store, experiment) for experiment in results.experiments],
        discarded=Counter(kinds).most_common(),
        audit=derived(store).audit,
        settings=store.settings(),
        invocations=store.invocations(),
        most_rows=_MOST_ROWS,
        chart=timelines,
    )
    for number, table in enumerate(store.conclusions(), 1):
        _save_table(store, f"conclusion-{number}", tables.Table(**table))
    with replacing(store.folder / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")


def _section(store: Store, experiment: ExperimentResult) -> dict[str, Any]:
    cells = [cell.factors for cell in experiment.measured]
    shared = {k: v for cell in cells for k, v in cell.items() if v is not None}
    constant = [column for column in shared if column not in experiment.columns]
    own_tables = tables.all_of(experiment)
    for table in own_tables:
        _save_table(store, f"{experiment.name}-{table.title}", table)
    return {
        "name": experiment.name,
        "summary": experiment.description["summary"],
        "conditions": describe(shared, constant),
        "findings": findings(experiment),
        "warnings": caveats(experiment),
        "figures": save_all(
            store.folder / "figures",
            experiment.name,
            _drawings(store, experiment),
            experiment.clock,
        ),
        "timelines": list(timelines.timelines(store, experiment)),
        "cells": len(cells),
        "tables": own_tables,
    }


def _drawings(store: Store, experiment: ExperimentResult) -> Iterator[Drawing]:
    set_theme()
    if compared := all_across(experiment):
        titles = [f"{conditions(experiment, e)}\n{headline(experiment, e)}" for e in compared]
        yield forest(experiment, list(zip(titles, compared, strict=True)))
    yield from draw_all(store, experiment)


def _save_table(store: Store, name: str, table: tables.Table) -> None:
    for ending, write in ("md", markup.markdown), ("tex", markup.latex):
        with replacing(store.folder / "tables" / f"{file_name(name)}.{ending}") as draft:
            draft.write_text(write(table), encoding="utf-8")
