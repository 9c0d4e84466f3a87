"""The client sends one file: how long until the server has all of it?

It is a download with its ends exchanged, in which the server hands over each byte.
"""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

import dataclasses

from quiclab.errors import Unsupported
from quiclab.experiment import Experiment, Figure, Per, Preset
from quiclab.trial import Cell, Options, Trial
from testbed import factors, planning
from testbed.download import download
from testbed.lab import Lab
from testbed.network import handover
from testbed.scenario import Scenario
from testbed.workloads import migration

# The other curl sends its h3 in bursts, for which the protocol would get the blame.
STAYING: dict[str, str | Per] = {
    "client": "curl-openssl",
    "protocol": factors.EACH_CLIENTS_PROTOCOLS,
}
MOVING = STAYING | {"client": "aioquic,curl-openssl", "handover": "none,break"}
BURSTS = (
    "curl on ngtcp2 uploads in bursts, with at most about 130 KB in flight, which slows its h3 on "
    "a long path. --client gtlsclient or curl-openssl does not."
)


def upload(trial: Trial) -> None:
    with Lab(trial) as lab:
        if lab.scenario.client.sends_in_bursts and trial.cell["protocol"] == "h3":
            trial.warn("bursts", BURSTS)
        if lab.scenario.mobile:
            migration.download_while_moving(lab)
        else:
            download(lab)


def check(cell: Cell, options: Options) -> None:
    if not Scenario.of(cell).client.quic_ccs:
        raise Unsupported(
            f"{cell['client']} can't upload here; curl, aioquic, quiche and gtlsclient can"
        )
    planning.check_receiver(cell)
    migration.check_handover(cell, options)


EXPERIMENT = Experiment(
    name="upload",
    summary="How long does it take to send one file?",
    factors=[
        *factors.DOWNLOAD,
        factors.RESUME_SESSION,
        dataclasses.replace(handover.KIND, default=None),
        *handover.DETAILS,
    ],
    presets={
        "demo": Preset([STAYING | {"size": "3MB", "delay": "50", "stack": "matched,shipped"}]),
        "moving": Preset([MOVING]),
    },
    trial=upload,
    metrics=[*factors.DOWNLOAD_METRICS, factors.EARLY_DATA, *migration.METRICS],
    figures=[
        Figure("time", "Upload time", "points", y="time_s", x="size_bytes"),
        dataclasses.replace(factors.PROGRESS_FIGURE, title="Bytes at the server over time"),
    ],
    table=["ttfb_s", "goodput_mbit", *factors.CPU_COLUMNS],
    implied=lambda cell: {"client_sends": True},
    check=check,
    programs=planning.download_programs,
    cost=planning.download_cost,
)
