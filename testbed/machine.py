"""Getting this machine ready for a plan: its programs, and the back ends that its kernel allows."""

import dataclasses
import json
import platform
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from quiclab import components
from quiclab.errors import BadInput, LabError, suggest
from quiclab.programs import Program
from quiclab.trial import Cell, Options
from testbed.network import links
from testbed.scenario import Scenario
from topologies import kernel
from topologies.link.userspace import EMULATOR

VIRTUAL_KERNEL = Program("virtual kernel", "kernel", "linux", replaceable=False)
_SURE_MBIT = 200  # any machine that can run the lab is taken to hold this


def check_named_programs(options: Options, used: Collection[Program]) -> None:
    """A binary that nothing would run is a mistake, and the results would seem to be its own."""
    names = sorted({name for program in used if program.replaceable for name in program.names})
    for name in options.programs:
        if name not in names:
            way_out = suggest(name, names) if names else "leave it out"
            raise BadInput(f"--program {name}=...: this plan runs no such program; {way_out}")


def _scenarios(cells: Iterable[Cell]) -> Iterator[Scenario]:
    """A user's experiment need not have a network."""
    columns = {factor.column for factor in links.FACTORS}
    return (Scenario.of(cell) for cell in cells if columns <= cell.keys())


def choose_link(options: Options, cells: Iterable[Cell]) -> Options:
    """If one cell needs our emulator, all get it: a comparison never mixes back ends."""
    if options.is_virtual and options.link == "auto":  # for the same losses as on the real clock
        return dataclasses.replace(options, link="userspace")
    if options.link == "userspace":
        return options
    flag = next(filter(None, (each.beyond_netem for each in _scenarios(cells))), None)
    if flag and options.link == "netem":
        raise BadInput(f"--link netem can't do {flag}; use --link auto")
    return dataclasses.replace(options, link="userspace") if flag else options


def calibration_file(link: str) -> Path:
    return components.cache() / f"calibration-{link}.json"


def warn_of_rates(options: Options, cells: Iterable[Cell]) -> None:
    if options.is_virtual:
        return
    try:
        held_mbit = float(json.loads(calibration_file(options.link).read_text())["held_mbit"])
        known = f"this machine held {held_mbit:g} Mbit/s when it was calibrated"
    except (OSError, ValueError, KeyError):
        held_mbit, known = _SURE_MBIT, "`sudo quiclab calibrate` tells if this machine holds that"
    rates = (way.peak_mbit for each in _scenarios(cells) for way in each.directions)
    if (asked_mbit := max(rates, default=0)) > held_mbit:
        print(f"quiclab: a link asks for {asked_mbit:.4g} Mbit/s; {known}", file=sys.stderr)


def require_virtual_clock() -> None:
    if (processor := platform.machine()) != "x86_64":
        raise BadInput(
            f"--clock virtual needs User-Mode Linux, which runs only on x86-64, and this machine "
            f"is {processor}; use --clock real"
        )


def prepare(
    options: Options, programs: Collection[Program], may_install: bool
) -> tuple[Options, set[Program]]:
    """Installs what is missing. Returns the options with `auto` decided, and every program."""
    ours = [each.component for each in programs if not each.replacement(options.programs)]
    if options.is_virtual:
        require_virtual_clock()
        ours += [VIRTUAL_KERNEL.component, EMULATOR.component]
    components.ensure(["network", *filter(None, ours)], may_install=may_install)
    if options.is_virtual:
        own = {VIRTUAL_KERNEL, *[EMULATOR] * (options.link == "userspace")}
        return dataclasses.replace(options, datapath="kernel"), {*programs, *own}

    link = options.link
    if link != "userspace":
        obstacle = kernel.netem_obstacle()
        if obstacle and link == "netem":
            raise LabError(f"--link netem: this kernel can't ({obstacle}); use --link userspace")
        link = "userspace" if obstacle else "netem"
    used = set(programs)
    if link == "userspace":
        components.ensure(["emulator"], may_install=may_install)
        used.add(EMULATOR)
    datapath = "userspace" if kernel.datapath_obstacle() else "kernel"
    return dataclasses.replace(options, link=link, datapath=datapath), used
