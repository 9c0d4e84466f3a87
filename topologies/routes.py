"""Shortest paths between hosts. Switches are left out: hosts on one are neighbours."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from topologies.nodes import Host


class Hop(NamedTuple):
    interface: Any  # Mininet's
    neighbour: Host


def neighbours(interface: Any) -> Iterator[Host]:
    seen, waiting = {interface.node}, deque([interface])
    while waiting:
        near = waiting.popleft()
        node = (near.link.intf2 if near.link.intf1 is near else near.link.intf1).node
        if node not in seen:
            seen.add(node)
            if isinstance(node, Host):
                yield node
            else:
                waiting.extend(port for port in node.intfList() if port.link)


def first_hops(host: Host) -> dict[Host, Hop]:
    """For each host that this one can reach."""
    hops: dict[Host, Hop] = {}
    waiting = deque([host])
    while waiting:
        here = waiting.popleft()
        for interface in here.intfList():
            for there in neighbours(interface):
                if there is not host and there not in hops:
                    hops[there] = hops.get(here) or Hop(interface, there)
                    waiting.append(there)
    return hops
