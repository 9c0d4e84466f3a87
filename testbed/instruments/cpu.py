"""What a host's programs cost in CPU time, with the work of its kernel. See docs/cost.md.

The kernel sends in a program's own time. But it receives, and sends what an acknowledgement lets
go, while the link hands it a frame. Our emulator counts that time for the receiving host.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from quiclab.process import Process
from topologies.link.userspace import Emulator
from topologies.nodes import Host

_REAPED_TICKS = slice(13, 15)  # among the fields of /proc/PID/stat after the name


def _process_s(process: int) -> float:
    """With the threads and the children that have ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b") ")[2].split()
        reaped_s = sum(map(int, fields[_REAPED_TICKS])) / os.sysconf("SC_CLK_TCK")
        return reaped_s + time.clock_gettime(~process << 3 | 2)  # as clock_getcpuclockid has it
    return 0.0


class Meter:
    def __init__(self, host: Host, *programs: Sequence[Process]) -> None:
        """More may be added to those lists later."""
        self._programs = programs
        ends = [(e.link, "down" if e is e.link.intf1 else "up") for e in host.intfList()]
        self._arrivals = [each for each in ends if isinstance(each[0].backend, Emulator)]
        self.is_whole = len(self._arrivals) == len(ends)  # elsewhere, receiving can't be told apart

    def used_s(self) -> float:
        members = (e for each in self._programs for program in each for e in program.members())
        receiving_ns = sum(link.counters()[way].receiving_ns for link, way in self._arrivals)
        return float(sum(map(_process_s, members)) + receiving_ns / 1e9)
