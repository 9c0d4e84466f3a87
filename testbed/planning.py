"""What the planner asks about a cell before anything runs: does it exist, and what will it take?"""

import math

from hosts.declared import client_of
from hosts.multipath import MPTCPIZE
from hosts.servers import BACK_END
from hosts.stacks import MATCHED
from quiclab import units
from quiclab.errors import BadInput, Unsupported
from quiclab.programs import Program
from quiclab.record import most_bytes
from quiclab.trial import Cell, Cost, Options
from testbed import production
from testbed.network.tunnel import check_tunnel
from testbed.scenario import Scenario
from testbed.settings import DownloadSettings
from topologies import kernel
from topologies.switches import OPEN_VSWITCH, RYU


def check_network(cell: Cell, options: Options) -> None:
    scenario = Scenario.of(cell)
    if scenario.own_topology and scenario.mobile:
        raise Unsupported("a topology of your own has no second access link")
    for way in scenario.directions:
        way.check(has_ipv6=6 in scenario.families)
    if scenario.down.offload and not scenario.is_direct:
        raise Unsupported("--offload needs a client on one link to its server or reverse proxy")
    production.check(scenario)
    asked, headers = scenario.settings, scenario.header_bytes
    if scenario.hops:
        if (outer := scenario.hops[0].tunnel.packet_bytes) + headers > asked.mtu:
            raise Unsupported(f"{outer} outer bytes + {headers} exceed the MTU of {asked.mtu}")
        client_bytes = scenario.client.first_packet_bytes
        check_tunnel(cell, scenario.hops[0].server.quic_ccs(scenario.stack), client_bytes)
    elif (asked.inner_size or 0) + headers > asked.mtu:
        raise Unsupported(f"{asked.inner_size} + {headers} bytes exceed the MTU of {asked.mtu}")
    protocol = asked.upstream or asked.protocol
    if protocol and protocol not in scenario.origin.protocols:
        raise Unsupported(f"the {asked.server} server has no {protocol}")
    for is_needed, is_there, what in (
        (6 in scenario.families, kernel.has_ipv6, "IPv6"),
        (asked.mptcp, kernel.has_mptcp, "Multipath TCP"),
        (scenario.down.offload, kernel.has_udp_offloads, "--offload, which came with Linux 6.2"),
    ):
        if is_needed and not options.clock.has_own_kernel and not is_there():
            raise Unsupported(f"this kernel has no {what}; that of --clock virtual has")


def check_receiver(cell: Cell) -> None:
    """For a cell whose client posts a body."""
    scenario = Scenario.of(cell)
    if not scenario.origin.takes_bodies:
        raise Unsupported(f"the {scenario.settings.server} server can't show what it has received")
    production.check_own_root(scenario)
    if any(hop.tunnel.cc == "bbr" for hop in scenario.hops):
        raise Unsupported("the tunnel's client, which sends the body, has no bbr")


def check_download(cell: Cell, options: Options) -> None:
    scenario, asked = Scenario.of(cell), DownloadSettings.of(cell)
    name, protocol, front = asked.client, asked.protocol, scenario.front_program
    client = scenario.client
    if asked.streams * asked.size_bytes > units.MAX_SIZE_BYTES:
        raise BadInput(
            f"--streams {asked.streams} of this --size exceed 2GiB, which a lane holds at most"
        )

    if protocol not in client.protocols:
        raise Unsupported(f"{name} has no {protocol}")
    if protocol == "h2" and not scenario.front.has_log and not client.shows_responses:
        raise Unsupported(f"only curl can show that {front}, which has no log, served h2")
    program = client.program
    if not (program.component or program.location or program.name in options.programs):
        raise Unsupported(f"{name} is not installed; name it with --program {name}=PATH")
    check_network(cell, options)
    if asked.races and not (client.races and scenario.front.has_log):
        raise Unsupported("only curl races both protocols, against a server with a log")
    if asked.races and ("h2" not in scenario.front.protocols or scenario.hops):
        raise Unsupported("a race needs a server with h2, and no tunnel")
    if scenario.handover.is_moving and not client.survives_handover:
        raise Unsupported(f"{name} neither migrates nor starts again quickly enough to compare")
    if asked.streams > 1 and protocol not in client.multiplexes:
        raise Unsupported(f"{name} can't put several streams on one {protocol} connection")
    if asked.background >= asked.streams:
        raise BadInput(f"--background has to be below --streams, which is {asked.streams}")
    has_priorities = client.takes_priorities and scenario.stack.sends_priorities
    if asked.background and not (has_priorities and protocol == "h3"):
        raise Unsupported("--background needs h3 with curl, aioquic or quiche, matched or shipped")

    check_sender(cell)
    if client.visits_twice:
        if (
            client_of(cell)
            .build_for(scenario.stack, protocol, scenario.front)
            .program.replacement(options.programs)
        ):
            raise Unsupported(f"a {name} of your own can't keep a session from an earlier visit")
    elif asked.resume_session:
        if not client.resumes_sessions:
            raise Unsupported(f"{name} can't resume with evidence; curl, aioquic and quiche can")
        if not scenario.front.accepts_early_data:
            raise Unsupported(f"{front} takes no 0-RTT; --server all has those that do")


