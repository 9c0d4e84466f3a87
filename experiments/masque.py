"""A download inside a CONNECT-UDP tunnel: what does the tunnel cost, and when does it help?"""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

from quiclab import units
from quiclab.errors import BadInput
from quiclab.experiment import Contrast, Experiment, Factor, Figure, Grid, Preset
from quiclab.trial import Cell, Options, Trial
from testbed import factors, planning
from testbed.download import download
from testbed.lab import Lab
from testbed.workloads import overhead

CONNECTIONS = Factor(
    "inner-connections", "inner_connections", units.whole(1, 50), "1", "which share --size equally"
)
PATH = {
    "topology": "masque",
    "mode": "none,datagram,stream",
    "client": "curl",
    "server": "quiche",
    "protocol": "h3",
    "delay": "5",
    "backhaul-delay": "25",
}
STUDY = PATH | {
    "client": "aioquic",
    "server": "aioquic",
    "size": "10MB",
    "stack": "published",
    "study": "kuehlewind",
    "tunnel-cc": "reno",
    "scheduler": "fixed",
    "buffer": "unbounded",
}
DELAYS = {"delay": "1,5,10,25,50"}
GRIDS: list[Grid] = [
    STUDY | {"inner-size": "1200,1280"},
    STUDY | {"mode": "stream", "inner-size": "1280,1380", "outer-size": "1280"},
    STUDY | {"inner-connections": "1,2,5,10"},
    STUDY | DELAYS | {"tunnel-cc": "reno,cubic"},
    STUDY | DELAYS | {"mode": "datagram", "tunnel-cc": "none"},
    STUDY | {"loss": "0,0.1,2,5"},
]


def fetch(trial: Trial) -> None:
    with Lab(trial) as lab:
        download(lab)
        overhead.record_overheads(lab)


def check(cell: Cell, options: Options) -> None:
    if cell["topology"] != "masque":
        raise BadInput(f"--topology {cell['topology']}: here --mode none is the direct case")
    planning.check_download(cell, options)


def boxes(title: str, y: str, x: str, *hue: str) -> Figure:
    return Figure(f"{y}-by-{x}", title, "boxes", y, x, ("mode", *hue), optional=x != "loss_pct")


EXPERIMENT = Experiment(
    name="masque",
    summary="What does a tunnel cost a download, and when does it help?",
    factors=[*factors.DOWNLOAD, CONNECTIONS],
    presets={
        "demo": Preset([{**PATH, "size": "2MB", "loss": "0,2"}]),
        "paper": Preset(GRIDS, runs=25),
    },
    trial=fetch,
    metrics=[*factors.DOWNLOAD_METRICS, *overhead.METRICS],
    figures=[
        boxes("Time by loss on the access link", "time_s", "loss_pct"),
        boxes("Who sees the losses: the origin", "inner_loss_pct", "loss_pct"),
        boxes("Overhead by packet sizes", "overhead_pct", "inner_size", "outer_size"),
        boxes("The tunnel's own overhead", "outer_overhead_pct", "inner_size", "outer_size"),
        boxes("Time by packet sizes", "time_s", "inner_size", "outer_size"),
        boxes("Time by inner connections", "time_s", "inner_connections"),
        boxes("Inner retransmissions", "inner_retransmit_pct", "inner_connections"),
        boxes(
            "The longest inner round trip by connections", "inner_rtt_max_ms", "inner_connections"
        ),
        boxes("Time by access delay", "time_s", "delay_ms", "tunnel_cc"),
        boxes("Loss in the tunnel's connection", "outer_loss_pct", "delay_ms", "tunnel_cc"),
        boxes("The longest inner round trip", "inner_rtt_max_ms", "delay_ms", "tunnel_cc"),
        boxes("The longest inner round trip by buffer", "inner_rtt_max_ms", "buffer"),
    ],
    table=["overhead_pct", "inner_retransmit_pct", "inner_rtt_max_ms", "peak_buffer_bytes"],
    has_overheads=True,
    implied=lambda cell: {"records_backhaul": True},
    check=check,
    programs=planning.download_programs,
    cost=planning.download_cost,
    contrast=Contrast("mode", ("none", "datagram", "stream")),
)
