"""Joins an experiment to the reader of its packets, which the testbed knows nothing of."""

import dataclasses
import functools
import math
from collections.abc import Collection
from pathlib import Path

from analysis import overheads, phases
from analysis.captures import writing
from analysis.explain.columns import METRICS
from analysis.explain.trial import explain
from quiclab.experiment import Experiment
from quiclab.trial import Status, Trial


def explained(experiment: Experiment) -> Experiment:
    """With the time budget's columns, if it has one. A user's own of the same name stay theirs."""
    if experiment.afterwards:
        return experiment
    own = {each.column for each in (*experiment.metrics, *experiment.factors)}  # type: ignore[attr-defined]
    has_budget = experiment.has_budget or "limited_by" in own
    added = [each for each in METRICS if has_budget and each.column not in own]
    added += phases.METRICS if experiment.has_phases else []
    added += overheads.METRICS if experiment.has_overheads else []
    reading = functools.partial(read_record, columns={each.column for each in added})
    return dataclasses.replace(
        experiment, metrics=[*experiment.metrics, *added], afterwards=reading
    )


def read_record(trial: Trial, folder: Path, columns: Collection[str] = ()) -> None:
    """Any captures go into the folder."""
    captures = trial.options.capture
    if not trial.packets or not ((record := trial.packets()).timed or captures):
        return
    traffic = explain(trial.outcome, record, columns, is_captured=bool(captures))
    if (
        traffic
        and traffic.clients
        and traffic.cut_s == math.inf
        and trial.outcome.status is Status.OK
    ):
        access_link = [each.is_access for each in record.links].index(True)
        if trial.outcome.evidence.phases:
            phases.record_phases(trial, traffic, access_link)
        if overheads.METRICS[0].column in columns:
            size_bytes, is_reliable = (
                trial.cell["size_bytes"],
                trial.outcome.evidence.has_reliable_tunnel,
            )
            trial.record(
                **overheads.overheads(traffic, access_link, size_bytes, is_reliable=is_reliable)
            )
    if traffic and "pcap" in captures:
        writing.write_captures(folder, record, traffic, record.timed[0] if record.timed else 0.0)
    if traffic and "qlog" in captures:
        writing.write_qlog(folder, traffic)
