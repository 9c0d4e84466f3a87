"""Import paths of earlier releases, and where their contents are now.

Users' scripts keep working through these. The project's own code uses the new paths.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from quiclab.components import ROOT

_MOVED_WHOLE = {
    "quiclab.engine": "admission attempt awake folder lane linux netlink pool provenance "
    "scheduler store",
    "testbed.instruments": "audit probe quota sampler tcp threads",
    "testbed.network": "flows links tunnel",
    "testbed.workloads": "overhead playback video",
    "analysis.stats": "groups pairs verdicts",
    "analysis.figures": "drawing ratio_map",
    "analysis.report": "caveats findings markup tables timelines",
}
MOVED = {
    **{
        f"{package.partition('.')[0]}.{name}": [f"{package}.{name}"]
        for package, names in _MOVED_WHOLE.items()
        for name in names.split()
    },
    "analysis.causes": ["analysis.explain.counters"],
    "analysis.changes": ["analysis.stats.compare"],
    "analysis.figure_files": ["analysis.figures.files"],
    "analysis.page_figures": ["analysis.figures.pages"],
    "analysis.share_figures": ["analysis.figures.shares"],
    "analysis.statistics": ["analysis.stats.medians"],
    "testbed.browsing": ["testbed.released", "testbed.workloads.browsing"],
    "testbed.calibration": ["testbed.tools.calibration"],
    "testbed.evidence": ["testbed.released", "testbed.checks"],
    "testbed.gauges": ["testbed.tools.traffic"],
    "testbed.handover": ["testbed.network.handover", "testbed.workloads.migration"],
    "testbed.interactive": ["testbed.tools.interactive"],
    "testbed.own_files": ["testbed.user_files"],
    "testbed.pages": ["testbed.workloads.page"],
    "testbed.sharing": ["testbed.workloads.fairness"],
    "testbed.transfer": ["testbed.released"],
    "testbed.wire": ["testbed.instruments.openings"],
}
_CAMPAIGNS = "experiments.campaigns"


def forward(*homes: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module whose names now live in these others."""

    def find(name: str) -> Any:
        if not name.startswith("__"):
            for home in map(importlib.import_module, homes):
                if name in vars(home):
                    return vars(home)[name]
        raise AttributeError(name)

    return find


def forward_names(home: str, *names: str) -> Callable[[str], Any]:
    """The same for a package, where any other name may be that of one of its modules."""

    def find(name: str) -> Any:
        if name not in names:
            raise AttributeError(name)
        return getattr(importlib.import_module(home), name)

    return find


def _homes(name: str) -> list[str]:
    if f"{name}.".startswith(f"{_CAMPAIGNS}."):
        return [name.removeprefix("experiments.")]
    return MOVED.get(name, [])


def _is_ours(folder: str) -> bool:
    return Path(folder).resolve().is_relative_to(ROOT)


class _Importer:
    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        # A user's own package may have the name of one of ours.
        if _homes(name) and any(map(_is_ours, path or ())):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None: ...

    def exec_module(self, module: ModuleType) -> None:
        first, *others = _homes(module.__name__)
        if others:
            vars(module)["__getattr__"] = forward(first, *others)
        else:  # the same module under both names, so that there is one of each class and registry
            sys.modules[module.__name__] = importlib.import_module(first)


def install() -> None:
    sys.meta_path.insert(0, _Importer())
