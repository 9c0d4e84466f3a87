"""A plan from start to finish: install what it needs, fill its folder, write its report."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from analysis.export import write_trials_csv
from analysis.results import Results, load
from analysis.statistics import is_precise
from experiments.campaigns.settings import RunSettings
from quiclab import folder, provenance
from quiclab.admission import estimate_s
from quiclab.errors import LabError
from quiclab.lane import require_root
from quiclab.plan import PlannedCell, Request, make_plan
from quiclab.scheduler import Observer, Scheduler
from quiclab.store import Store, StoredTrial
from testbed.links import trace_digests
from testbed.machine import check_named_programs, choose_link, prepare, warn_of_rates


class Campaign:
    """Making one checks the input and touches nothing."""

    def __init__(self, name: str, requests: Sequence[Request], settings: RunSettings) -> None:
        self.settings = settings
        self.plan = make_plan(requests, settings.options)
        self.supported = [planned for planned in self.plan if not planned.unsupported]
        self.programs = {
            program for each in self.supported for program in each.experiment.programs(each.cell)
        }
        check_named_programs(settings.options, self.programs)
        self.options = choose_link(settings.options, (each.cell for each in self.supported))
        stamp = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
        self.out = settings.out or Path("results", f"{name}-{stamp}")

    def by_experiment(self) -> dict[str, list[PlannedCell]]:
        grouped: dict[str, list[PlannedCell]] = {}
        for planned in self.plan:
            grouped.setdefault(planned.experiment.name, []).append(planned)
        return grouped

    def estimate_s(self) -> float:
        costs = ((each.experiment.cost(each.cell), each.runs) for each in self.supported)
        return estimate_s(costs, self.settings.jobs)

    def measure(self, command: str, observer: Observer, *, may_install: bool = True) -> None:
        require_root()
        folder.require_usable(self.out)
        options, programs = prepare(self.options, self.programs, may_install)
        warn_of_rates(options, (each.cell for each in self.supported))
        inputs: dict[str, str] = {}
        for planned in self.supported:
            inputs |= dict(planned.experiment.prepare(planned.cell)) | trace_digests(planned.cell)
        with folder.claim(self.out), Store(self.out, create=True) as store:
            experiments = [cells[0].experiment for cells in self.by_experiment().values()]
            store.begin(
                provenance.settings(options, experiments, programs) | inputs,
                provenance.circumstances(command, self.settings.jobs),
                self.plan,
            )
            try:
                Scheduler(store, options, self.settings.jobs, _stop_rule, observer).run(self.plan)
            except (KeyboardInterrupt, LabError):
                with suppress(LabError):  # the disk may be what failed
                    write_trials_csv(store)
                raise
            write_trials_csv(store)

    def report(self) -> Results:
        # Imported only now: plotting libraries take seconds to load, and make every fork dearer.
        from analysis.report import write_report

        with Store(self.out) as store:
            results = load(store)
            write_report(store, results)
        return results


def _stop_rule(planned: PlannedCell, trials: Sequence[StoredTrial]) -> bool:
    assert planned.precision_pct is not None
    return is_precise(trials, planned.experiment.metrics[0].column, planned.precision_pct)
