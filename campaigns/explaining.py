"""Joins an experiment to the reader of its packets, which the testbed knows nothing of."""

import dataclasses
import functools
from collections.abc import Callable, Collection

from analysis.explain import capture
from analysis.explain.columns import METRICS
from analysis.explain.trial import explain
from quiclab.engine.lane import KEPT
from quiclab.experiment import Experiment
from quiclab.trial import Trial


def explained(experiment: Experiment) -> Experiment:
    """With the time budget's columns if it downloads. A user's own of the same name stay theirs."""
    if getattr(experiment.afterwards, "func", None) is read_record:
        return experiment
    own = {each.column for each in (*experiment.metrics, *experiment.factors)}  # type: ignore[attr-defined]
    added = [each for each in METRICS if "limited_by" in own and each.column not in own]
    return dataclasses.replace(
        experiment,
        metrics=[*experiment.metrics, *added],
        afterwards=functools.partial(
            read_record, columns={each.column for each in added}, first=experiment.afterwards
        ),
    )


def read_record(
    trial: Trial, columns: Collection[str] = (), first: Callable[[Trial], None] | None = None
) -> None:
    if first:
        first(trial)
    captures, outcome = trial.options.capture, trial.outcome
    if not trial.packets or not (trial.timed or captures):
        return
    record = trial.packets()
    traffic = explain(outcome, record, trial.timed, is_captured=bool(captures))
    found = outcome.evidence.get("packet_record", {}).pop("columns", {})
    outcome.metrics |= {column: value for column, value in found.items() if column in columns}
    if traffic and "pcap" in captures:
        capture.write_captures(KEPT, record, traffic, trial.timed[0] if trial.timed else 0.0)
    if traffic and "qlog" in captures:
        capture.write_qlog(KEPT, traffic)
