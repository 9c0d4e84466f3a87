"""A plan from start to finish: install what it needs, fill its folder, write its report."""

import datetime
import functools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from analysis.export import write_trials_csv
from analysis.results import Results, load
from analysis.stats.medians import is_precise
from campaigns.catalogue import source_of
from campaigns.preparation import get_ready, programs_of
from campaigns.settings import RunSettings
from campaigns.virtual.estimates import estimates_s
from campaigns.virtual.pool import pool_for
from quiclab.engine import folder, provenance
from quiclab.engine.lane import require_root
from quiclab.engine.scheduler import Observer, Scheduler
from quiclab.engine.store import Store, StoredTrial
from quiclab.errors import LabError, OutOfTime
from quiclab.plan import PlannedCell, Request, cells_of, make_plan, warn_of_idle_flags
from quiclab.trial import Options
from testbed.machine import check_named_programs, choose_link
from testbed.network.links import trace_readings


class Campaign:
    """Making one checks the input and touches nothing."""

    def __init__(
        self,
        name: str,
        requests: Sequence[Request],
        settings: RunSettings,
        plan: Sequence[PlannedCell] = (),
        until: float = math.inf,
    ) -> None:
        self.settings, self._requests, self._until = settings, requests, until
        self.plan = list(plan) or make_plan(requests, settings.options)
        self.supported = [planned for planned in self.plan if not planned.unsupported]
        if settings.options.programs:
            check_named_programs(settings.options, programs_of(self.supported))
        if settings.options.link == "netem":
            choose_link(settings.options, (each.cell for each in self.supported))
        if settings.options.is_virtual:
            for planned in {each.experiment.name: each for each in self.supported}.values():
                source_of(planned.experiment, "--clock virtual")
        stamp = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
        self.out = settings.out or Path("results", f"{name}-{stamp}")

    @functools.cached_property
    def options(self) -> Options:
        """With the back end that its cells need."""
        return choose_link(self.settings.options, (each.cell for each in self.supported))

    def warn_of_idle_flags(self) -> None:
        # A key at the top of a sweep file is in every request, and needs only one that uses it.
        groups: dict[tuple[int, ...], list[str]] = {}
        for name, text in dict.fromkeys(e for each in self._requests for e in each.values.items()):
            givers = (at for at, each in enumerate(self._requests) if each.values.get(name) == text)
            groups.setdefault(tuple(givers), []).append(name)
        for places, names in groups.items():
            requests = [self._requests[at] for at in places]
            plan = self.plan if len(places) == len(self._requests) else cells_of(requests)
            warn_of_idle_flags(names, ((each.experiment.factors, each.cell) for each in plan))

    def by_experiment(self) -> dict[str, list[PlannedCell]]:
        grouped: dict[str, list[PlannedCell]] = {}
        for planned in self.plan:
            grouped.setdefault(planned.experiment.name, []).append(planned)
        return grouped

    def trace_readings(self) -> dict[str, str]:
        if not any(name.startswith("trace-") for each in self._requests for name in each.values):
            return {}
        return {k: v for each in self.supported for k, v in trace_readings(each.cell).items()}

    def estimate_s(self) -> float:
        return self.estimates_s[self.settings.options.clock]

    @functools.cached_property
    def estimates_s(self) -> dict[str, float]:
        """By clock, for each that can run all that this plan would."""
        return estimates_s(self.supported, self.settings.jobs, self.settings.options.clock)

    def measure(self, command: str, observer: Observer, *, may_install: bool = True) -> None:
        if self.settings.cluster:
            self._measure_elsewhere(command, observer, may_install)
            return
        if not self.options.is_virtual:
            require_root()
        folder.require_usable(self.out)
        options, settings = get_ready(self.supported, self.options, may_install)
        with self._store() as store, self._filling(store, settings, command):
            jobs = self.settings.jobs
            pool = pool_for(self.supported, jobs, options, store.folder)
            Scheduler(store, options, jobs, _stop_rule, observer, pool).run(self.plan, self._until)

    def _measure_elsewhere(self, command: str, observer: Observer, may_install: bool) -> None:
        from campaigns.cluster.coordinator import ClusterScheduler, connect

        assert self.settings.cluster
        folder.require_usable(self.out)
        with (
            connect(self.settings.cluster, self.supported, self.options, may_install) as cluster,
            self._store() as store,
        ):
            settings = cluster.first_settings(store.settings() if store.has_trials() else {})
            with self._filling(store, settings, command):
                ClusterScheduler(cluster, store, self.options, _stop_rule, observer).run(self.plan)

    @contextmanager
    def _store(self) -> Iterator[Store]:
        with folder.claim(self.out), Store(self.out, create=True) as store:
            yield store

    @contextmanager
    def _filling(self, store: Store, settings: Mapping[str, Any], command: str) -> Iterator[None]:
        circumstances = provenance.circumstances(command, self.settings.jobs)
        store.begin(settings, circumstances | {"made_with": self._made_with()}, self.plan)
        if self.settings.retries_invalid:
            store.reopen_invalid(planned.id for planned in self.supported)
        try:
            yield
        except (KeyboardInterrupt, LabError, OutOfTime):
            with suppress(LabError):  # the disk may be what failed
                write_trials_csv(store)
            raise
        write_trials_csv(store)

    def _made_with(self) -> dict[str, Any]:
        """The user's own files and programs, which `rerun` needs again."""
        options, experiments = self.options, {e.experiment.name: e.experiment for e in self.plan}
        made = {
            "sources": {name: each.source for name, each in experiments.items() if each.source},
            "programs": dict(options.programs),
            "declared": list(map(asdict, options.declared)),
        }
        values = {
            value for each in self.supported for value in each.values if isinstance(value, str)
        }
        has_paths = any(os.path.exists(each) for each in values)  # noqa: PTH110 (never raises)
        return made | {"folder": str(Path.cwd())} if has_paths else made

    def report(self) -> Results:
        # Imported only now: plotting libraries take seconds to load, and make every fork dearer.
        from analysis.report.page import write_report

        with Store(self.out) as store:
            results = load(store)
            write_report(store, results)
        return results


def _stop_rule(planned: PlannedCell, trials: Sequence[StoredTrial]) -> bool:
    assert planned.precision_pct is not None
    return is_precise(trials, planned.experiment.metrics[0].column, planned.precision_pct)
