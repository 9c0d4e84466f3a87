"""Builds a scenario's Mininet network in the current lane, with its names and routes."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mininet.net import Mininet

from quiclab import clocks, components
from quiclab.engine import linux
from quiclab.engine.lane import SCRATCH
from quiclab.process import SYSTEM_PATH, Priority, Process
from quiclab.record import LinkRecord
from quiclab.trial import Trial
from testbed.scenario import Scenario
from topologies import addresses, custom, kernel
from topologies.baseline import BaselineTopo
from topologies.dumbbell import DumbbellTopo
from topologies.link import Direction, Shape, ShapedLink, cross_traffic
from topologies.link.shape import End
from topologies.link.userspace import Emulator
from topologies.migration import MigrationTopo
from topologies.nodes import Host, Switch, ip, set_down, settle, sysctl
from topologies.routes import first_hops, neighbours
from topologies.switches import Fabric

# A new namespace inherits several of these from the machine, so all are spelled out.
_KERNEL_SETTINGS = {
    "ipv4/tcp_no_metrics_save": 1,
    "ipv4/tcp_rmem": "4096 131072 6291456",
    "ipv4/tcp_wmem": "4096 16384 4194304",
    "ipv4/ip_unprivileged_port_start": 0,
    "ipv4/ping_group_range": "0 65535",
    "ipv4/ip_forward": 0,
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
}
_UNSENT_MS = 10  # of the link's time, for a program to hand the kernel more
# No router is asked for and no address is probed or announced, which would count as traffic.
_QUIET_IPV6 = {"disable_ipv6": 0, "accept_ra": 0, "accept_dad": 0, "addr_gen_mode": 1}


class _Net(Mininet):  # type: ignore[misc]
    def __init__(self, *, has_ipv6: bool) -> None:
        self._has_ipv6 = has_ipv6
        Mininet.inited = True  # or Mininet.init would raise the machine's sysctls
        super().__init__(host=Host, switch=Switch, link=ShapedLink, controller=None, build=False)

    def addHost(self, name: str, cls: Any = None, **params: Any) -> Host:
        host: Host = super().addHost(name, cls, **params)
        if self._has_ipv6:
            sysctl(host.network, {f"ipv6/conf/default/{k}": v for k, v in _QUIET_IPV6.items()})
            sysctl(host.network, {"ipv6/conf/lo/disable_ipv6": 0})
        else:
            _silence_ipv6(host.network)
        return host


class Network:
    def __init__(
        self, scenario: Scenario, trial: Trial, aliases: Sequence[str], names: Mapping[str, str]
    ) -> None:
        """`aliases` are more addresses of the host that answers the client, with any `names`."""
        self.scenario, self.aliases = scenario, list(aliases)
        self._usual_ports: Sequence[int] = ()
        os.environ["PATH"] = f"{components.folders()['network'] / 'bin'}:{SYSTEM_PATH}"
        _silence_ipv6(None)
        topology = _topology(scenario, trial)
        self.addresses: dict[str, str] = {
            name: scenario.address(topology.nodeInfo(name)["ip"]) for name in topology.hosts()
        }
        known = [*names.items(), *self.addresses.items()]
        for family in scenario.families[1:]:
            known += [
                (e, addresses.in_family(topology.nodeInfo(e)["ip"], family)) for e in self.addresses
            ]
        _publish_names(known)

        self.mininet = _Net(has_ipv6=6 in scenario.families)
        self.mininet.buildFromTopo(topology)
        self.hosts: dict[str, Host] = {host.name: host for host in self.mininet.hosts}
        self.client, self.front = self.hosts["client"], self.hosts[scenario.front_name]
        self.access_links: list[ShapedLink] = [port.link for port in self.client.intfList()]
        del self.access_links[1 + scenario.mobile :]
        self.attached, self.rebindings = 1, 0  # the access link that the client is on
        for host in self.hosts.values():
            self._configure(host)
        self.unplugged: set[str] = set()
        # The lab's own programs, and what it means if one of them ends.
        self.helpers: dict[Process, str] = {
            link.backend.process: "the link is not shaped"
            for link in self.mininet.links
            if isinstance(link.backend, Emulator)
        }
        self.fabric = None
        if scenario.mobile:
            ip(None, ["link set lo up"])  # for the controller
            self.fabric = Fabric(self.mininet.switches, trial.options.datapath)
            self.helpers |= dict.fromkeys(self.fabric.processes, "the switches don't work")
        else:
            for switch in self.mininet.switches:
                switch.bridge()
        settle()
        for link in self.access_links:
            assert link.shape
            for port, way in (link.intf1, link.shape.up), (link.intf2, link.shape.down):
                if way.cross_traffic_mbit:
                    end, seed = End(port.name, port.node.network), f"{trial.seed} {port.name}"
                    mtu = scenario.settings.mtu
                    sender = cross_traffic.start(end, way.cross_traffic_mbit, mtu, seed)
                    sender.prioritise(Priority.SWITCH)
                    self.helpers[sender] = "the link has no cross traffic"

    def _configure(self, host: Host) -> None:
        settings: dict[str, object] = dict(_KERNEL_SETTINGS)
        if self.scenario.stack.large_buffers:
            settings["ipv4/tcp_rmem"] = f"4096 131072 {self.scenario.buffer_bytes}"
            settings["ipv4/tcp_wmem"] = f"4096 16384 {self.scenario.buffer_bytes}"
        size = self.scenario.settings.send_buffer_bytes
        if size and host.name == self.scenario.sender_name:
            settings["ipv4/tcp_wmem"] = f"4096 {min(size, 16384)} {size}"
        settings["ipv4/tcp_ecn"] = int(any(way.ecn for way in self.scenario.directions))
        is_mobile = host is self.client and self.scenario.mobile
        if len(host.intfList()) > 1 and not is_mobile:
            settings["ipv4/ip_forward"] = 1  # so that the client can reach the origin too
            settings |= {"ipv6/conf/all/forwarding": 1} if 6 in self.scenario.families else {}
        if self.scenario.settings.mptcp:
            settings["mptcp/enabled"] = 1
        if self.scenario.stack.holds_back_tcp and host in (self.client, self.front):
            # Or a response would wait behind all that a download beside it had put in the socket.
            way = self.scenario.up if host is self.client else self.scenario.down
            settings["ipv4/tcp_notsent_lowat"] = max(round(way.peak_mbit * _UNSENT_MS * 125), 16384)
        if host.name in ("origin", self.scenario.front_name):
            settings |= self.scenario.settings.kernel_settings
        sysctl(host.network, settings)

        commands = ["link set lo up"]
        if host is self.client:
            commands += [f"{_add_address(each, 'lo')} scope host" for each in self.tunnelled]
        elif host is self.front:
            commands += [_add_address(each, "lo") for each in self.aliases]
        if self.scenario.settings.mptcp:
            commands.append("mptcp limits set subflows 8")
        if is_mobile:
            commands += self._attach_commands(self.attached)
        else:
            for interface in host.intfList():
                commands += self._bring_up(interface, interface, self._own_addresses(host))
        ip(host.network, commands)

    def keep_usual_cc(self, ports: Sequence[int]) -> None:
        """For what answers the client from these ports, and is not the server under test."""
        self._usual_ports, usual = ports, self.scenario.stack.cc
        if self.scenario.tcp_cc != usual:
            device, client = first_hops(self.front)[self.client].interface, self._client_address(1)
            route = f"route add {client} dev {device} congctl {usual} table 9{self._clamp(client)}"
            rules = [f"rule add ipproto tcp sport {port} table 9" for port in ports]
            ip(self.front.network, [route, *rules], f"-{self.scenario.families[0]}")

    @property
    def tunnelled(self) -> list[str]:
        """The addresses that lead into a tunnel on the client."""
        beyond = [*(hop.host for hop in self.scenario.hops[1:]), "origin"]
        return (
            [self.addresses[name] for name in beyond] + self.aliases if self.scenario.hops else []
        )

    def records(self) -> list[LinkRecord]:
        """Of its shaped links. Call it once, when they carry no more."""
        records = []
        for link in (each for each in self.mininet.links if each.backend):
            changes = [*link.shape.up.schedule, *link.shape.down.schedule]
            outages = {(e.at_s, e.at_s + e.value) for e in changes if e.setting == "outage"}
            name, is_access = f"{link.intf1.node}-{link.intf2.node}", link in self.access_links
            entries, is_cut = link.backend.record()
            records.append(LinkRecord(name, is_access, entries, is_cut, tuple(sorted(outages))))
        return records

    @property
    def client_addresses(self) -> frozenset[str]:
        others = (at for name, at in self.addresses.items() if name.startswith("client"))
        return frozenset([*self._addresses_of(self.client), *others])

    @property
    def front_address(self) -> str:
        """In the family of the link that the client is on."""
        return addresses.in_family(self.front.params["ip"], self.scenario.family_on(self.attached))

    def targets_of(self, proxy: str) -> list[str]:
        """Where this proxy's tunnels lead."""
        hosts = [*(hop.host for hop in self.scenario.hops), "origin"]
        target = hosts[hosts.index(proxy) + 1]
        return [self.addresses[target], *(self.aliases if target == "origin" else ())]

    def tcp_cc_between(self, client_address: str, server_port: int) -> str:
        for number, flow in enumerate(self.scenario.flows, 1):
            if self.addresses[f"client{number}"] == client_address:
                return flow.tcp_cc
        return self.scenario.stack.cc if server_port in self._usual_ports else self.scenario.tcp_cc

    def move_client(self, outage_s: float) -> None:
        """Break before make: to the other access switch, with a new address."""
        assert self.fabric
        old, self.attached = self.attached, 3 - self.attached
        self._unplug(old)
        self.fabric.move_client(old, self.attached)
        time.sleep(outage_s)
        self._plug(self.attached)

    def add_link(self) -> None:
        """Make before break: what has the old address stays on the old link until `drop_link`."""
        assert self.fabric
        old, self.attached = self.attached, 3 - self.attached
        self.fabric.move_client(None, self.attached)
        device = self.access_links[old - 1].intf1.name
        rule = f"rule add from {self._client_address(old)} table {old} priority 100"
        route = f"route add default dev {device} table {old}"
        ip(self.client.network, [route, rule], f"-{self.scenario.family_on(old)}")
        self._plug(self.attached)

    def drop_link(self) -> None:
        assert self.fabric
        old = 3 - self.attached
        self._unplug(old)
        ip(self.client.network, ["rule delete priority 100"], f"-{self.scenario.family_on(old)}")
        self.fabric.move_client(old, None)

    def rebind(self) -> None:
        """A NAT on the access link gives the client new ports."""
        emulator = self.access_links[0].backend
        assert isinstance(emulator, Emulator)
        emulator.rebind()
        self.rebindings += 1

    def _unplug(self, access: int) -> None:
        link = self.access_links[access - 1]
        # Both ends at once, so that what is lost in flight doesn't depend on the harness's speed.
        for end in (link.intf1, link.intf2):
            set_down(end.node.network, end.name)
            self.unplugged.add(end.name)
        commands = [f"address flush dev {link.intf1.name}"]
        commands += [f"mptcp endpoint delete id {access}"] if self.scenario.settings.mptcp else []
        ip(self.client.network, commands)

    def _plug(self, access: int) -> None:
        if (far_end := self.access_links[access - 1].intf2.name) in self.unplugged:
            ip(None, [f"link set {far_end} up"])
        commands = self._attach_commands(access)
        if not clocks.OF_THIS_KERNEL.has_cpu_time:
            ip(self.client.network, [commands.pop(0)])
            settle()
        ip(self.client.network, commands)

    def _attach_commands(self, access: int) -> list[str]:
        """Brings up the client's link 1 or 2. The address comes last: clients act on it."""
        interfaces, address = self.client.intfList(), self._client_address(access)
        commands = self._bring_up(interfaces[access - 1], interfaces[0], [address])
        if self.scenario.settings.mptcp:  # as NetworkManager does for each address
            device = interfaces[access - 1].name
            commands.append(f"mptcp endpoint add {address} id {access} dev {device} subflow")
        return commands

    def _bring_up(self, interface: Any, routed_as: Any, own: Sequence[str]) -> list[str]:
        """Fixed neighbours keep ARP off lossy links. A route can set what the sysctl may refuse."""
        host, device, scenario = interface.node, f"dev {interface.name}", self.scenario
        interface.ip, interface.mac = own[0], host.mac  # for Mininet's prompt
        # Only the hosts at the access link's ends have its MTU. A router tells the others.
        is_access = self.client in (host, *neighbours(interface))
        mtu = scenario.settings.mtu if is_access else 1500
        quiet = "arp off multicast off " if 6 in scenario.families else ""
        commands = [f"link set {interface.name} address {host.mac} mtu {mtu} {quiet}up"]
        families = {":" in each for each in own}
        for far, hop in first_hops(host).items():
            is_sender = {host, far} == {
                self.client,
                self.front,
            } and host.name == scenario.sender_name
            settings = f"congctl {self._tcp_cc(host, far)} "
            settings += f"initcwnd {scenario.initial_segments if is_sender else 10}"
            for target in self._addresses_of(far) if hop.interface is routed_as else ():
                if (":" in target) in families:
                    mac = hop.neighbour.mac
                    commands += [
                        f"neighbour replace {target} lladdr {mac} {device} nud permanent",
                        f"route replace {target} {device} {settings}{self._clamp(target)}",
                    ]
        return [*commands, *(_add_address(each, interface.name) for each in own)]

    def _clamp(self, target: str) -> str:
        if (mtu := self.scenario.down.largest_packet_bytes) >= self.scenario.settings.mtu:
            return ""
        return f" advmss {mtu - (60 if ':' in target else 40)}"

    def _tcp_cc(self, host: Host, far: Host) -> str:
        for number, flow in enumerate(self.scenario.flows, 1):
            if {host.name, far.name} == {f"client{number}", f"server{number}"}:
                return flow.tcp_cc
        # A page's visitor has a machine of their own.
        is_chosen = far is self.client or (host is self.client and not self.aliases)
        return self.scenario.tcp_cc if is_chosen else self.scenario.stack.cc

    def _client_address(self, access: int) -> str:
        family = self.scenario.family_on(access)
        return addresses.in_family(addresses.client_address(access), family)

    def _own_addresses(self, host: Host) -> list[str]:
        return [addresses.in_family(host.params["ip"], each) for each in self.scenario.families]

    def _addresses_of(self, host: Host) -> list[str]:
        if host is self.client:
            return [self._client_address(access) for access in addresses.ACCESS_SWITCHES]
        return [*self._own_addresses(host), *(self.aliases if host is self.front else ())]


