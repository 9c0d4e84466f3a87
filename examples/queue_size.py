"""An experiment of your own: sudo quiclab run examples/queue_size.py --queue 5ms,50ms"""

from quiclab import units
from quiclab.experiment import Experiment, Factor, Figure, Metric, Preset
from quiclab.trial import Trial
from testbed import factors, planning
from testbed.download import download
from testbed.lab import Lab

# A factor gives a flag, a sweep-file key and a column.
SHARE = Factor("share", "share_pct", units.percent, "50", "how much of the file is enough to start")


def until_enough(trial: Trial) -> None:
    """Runs in a lane of its own. `download` fails the trial unless the evidence is right."""
    with Lab(trial) as lab:
        (progress,) = download(lab).progress
    enough = trial.cell["size_bytes"] * trial.cell["share_pct"] / 100
    trial.record(
        enough_s=next((at for at, received in progress if received >= enough), None),
        queue_drops=lab.network.access_links[0].counters()["down"].dropped,
    )


EXPERIMENT = Experiment(
    name="queue_size",
    summary="How soon is part of a file there, behind small and large queues?",
    factors=[*factors.DOWNLOAD, SHARE],
    presets={"demo": Preset([{"size": "2MB", "queue": "5ms,50ms,200ms"}], runs=5)},
    trial=until_enough,
    metrics=[
        *factors.DOWNLOAD_METRICS,  # the first metric is the one that is compared
        Metric("enough_s", "Time until enough has arrived (s)"),
        Metric("queue_drops", "Packets dropped by the queue"),
    ],
    figures=[Figure("enough", "Time until enough", "points", y="enough_s", x="queue")],
    table=["enough_s", "queue_drops"],
    check=planning.check_download,
    programs=planning.download_programs,
    cost=planning.download_cost,
)
