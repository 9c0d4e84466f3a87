"""The client sends one file: how long until the server has all of it?"""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

import dataclasses

from quiclab.experiment import Experiment, Figure, Per, Preset
from testbed import factors
from testbed.network import handover
from testbed.workloads import migration, upload

# The other curl sends its h3 in bursts, for which the protocol would get the blame.
STAYING: dict[str, str | Per] = {
    "client": "curl-openssl",
    "protocol": factors.EACH_CLIENTS_PROTOCOLS,
}
MOVING = STAYING | {"client": "aioquic,curl-openssl", "handover": "none,break"}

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
        "demo": Preset([STAYING | {"size": "3MB", "delay": "50", "stack": "matched,shipped"}], 5),
        "moving": Preset([MOVING], runs=5),
    },
    trial=upload.upload,
    metrics=[*factors.DOWNLOAD_METRICS, factors.EARLY_DATA, *migration.METRICS],
    figures=[
        Figure("time", "Upload time", "points", y="time_s", x="size_bytes"),
        dataclasses.replace(factors.PROGRESS_FIGURE, title="Bytes at the server over time"),
    ],
    table=["ttfb_s", "goodput_mbit"],
    check=upload.check,
    programs=upload.programs,
    cost=upload.cost,
)
