"""Columns that are worked out on reading, so that stored runs gain from better rules."""

from analysis.scores import score_v6
from quiclab.store import Store, StoredCell, StoredTrial


def read_trials(store: Store, cell: StoredCell) -> list[StoredTrial]:
    trials = store.trials(cell.id)
    for trial in trials:
        if "tti_s" in trial.metrics and "form_factor" in cell.factors:
            trial.metrics["score_v6"] = score_v6([trial.metrics], cell.factors["form_factor"])
    return trials
