"""Mininet's hosts and switches, driven by checked argv lists instead of through their shells."""

import fcntl
import functools
import os
import re
import socket
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

from mininet import node

from quiclab.engine import linux
from quiclab.process import run

_SIOCSIFFLAGS = 0x8914


class Host(node.Host):  # type: ignore[misc]
    isSetup = True  # skips Mininet's search for programs that we never call

    @functools.cached_property
    def network(self) -> int:
        """A descriptor of its network namespace."""
        return os.open(f"/proc/{self.pid}/ns/net", os.O_RDONLY)

    @property
    def mac(self) -> str:
        """One for all its interfaces, so that neighbour entries hold after a move."""
        octets = self.params["ip"].split(".")
        return "02:00:" + ":".join(f"{int(octet):02x}" for octet in octets)


class Switch(node.OVSSwitch):  # type: ignore[misc]
    isSetup = True
    network = None  # the lane's own namespace

    def bridge(self) -> None:
        """As a plain Linux bridge, for layouts that need no OpenFlow."""
        name = f"bridge{int(self.dpid, 16)}"
        ports = [f"link set {port.name} master {name} up" for port in self.intfList() if port.link]
        ip(None, [f"link add name {name} up type bridge mcast_snooping 0", *ports])


def ip(network: int | None, commands: Iterable[str]) -> None:
    run(["ip", "-batch", "-"], network, "\n".join(commands) + "\n")


def tc(network: int | None, commands: Iterable[str]) -> None:
    run(["tc", "-batch", "-"], network, "\n".join(commands) + "\n")


def set_down(network: int | None, interface: str) -> None:
    """At once; starting `ip` takes a few packets' time."""
    with linux.inside(network), socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16s24x", interface.encode()))


def sysctl(network: int | None, settings: Mapping[str, object]) -> None:
    """Only for settings under net/, which belong to a namespace and not to the machine."""
    with linux.inside(network):
        for name, value in settings.items():
            Path("/proc/sys/net", name).write_text(str(value))


def read_net(network: int | None, name: str) -> str:
    with linux.inside(network):
        return Path("/proc/thread-self/net", name).read_text()


def open_sockets(host: Host) -> set[str]:
    """Which of TCP and UDP have a socket in use on this host."""
    tables = read_net(host.network, "sockstat")
    if Path("/proc/net/sockstat6").exists():
        tables += read_net(host.network, "sockstat6")
    return set(re.findall(r"^(TCP|UDP)6?: inuse [1-9]", tables, re.MULTILINE))
