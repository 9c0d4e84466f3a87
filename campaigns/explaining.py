"""Joins an experiment to the reader of its packets, which the testbed knows nothing of."""

import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path

from analysis.explain import capture
from analysis.explain.columns import METRICS
from analysis.explain.trial import explain
from quiclab.engine.lane import KEPT
from quiclab.experiment import Experiment
from quiclab.trial import Trial


def explained(experiment: Experiment) -> Experiment:
    """With the time budget's columns, if it has one. A user's own of the same name stay theirs."""
    if isinstance(experiment.afterwards, Reading):
        return experiment
    own = {each.column for each in (*experiment.metrics, *experiment.factors)}  # type: ignore[attr-defined]
    has_budget = experiment.has_budget or "limited_by" in own
    added = [each for each in METRICS if has_budget and each.column not in own]
    reading = Reading({each.column for each in added}, experiment.afterwards)
    return dataclasses.replace(
        experiment, metrics=[*experiment.metrics, *added], afterwards=reading
    )


@dataclasses.dataclass(frozen=True)
class Reading:
    """What follows a trial: the experiment's own step, and then reading its record."""

    columns: Collection[str] = ()
    first: Callable[[Trial], None] = lambda trial: None

    def __call__(self, trial: Trial) -> None:
        self.first(trial)
        self.read(trial, KEPT)

    def read(self, trial: Trial, folder: Path) -> None:
        """Any captures go into the folder."""
        captures, outcome = trial.options.capture, trial.outcome
        if not trial.packets or not (trial.timed or captures):
            return
        record = trial.packets()
        traffic = explain(outcome, record, trial.timed, is_captured=bool(captures))
        found = outcome.evidence.get("packet_record", {}).pop("columns", {})
        outcome.metrics |= {name: value for name, value in found.items() if name in self.columns}
        if traffic and "pcap" in captures:
            capture.write_captures(folder, record, traffic, trial.timed[0] if trial.timed else 0.0)
        if traffic and "qlog" in captures:
            capture.write_qlog(folder, traffic)