def _add_address(address: str, interface: str) -> str:
    return f"address add {address} dev {interface}" + (" nodad" if ":" in address else "")


def _topology(scenario: Scenario, trial: Trial) -> Any:
    def shape(up: Direction, down: Direction) -> Shape:
        return Shape(up, down, trial.options.link, trial.seed)

    access = shape(scenario.up, scenario.down)
    if scenario.own_topology:
        return custom.rebuild(scenario.own_topology, access, shape)
    if scenario.flows:
        extras = [Direction(delay_ms=flow.delay_ms) for flow in scenario.flows]
        return DumbbellTopo(access, [shape(way, way) if way.delay_ms else None for way in extras])
    backhaul = shape(scenario.backhaul, scenario.backhaul) if scenario.backhaul else None
    if scenario.mobile:
        second = shape(scenario.next_up, scenario.next_down)
        return MigrationTopo(access, second, scenario.relays, backhaul)
    return BaselineTopo(access, scenario.relays, backhaul)


def _silence_ipv6(network: int | None) -> None:
    """Its announcements would count among a link's packets."""
    if kernel.has_ipv6():
        sysctl(network, {"ipv6/conf/default/disable_ipv6": 1})


def _publish_names(hosts: Sequence[tuple[str, str]]) -> None:
    lines = [f"{address} {name}\n" for name, address in [("localhost", "127.0.0.1"), *hosts]]
    (SCRATCH / "hosts").write_text("".join(lines))
    linux.mount(SCRATCH / "hosts", "/etc/hosts", flags=linux.MS_BIND)
