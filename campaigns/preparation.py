"""Getting the machine that will run a plan ready for it."""

from collections.abc import Sequence
from typing import Any

from hosts.content import certificates
from quiclab.engine import provenance
from quiclab.engine.lane import require_root
from quiclab.experiment import Experiment
from quiclab.plan import PlannedCell
from quiclab.programs import Program
from quiclab.trial import Cell, Options
from testbed import machine, user_files
from testbed.network.links import trace_digests, trace_readings


def programs_of(cells: Sequence[PlannedCell]) -> set[Program]:
    return {program for each in cells for program in each.experiment.programs(each.cell)}


def inputs_of(experiment: Experiment, cell: Cell) -> dict[str, str]:
    """Makes what the cell needs, and returns a digest for each of the user's files among that."""
    certificates.warm_up()
    return {**experiment.prepare(cell), **trace_digests(cell), **trace_readings(cell)}


def get_ready(
    cells: Sequence[PlannedCell], options: Options, may_install: bool
) -> tuple[Options, dict[str, Any]]:
    """Returns the options with `auto` decided, and all that the results will depend on."""
    if not options.is_virtual:
        require_root()
    options, programs = machine.prepare(options, programs_of(cells), may_install)
    machine.warn_of_rates(options, (each.cell for each in cells))
    inputs = user_files.check((each.cell for each in cells), options)
    for planned in cells:
        inputs |= inputs_of(planned.experiment, planned.cell)
    experiments = {each.experiment.name: each.experiment for each in cells}.values()
    return options, provenance.settings(options, experiments, programs) | inputs
