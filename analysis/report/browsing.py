"""What the report's script needs to show each cell, and each trial when its dot is chosen."""

import itertools
import math
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import numpy

from analysis import plain
from analysis.explain.columns import BUDGET, Kind
from analysis.explain.packed import unpack
from analysis.figures.palette import BAND_COLOURS
from analysis.labels import format_number
from analysis.report.differences import median_budget
from analysis.report.stories import story
from analysis.results import CellResult, ExperimentResult, Results
from quiclab.engine.store import Store, StoredTrial
from quiclab.trial import Status

# The others' pages have their values, and the command that tells the rest.
MOST_STORIES, MOST_DRAWN = 2000, 400
_MOST_PACKETS = 400
_MOST_VALUES = 6


def browsing(store: Store, results: Results) -> dict[str, Any]:
    pages = {}
    for place, subject in enumerate(_by_interest(results)):
        page = pages[subject.trial.trial] = dict[str, Any]()
        if (store.folder / subject.page_name).exists():
            page["file"] = subject.page_name
        if place < MOST_STORIES:
            page["story"] = story.story(store, subject)
            page["budget"] = _parts(_spent(store, subject.trial.trial))
        if place < MOST_DRAWN:
            page |= _packets(store, subject.trial.trial)
    return {
        "experiments": [_experiment(store, each) for each in results.experiments],
        "pages": {trial: page for trial, page in pages.items() if page},
        "colours": list(BAND_COLOURS.values()),
        "command": shlex.join(["quiclab", "explain", str(store.folder)]),
    }


def _by_interest(results: Results) -> Iterator[story.Subject]:
    """In turn from each cell: what failed, its two extremes, and so on inwards."""

    def of_cell(experiment: ExperimentResult, cell: CellResult) -> list[story.Subject]:
        median = summary.median if (summary := cell.summary(experiment.metric)) else 0

        def distance(trial: StoredTrial) -> float:
            value: Any = trial.metrics.get(experiment.metric)
            is_timed = trial.status is Status.OK and isinstance(value, int | float)
            return abs(value - median) if is_timed else math.inf

        trials = sorted(cell.trials, key=distance, reverse=True)
        return [story.Subject(experiment, cell, each) for each in trials]

    cells = [of_cell(each, cell) for each in results.experiments for cell in each.measured]
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*cells)))


def _experiment(store: Store, experiment: ExperimentResult) -> dict[str, Any]:
    shown = [experiment.metric, *experiment.description["table"]][:_MOST_VALUES]
    shown = [each for each in shown if each in experiment.metrics]
    return {
        "labels": [experiment.metrics[each].label or each for each in shown],
        "words": list(story.budget_words(experiment).values()),
        "cells": [_cell(store, experiment, cell, shown) for cell in experiment.measured],
    }


def _cell(
    store: Store, experiment: ExperimentResult, cell: CellResult, shown: list[str]
) -> dict[str, Any]:
    summary, spent = cell.summary(experiment.metric), median_budget(cell)
    typical = cell.typical(experiment.metric)
    # The budget of a page or a video is one connection's, and says nothing of the whole.
    if not spent and typical and store.evidence(typical.trial).measures == "requests":
        spent = _spent(store, typical.trial)
    return {
        "label": plain.case(experiment, cell) or experiment.name,
        "typical": typical and typical.trial,
        "text": plain.median(experiment.metric, summary, "≥") if summary else "no result",
        "budget": _parts(spent),
        "trials": [
            [each.trial, each.reason, *(_value(each.metrics.get(column)) for column in shown)]
            for each in cell.trials
        ],
    }


def _value(value: object) -> object:
    if isinstance(value, float):
        return float(format_number(value).replace(",", ""))
    return value


def _spent(store: Store, trial: str) -> dict[str, float]:
    facts = store.evidence(trial).packet_record
    return facts.budget if facts else {}


def _parts(spent: Mapping[str, float] | None) -> list[float] | None:
    return [round(spent[each], 4) for each in BUDGET] if spent else None


def _packets(store: Store, trial: str) -> dict[str, Any]:
    """Those with data: when each left in ms, thousandths sent so far, 1 if resent, 2 if lost."""
    try:
        table = unpack(store.attachment(trial, "record.packets"))
        has_data = numpy.flatnonzero((table["kind"] > Kind.CONTROL) & (table["sent_s"] >= 0))
    except (ValueError, LookupError, TypeError):
        return {}
    rows = has_data[numpy.argsort(table["sent_s"][has_data], kind="stable")]
    marks = numpy.where(table["fate"][rows] > 1, 2, table["kind"][rows] > Kind.DATA)
    places = numpy.arange(len(rows))
    is_kept = places % (len(rows) // _MOST_PACKETS + 1) == 0
    is_kept |= (marks > 0) & ((marks > 0).cumsum() % ((marks > 0).sum() // _MOST_PACKETS + 1) == 0)
    is_new = table["kind"][rows] == Kind.DATA
    shares = 1000 * is_new.cumsum() / max(is_new.sum(), 1)
    columns = 1000 * table["sent_s"][rows], shares, marks
    return {"packets": numpy.array(columns)[:, is_kept].round().astype(int).T.tolist()}