def check_sender(cell: Cell) -> None:
    scenario = Scenario.of(cell)
    asked, is_server = scenario.settings, not scenario.client_sends
    protocol = asked.protocol or "h2"
    sender = scenario.front_program if is_server else asked.client
    if protocol == "h3":
        if asked.send_buffer_bytes and not (is_server and scenario.front.has_stream_buffer):
            raise Unsupported(f"{sender} has no setting for --send-buffer over h3")
        if asked.initial_window and not (is_server and scenario.front.sets_initial_window):
            raise Unsupported(f"{sender} has no setting for --initial-window over h3")
    if asked.cc and scenario.sender_cc(protocol) != asked.cc:
        if protocol != "h3":
            raise Unsupported(f"Linux's TCP has no {asked.cc}")
        offered = " and ".join(scenario.sender_quic_ccs)
        raise Unsupported(f"{sender}'s QUIC has no {asked.cc} in this stack, only {offered}")


def network_programs(cell: Cell, *, replays: bool = False) -> list[Program]:
    scenario = Scenario.of(cell)
    servers = scenario.servers.values()
    programs = [server.program(scenario.stack) for server in servers]
    if replays or any(e.needs_back_end(beyond_files=scenario.has_application) for e in servers):
        programs.append(BACK_END.program(MATCHED))
    programs += [hop.client.program for hop in scenario.hops]
    programs += [MPTCPIZE] if scenario.settings.mptcp else []
    return programs + ([OPEN_VSWITCH, RYU] if scenario.mobile else [])


def download_programs(cell: Cell) -> list[Program]:
    client = Scenario.of(cell).client
    return [*network_programs(cell), client.program, *client.helpers]


def download_cost(cell: Cell) -> Cost:
    """For estimates, and to order and admit trials until their cell has been measured.

    The numbers are fitted to the costs of stored trials; `benchmarks.engine.estimates` checks them.
    """
    scenario, asked = Scenario.of(cell), DownloadSettings.of(cell)
    client, size_bytes = scenario.client, asked.size_bytes * asked.streams
    is_quic = asked.protocol == "h3"
    round_trip_s = scenario.round_trip_s + 0.005
    bytes_per_s = (scenario.forward.rate_mbit or 0) * 125_000 * 0.95
    if is_quic and (limit_bytes := scenario.front.stream_limit_bytes(scenario.stack)):
        bytes_per_s = min(bytes_per_s, limit_bytes / round_trip_s)
    elif scenario.forward.loss_pct and scenario.sender_cc(asked.protocol) != "bbr":
        # Mathis's bound, and the retransmission time-outs that heavy loss brings.
        loss = scenario.forward.loss_pct / 100
        bytes_per_s = min(bytes_per_s, 1448 / (round_trip_s * math.sqrt(loss) + 4 * loss**3))

    cpu_s_per_mb = (0.07 + 0.15 * scenario.mobile) * (1 + is_quic) + 0.1 * len(scenario.hops)
    cpu_s_per_mb += client.cpu_s_per_mb + sum(e.cpu_s_per_mb for e in scenario.servers.values())
    measured_s = 4 * round_trip_s + size_bytes / bytes_per_s + scenario.handover.outage_asked_s
    # In a slow transfer each packet wakes every program anew, with cold caches.
    waking_cpu_s = min(0.02 * (1 + is_quic) * measured_s, cpu_s_per_mb * size_bytes / 1e6)
    reading_cpu_s = (0.03 + 0.02 * is_quic) * (1 + scenario.relays) * size_bytes / 1e6
    starting_cpu_s = 0.13 + 0.2 * bool(scenario.proxy) + scenario.mobile + client.start_cpu_s
    return Cost(
        measured_s=measured_s,
        measured_cpu_s=0.02 + cpu_s_per_mb * size_bytes / 1e6 + waking_cpu_s,
        setup_cpu_s=starting_cpu_s + reading_cpu_s,
        memory_bytes=100e6
        + 100e6 * scenario.mobile
        + client.memory_bytes
        + 2 * size_bytes
        + min(6 * size_bytes, 3 * most_bytes()),
    )
