"""The factors and metrics that experiments share."""

import dataclasses
import functools

from hosts.clients import BROWSERS, CLIENTS
from hosts.declared import Adapters, Declaration, client_of, server_of
from hosts.servers import SERVERS, STAND_IN, nginx
from hosts.stacks import PUBLISHED, STACKS
from quiclab import units
from quiclab.experiment import Experiment, Factor, Figure, Metric, Per
from quiclab.trial import Cell
from testbed import production
from testbed.network import flows, links, tunnel
from testbed.scenario import TCP_CCS
from testbed.settings import ServingSettings
from topologies import custom

PROTOCOLS = ("h1", "h2", "h3")


def _optional_rate(text: str) -> float | None:
    return None if text.strip().lower() == units.UNLIMITED else units.rate_mbit(text)


def _topology(text: str) -> str:
    if not text.strip().endswith(".py"):
        return units.choice(("baseline", "proxy", "masque"))(text)
    custom.load(text.strip())
    return text.strip()


def _stand_in(cell: Cell) -> str | None:
    lacks_tcp = server_of(cell).protocols == ("h3",) and cell.get("protocol") != "h3"
    return STAND_IN if lacks_tcp else None


def _sets_send_buffer(cell: Cell) -> bool:
    """TCP's is the kernel's. An h3 stream's is in a configuration, where the user's word wins."""
    if cell.get("protocol") != "h3" or _has_reverse_proxy(cell) or not server_of(cell).is_nginx:
        return True
    asked = ServingSettings.of(cell)
    return not (asked.configuration or nginx.sets_stream_buffer(asked.directives))


def _has_proxy(cell: Cell) -> bool:
    return bool(cell["topology"] in ("proxy", "masque"))


def _has_reverse_proxy(cell: Cell) -> bool:
    return bool(cell["topology"] == "proxy")


NETWORK = [
    Factor(
        "topology",
        "topology",
        _topology,
        "baseline",
        "baseline, proxy, masque or FILE.py: direct, through Envoy, through a tunnel, or your own",
        is_file=lambda name: name.endswith(".py"),
    ),
    *links.FACTORS,
    Factor(
        "backhaul-rate",
        "backhaul_rate_mbit",
        _optional_rate,
        units.UNLIMITED,
        "Mbit/s between proxy and origin",
        applies=_has_proxy,
        needs="--topology proxy or masque",
    ),
    Factor(
        "backhaul-delay",
        "backhaul_delay_ms",
        units.delay_ms,
        "0",
        "ms one way between proxy and origin",
        applies=_has_proxy,
        needs="--topology proxy or masque",
    ),
]

CLIENT = Factor.among("client", CLIENTS, "curl", "the program that downloads")
SERVER = Factor.among(
    "server",
    SERVERS,
    "nginx",
    "the origin; all is each that can do the cell",
    everything=SERVERS,
    stand_in=_stand_in,
)

SERVING = [
    SERVER,
    Factor.among(
        "stack",
        (*STACKS, "published"),
        "matched",
        "like for like, as the programs come, or as the study had it",
    ),
    Factor.among(
        "study",
        PUBLISHED,
        "liu",
        "whose set-up `published` means",
        applies=lambda cell: cell["stack"] == "published",
        needs="--stack published",
    ),
    Factor.among(
        "cc",
        (*TCP_CCS, "bbr2"),
        None,
        "congestion control of whoever sends on the access link, instead of the stack's",
    ),
    Factor.among(
        "upstream",
        PROTOCOLS,
        "h2",
        "Envoy's protocol to the origin",
        applies=_has_reverse_proxy,
        needs="--topology proxy",
    ),
    Factor(
        "send-buffer",
        "send_buffer_bytes",
        units.limited(units.size_bytes, 8192, 2**30, "a send buffer is between 8KiB and 1GiB"),
        None,
        "TCP's send buffer and nginx's h3 stream buffer, instead of the stack's",
        applies=_sets_send_buffer,
        needs="TCP, or else h3 without a stream buffer from --nginx-config or --nginx-directives",
        warns_of_any_cell=True,
    ),
    Factor(
        "initial-window",
        "initial_window",
        units.whole(2, 1000),
        None,
        "packets that the sender starts with, instead of its own number",
    ),
    Factor(
        "server-cpu",
        "server_cpu_pct",
        units.limited(units.percent, 0.1, 100, "a quota is between 0.1 and 100 %"),
        None,
        "per cent of a core for the sender",
        needs_cpu_time=True,
    ),
    *production.FACTORS,
    *tunnel.FACTORS,
]

