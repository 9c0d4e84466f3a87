"""The client changes its address in mid-download: QUIC carries on, and TCP starts again."""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

from hosts.clients import CLIENTS
from quiclab.experiment import Experiment, Figure, Per, Preset
from quiclab.trial import Trial
from testbed import factors, handover, planning
from testbed.lab import Lab

PROTOCOL = Per(
    "client", {name: "h3" for name in CLIENTS if "h2" not in CLIENTS[name].protocols}, "h2"
)


def migrate(trial: Trial) -> None:
    with Lab(trial) as lab:
        handover.download_while_moving(lab)


EXPERIMENT = Experiment(
    name="migration",
    summary="What does a change of address cost a download?",
    factors=[*factors.DOWNLOAD, *handover.FACTORS],
    presets={
        "demo": Preset([{"client": "aioquic,wget-resume,curl", "protocol": PROTOCOL}], runs=5),
        "paper": Preset(
            [{"client": "quiche,wget-resume,wget,curl", "protocol": PROTOCOL, **factors.LIU_PATHS}],
            runs=10,
        ),
    },
    trial=migrate,
    metrics=[*factors.DOWNLOAD_METRICS, *handover.METRICS],
    figures=[
        Figure("time", "Download time by client and case", "points", y="time_s", x="handover"),
        factors.PROGRESS_FIGURE,
        Figure("stall", "The longest gap in data", "points", y="stall_s", x="handover"),
    ],
    table=["stall_s", "connections", "refetched_bytes", "outage_s", "restart_s"],
    check=handover.check_handover,
    programs=planning.download_programs,
    cost=planning.download_cost,
)
