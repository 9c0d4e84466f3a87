"""How long a plan would take on each clock."""

import random
from collections.abc import Sequence

from quiclab.engine import admission
from quiclab.plan import PlannedCell, why_not_virtual
from quiclab.trial import Cost

_BOOT_S = 3.0
# Starting a program and each system call cost more in User-Mode Linux.
_SETUP_TIMES, _TIMED_TIMES = 3.0, 3.0
_MOST_CELLS = 2000  # that are asked for their cost; they stand for the rest


def estimates_s(cells: Sequence[PlannedCell], jobs: int | None, clock: str) -> dict[str, float]:
    asked = random.Random(0).sample(cells, min(len(cells), _MOST_CELLS))
    scale = len(cells) / max(len(asked), 1)
    costs = [(each.experiment.cost(each.cell), scale * each.runs) for each in asked]
    found = {"real": admission.estimate_s(costs, jobs)}
    if clock == "virtual" or not any(why_not_virtual(e.experiment, e.cell) for e in asked):
        cpu_s = [(_virtual_s(cost), count) for cost, count in costs]
        kernels = min(jobs or admission.cores(), admission.cores())
        shared_s = sum(each_s * count for each_s, count in cpu_s) / kernels
        found["virtual"] = _BOOT_S + max([shared_s, *(each_s for each_s, _ in cpu_s)])
    return found


def _virtual_s(cost: Cost) -> float:
    return _SETUP_TIMES * cost.setup_cpu_s + _TIMED_TIMES * cost.measured_cpu_s