SIZE = Factor("size", "size_bytes", units.size_bytes, "5MB", "of the file: 10KB, 5MB, 1MiB")

PROTOCOL = Factor.among("protocol", PROTOCOLS, "h2,h3", "HTTP/1.1, 2 or 3, over TLS 1.3")

BROWSER = Factor.among("browser", BROWSERS, "chromium", "the browser")

DOWNLOAD = [CLIENT, PROTOCOL, SIZE, *NETWORK, *SERVING]

RESUME_SESSION = Factor(
    "resume-session",
    "resume_session",
    units.switch,
    "no",
    "resume an earlier TLS session, with the request in 0-RTT where the server takes that",
    bare="yes",
)
EARLY_DATA = Metric("early_data", "The request went in 0-RTT")

RACE = [
    Factor(
        "discovery",
        "discovery",
        lambda text: units.choice(("forced", "race"))(text).replace("forced", "") or None,
        None,
        "forced, race: QUIC alone, or with TCP started a moment later in case that fails",
        applies=lambda cell: cell["protocol"] == "h3",
        needs="--protocol h3",
    ),
    Factor(
        "client-timeout",
        "client_timeout_s",
        units.limit_s,
        "10s",
        "a racing client starts again after so long without data",
        applies=lambda cell: bool(cell["discovery"]),
        needs="--discovery race",
    ),
]
FELL_BACK = Metric("fell_back", "Fell back to TCP")


# For a preset: of h2 and h3, those that each client speaks.
EACH_CLIENTS_PROTOCOLS = Per(
    "client", lambda cell: ",".join(each for each in client_of(cell).protocols if each != "h1")
)

# Liu et al. ran every link at 10 Mbit/s, and lost and delayed packets on the client's.
LIU_PATHS = {
    "topology": "baseline,proxy",
    "rate": "10",
    "backhaul-rate": "10",
    "loss": "0,2,4",
    "delay": "0,25,50",
    "stack": "published",
}

# One condition at a time leaves Galligan's path. That study gives no list of delays, so those are
# ours: 25, 50, 100 and 200 ms added at each end.
GALLIGAN_PATH = {
    "protocol": "h1,h2,h3",
    "rate": "50",
    "delay": "11.5",
    "loss-down": "0",
    "stack": "published",
    "study": "galligan",
}
GALLIGAN_CHANGES = {"rate": "1,5,10,25,50", "loss-down": "1,2,3", "delay": "36.5,61.5,111.5,211.5"}

PROGRESS_FIGURE = Figure(
    "progress",
    "Bytes received over time",
    "timeline",
    y="received",
    y_label="Position in the file (MB)",
    y_scale=1e-6,
    mark="move",
)

CPU_COLUMNS = ("server_cpu_s_per_gb", "client_cpu_s_per_gb")

DOWNLOAD_METRICS = [
    Metric.cost("time_s", "Time from first packet to last byte (s)"),
    Metric.cost("ttfb_s", "Time to first body byte (s)"),
    Metric.gain("goodput_mbit", "Goodput (Mbit/s)"),
    Metric.amount("connections", "Connections"),
    Metric("sender_cc", "Sender's congestion control"),
    Metric.cost("server_cpu_s_per_gb", "Server's CPU time (s per GB)"),
    Metric.cost("client_cpu_s_per_gb", "Client's CPU time (s per GB)"),
    Metric("limited_by", "What limited it"),  # derived on reading
]


def with_declared(experiment: Experiment, declared: tuple[Declaration, ...]) -> Experiment:
    """Its factors take the user's own programs too, and its cells know what those names mean."""
    if not declared:
        return experiment
    adapters = Adapters(declared)
    servers = adapters.servers

    def widened(factor: Factor) -> Factor:
        if factor.parse is CLIENT.parse:
            return dataclasses.replace(factor, parse=units.choice(adapters.clients))
        if factor.parse is SERVER.parse:
            return dataclasses.replace(factor, parse=units.choice(servers), everything=servers)
        if factor.parse is flows.parse:
            parse = functools.partial(flows.parse, servers=servers)
            return dataclasses.replace(factor, parse=parse)
        return factor

    return dataclasses.replace(
        experiment,
        factors=list(map(widened, experiment.factors)),
        implied=lambda cell: {**experiment.implied(cell), **adapters.as_implied},
    )
