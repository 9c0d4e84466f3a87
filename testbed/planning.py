"""What the planner asks about a cell before anything runs: does it exist, and what will it take?"""

import math

from hosts.servers import BACK_END
from hosts.stacks import MATCHED
from quiclab import units
from quiclab.errors import BadInput, Unsupported
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options
from testbed.network.links import check_direction
from testbed.network.tunnel import check_tunnel
from testbed.scenario import Scenario
from testbed.settings import DownloadSettings
from topologies.switches import OPEN_VSWITCH, RYU


def check_network(cell: Cell) -> None:
    scenario = Scenario.of(cell)
    if scenario.own_topology and scenario.mobile:
        raise Unsupported("a topology of your own has no second access link")
    for way in scenario.directions:
        check_direction(way)
    asked = scenario.settings
    if scenario.hops:
        if (outer_bytes := scenario.hops[0].tunnel.packet_bytes) + 28 > scenario.mtu:
            raise Unsupported(f"{outer_bytes} outer bytes + 28 exceed the MTU of {scenario.mtu}")
        client_bytes = scenario.client.first_packet_bytes
        check_tunnel(cell, scenario.hops[0].server.quic_ccs(scenario.stack), client_bytes)
    elif (asked.inner_size or 0) + 28 > scenario.mtu:
        raise Unsupported(f"{asked.inner_size} + 28 bytes exceed the MTU of {scenario.mtu}")
    protocol = scenario.upstream or asked.protocol
    if protocol and protocol not in scenario.origin.protocols:
        raise Unsupported(f"the {asked.server} server has no {protocol}")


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
    check_network(cell)
    if scenario.handover.is_moving and not client.survives_handover:
        raise Unsupported(f"{name} neither migrates nor starts again quickly enough to compare")
    if asked.streams > 1 and protocol not in client.multiplexes:
        raise Unsupported(f"{name} can't put several streams on one {protocol} connection")

    check_sender(cell)
    if asked.resume_session:
        if not client.resumes_sessions:
            raise Unsupported(f"{name} gives no 0-RTT with evidence; aioquic and quiche do")
        if not scenario.front.accepts_early_data:
            raise Unsupported(f"{front} takes no 0-RTT; --server all has those that do")


def check_sender(cell: Cell) -> None:
    scenario = Scenario.of(cell)
    protocol, front = scenario.settings.protocol or "h2", scenario.front_program
    if scenario.send_buffer_bytes and protocol == "h3" and not scenario.front.has_stream_buffer:
        raise Unsupported(f"{front} has no setting for --send-buffer over h3")
    if (
        scenario.settings.initial_window
        and protocol == "h3"
        and not scenario.front.sets_initial_window
    ):
        raise Unsupported(f"{front} has no setting for --initial-window over h3")
    if scenario.asked_cc and scenario.sender_cc(protocol) != scenario.asked_cc:
        if protocol != "h3":
            raise Unsupported(f"Linux's TCP has no {scenario.asked_cc}")
        offered = " and ".join(scenario.front.quic_ccs(scenario.stack))
        raise Unsupported(
            f"{front}'s QUIC has no {scenario.asked_cc} in this stack, only {offered}"
        )


def network_programs(cell: Cell, *, replays: bool = False) -> list[Program]:
    scenario = Scenario.of(cell)
    servers = scenario.servers.values()
    programs = [server.program(scenario.stack) for server in servers]
    if any(server.needs_back_end(replays=replays) for server in servers):
        programs.append(BACK_END.program(MATCHED))
    return programs + ([OPEN_VSWITCH, RYU] if scenario.mobile else [])


def download_programs(cell: Cell) -> list[Program]:
    client = Scenario.of(cell).client
    return [*network_programs(cell), client.program, *client.helpers]


def download_cost(cell: Cell) -> Cost:
    """A rough guess that orders and admits trials until their cell has been measured."""
    scenario, asked = Scenario.of(cell), DownloadSettings.of(cell)
    client, size_bytes = scenario.client, asked.size_bytes * asked.streams
    is_quic = asked.protocol == "h3"
    round_trip_s = scenario.round_trip_s + 0.005
    bytes_per_s = (scenario.down.rate_mbit or 0) * 125_000 * 0.95
    if is_quic and (limit_bytes := scenario.front.stream_limit_bytes(scenario.stack)):
        bytes_per_s = min(bytes_per_s, limit_bytes / round_trip_s)
    elif scenario.down.loss_pct and scenario.sender_cc(asked.protocol) != "bbr":
        # Mathis's bound, and the retransmission time-outs that heavy loss brings.
        loss = scenario.down.loss_pct / 100
        bytes_per_s = min(bytes_per_s, 1448 / (round_trip_s * math.sqrt(loss) + 4 * loss**3))

    cpu_s_per_mb = (0.06 + 0.15 * scenario.mobile) * (1 + is_quic) + 0.35 * len(scenario.hops)
    cpu_s_per_mb += client.cpu_s_per_mb + sum(e.cpu_s_per_mb for e in scenario.servers.values())
    return Cost(
        measured_s=4 * round_trip_s + size_bytes / bytes_per_s + scenario.handover.outage_asked_s,
        measured_cpu_s=0.01 + cpu_s_per_mb * size_bytes / 1e6,
        setup_cpu_s=0.15 + 0.3 * bool(scenario.proxy) + scenario.mobile + client.start_cpu_s,
        memory_bytes=100e6 + 100e6 * scenario.mobile + client.memory_bytes + 2 * size_bytes,
    )
