"""Builds a scenario's Mininet network in the current lane, with its names and routes."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mininet.net import Mininet

from quiclab import components, linux
from quiclab.lane import SCRATCH
from quiclab.process import SYSTEM_PATH
from quiclab.trial import Trial
from testbed.scenario import Scenario
from topologies import addresses
from topologies.baseline import BaselineTopo
from topologies.link import Shape, ShapedLink
from topologies.masque import TwoHopTopo
from topologies.migration import MigrationTopo, ProxyMigrationTopo, TwoHopMigrationTopo
from topologies.nodes import Host, Switch, ip, set_down, sysctl
from topologies.proxy import ProxyTopo
from topologies.routes import first_hops
from topologies.switches import Fabric

# By the number of hosts between client and origin: for a client that stays, and one that moves.
_TOPOLOGIES = [
    (BaselineTopo, MigrationTopo),
    (ProxyTopo, ProxyMigrationTopo),
    (TwoHopTopo, TwoHopMigrationTopo),
]

# A new namespace inherits several of these from the machine, so all are spelled out.
_KERNEL_SETTINGS = {
    "ipv4/tcp_no_metrics_save": 1,
    "ipv4/tcp_rmem": "4096 131072 6291456",
    "ipv4/tcp_wmem": "4096 16384 4194304",
    "ipv4/ip_unprivileged_port_start": 0,
    "ipv4/ip_forward": 0,
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
}


class _Net(Mininet):  # type: ignore[misc]
    def __init__(self) -> None:
        Mininet.inited = True  # or Mininet.init would raise the machine's sysctls
        super().__init__(host=Host, switch=Switch, link=ShapedLink, controller=None, build=False)

    def addHost(self, name: str, cls: Any = None, **params: Any) -> Host:
        host: Host = super().addHost(name, cls, **params)
        _silence_ipv6(host.network)
        return host


class Network:
    def __init__(self, scenario: Scenario, trial: Trial, aliases: Sequence[str] = ()) -> None:
        """`aliases` are further addresses of the host that answers the client."""
        self.scenario, self.aliases = scenario, list(aliases)
        os.environ["PATH"] = f"{components.folders()['network'] / 'bin'}:{SYSTEM_PATH}"
        _silence_ipv6(None)
        backend, seed = trial.options.link, trial.seed
        access = Shape(scenario.up, scenario.down, backend, seed)
        backhaul = scenario.backhaul and Shape(scenario.backhaul, scenario.backhaul, backend, seed)
        topology = _TOPOLOGIES[scenario.relays][scenario.mobile](access, backhaul)
        self.addresses: dict[str, str] = {
            name: topology.nodeInfo(name)["ip"] for name in topology.hosts()
        }
        _publish_names(self.addresses)  # before the hosts' shells copy our mounts

        self.mininet = _Net()
        self.mininet.buildFromTopo(topology)
        self.hosts: dict[str, Host] = {host.name: host for host in self.mininet.hosts}
        self.client, self.front = self.hosts["client"], self.hosts[scenario.front_name]
        self.access_links: list[ShapedLink] = [port.link for port in self.client.intfList()]
        for host in self.hosts.values():
            self._configure(host)
        self.unplugged: set[str] = set()
        self.fabric = None
        if scenario.mobile:
            ip(None, ["link set lo up"])  # for the controller
            self.fabric = Fabric(self.mininet.switches, trial.options.datapath)

    def _configure(self, host: Host) -> None:
        settings: dict[str, object] = dict(_KERNEL_SETTINGS)
        if self.scenario.stack.large_buffers:
            settings["ipv4/tcp_rmem"] = f"4096 131072 {self.scenario.buffer_bytes}"
            settings["ipv4/tcp_wmem"] = f"4096 16384 {self.scenario.buffer_bytes}"
        if host is not self.client and len(host.intfList()) > 1:
            settings["ipv4/ip_forward"] = 1  # so that the client can reach the origin too
        sysctl(host.network, settings)

        commands = ["link set lo up"]
        if host is self.client:
            commands += [f"address add {each}/32 dev lo scope host" for each in self.tunnelled]
            commands += self._attach_commands(addresses.ACCESS_SWITCHES[0])
        else:
            commands += [f"address add {each}/32 dev lo" for each in self._addresses_of(host)[1:]]
            for interface in host.intfList():
                commands += self._bring_up(interface, interface, host.params["ip"])
        ip(host.network, commands)

    @property
    def tunnelled(self) -> list[str]:
        """The addresses that lead into a tunnel on the client."""
        beyond = [*(hop.host for hop in self.scenario.hops[1:]), "origin"]
        return (
            [self.addresses[name] for name in beyond] + self.aliases if self.scenario.hops else []
        )

    def move_client(self, outage_s: float) -> None:
        """From the first access switch to the second, with a new address."""
        assert self.fabric
        old, new = addresses.ACCESS_SWITCHES
        link = self.access_links[old - 1]
        # Both ends at once, so that what is lost in flight doesn't depend on the harness's speed.
        for end in (link.intf1, link.intf2):
            set_down(end.node.network, end.name)
            self.unplugged.add(end.name)
        ip(self.client.network, [f"address flush dev {link.intf1.name}"])
        self.fabric.move_client(old, new)
        time.sleep(outage_s)
        ip(self.client.network, self._attach_commands(new))

    def _attach_commands(self, access: int) -> list[str]:
        """Brings up the client's link 1 or 2. The address comes last: clients act on it."""
        interfaces = self.client.intfList()
        return self._bring_up(
            interfaces[access - 1], interfaces[0], addresses.client_address(access)
        )

    def _bring_up(self, interface: Any, routed_as: Any, address: str) -> list[str]:
        """Fixed neighbours keep ARP off lossy links. A route can set what the sysctl may refuse."""
        host, device = interface.node, f"dev {interface.name}"
        interface.ip, interface.mac = address, host.mac  # for Mininet's prompt
        commands = [f"link set {interface.name} address {host.mac} up"]
        for far, hop in first_hops(host).items():
            cc = self.scenario.tcp_cc if self.client in (host, far) else self.scenario.stack.cc
            for target in self._addresses_of(far) if hop.interface is routed_as else ():
                commands += [
                    f"neighbour replace {target} lladdr {hop.neighbour.mac} {device} nud permanent",
                    f"route add {target}/32 {device} congctl {cc} initcwnd 10",
                ]
        return [*commands, f"address add {address}/32 {device}"]

    def _addresses_of(self, host: Host) -> list[str]:
        if host is self.client:
            return [addresses.client_address(access) for access in addresses.ACCESS_SWITCHES]
        return [host.params["ip"], *(self.aliases if host is self.front else ())]


def _silence_ipv6(network: int | None) -> None:
    """Its announcements would count among a link's packets."""
    if Path("/proc/sys/net/ipv6").exists():
        sysctl(network, {"ipv6/conf/default/disable_ipv6": 1})


def _publish_names(hosts: Mapping[str, str]) -> None:
    lines = [f"{address} {name}\n" for name, address in {"localhost": "127.0.0.1", **hosts}.items()]
    (SCRATCH / "hosts").write_text("".join(lines))
    linux.mount(SCRATCH / "hosts", "/etc/hosts", flags=linux.MS_BIND)
