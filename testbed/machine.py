"""Getting this machine ready for a plan: its programs, and the back ends that its kernel allows."""

import dataclasses
from collections.abc import Collection

from quiclab import components
from quiclab.errors import BadInput, LabError, suggest
from quiclab.programs import Program
from quiclab.trial import Options
from topologies import kernel
from topologies.link.userspace import EMULATOR


def check_named_programs(options: Options, used: Collection[Program]) -> None:
    """A binary that nothing would run is a mistake, and the results would seem to be its own."""
    names = sorted({program.name for program in used if program.replaceable})
    for name in options.programs:
        if name not in names:
            way_out = suggest(name, names) if names else "leave it out"
            raise BadInput(f"--program {name}=...: this plan runs no such program; {way_out}")


def prepare(
    options: Options, programs: Collection[Program], may_install: bool
) -> tuple[Options, set[Program]]:
    """Installs what is missing. Returns the options with `auto` decided, and every program."""
    ours = [each.component for each in programs if each.name not in options.programs]
    components.ensure(["network", *filter(None, ours)], may_install=may_install)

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
