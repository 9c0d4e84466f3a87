"""What this kernel can do, found by trying it in a lane."""

import functools
import platform
import re
from collections.abc import Callable
from pathlib import Path

from quiclab.engine.lane import in_lane
from quiclab.errors import LabError
from quiclab.process import run
from topologies.link.direction import Direction
from topologies.link.netem import Netem
from topologies.link.shape import End, Shape
from topologies.link.userspace import open_tap
from topologies.switches import tool


def _obstacle(attempt: Callable[[], object]) -> str | None:
    def work() -> str | None:
        try:
            attempt()
        except LabError as error:
            return str(error)
        return None

    return in_lane(work)


@functools.cache
def netem_obstacle() -> str | None:
    """Why the netem back end can't be used, or None if it can."""
    direction = Direction(10, 1, 1, "100p")
    return _obstacle(lambda: Netem(End("a", None), End("b", None), Shape(direction, direction)))


def tap_obstacle() -> str | None:
    """Why the userspace back end can't be used, or None if it can."""
    return _obstacle(lambda: open_tap(End("a", None), offloads=False))


@functools.cache
def datapath_obstacle() -> str | None:
    """Why Open vSwitch's kernel datapath can't be used, or None if it can."""
    return _obstacle(lambda: run([tool("ovs-dpctl"), "add-dp", "system@probe"]))


def has_ipv6() -> bool:
    return Path("/proc/sys/net/ipv6").exists()


def has_mptcp() -> bool:
    return Path("/proc/sys/net/mptcp").exists()


def has_udp_offloads() -> bool:
    """On a TAP device."""
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (6, 2)
