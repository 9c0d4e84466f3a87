"""One long download: goodput over time, its mean and its peak."""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

from quiclab import units
from quiclab.experiment import Experiment, Factor, Figure, Metric, Preset
from quiclab.trial import Trial
from testbed import factors, planning
from testbed.download import download
from testbed.lab import Lab
from testbed.series import goodput_mbit

CLIENTS = {"protocol": factors.EACH_CLIENTS_PROTOCOLS}
SAIF = {"size": "25MB", "rate": "2.53", "delay": "21.5", "stack": "published", "study": "saif"}
BACKLOG = (
    "A peak above the link's rate is a backlog that a resent packet released: goodput counts "
    "bytes as the client delivers them, in order."
)
window_s = units.limited(units.duration_s, 0.01, 86_400, "a window is between 10ms and 24h")


def fetch(trial: Trial) -> None:
    with Lab(trial) as lab:
        (progress,) = download(lab).progress
    goodput = goodput_mbit(progress, trial.cell["window_s"])
    trial.add_series("goodput", [(0, goodput[0][1]), *goodput] if goodput else [])
    trial.record(peak_mbit=max((rate for _, rate in goodput), default=None))
    if any(rate > lab.scenario.down.peak_mbit for _, rate in goodput):
        trial.warn("peak", BACKLOG)


EXPERIMENT = Experiment(
    name="throughput",
    summary="How fast does a long download run, and how steadily?",
    factors=[
        *factors.DOWNLOAD,
        Factor("window", "window_s", window_s, "1s", "goodput and its peak are averaged over this"),
    ],
    presets={
        "demo": Preset([CLIENTS | {"size": "15MB", "loss": "0,0.2"}]),
        "paper": Preset([CLIENTS | SAIF], runs=5),
    },
    trial=fetch,
    metrics=[*factors.DOWNLOAD_METRICS, Metric.gain("peak_mbit", "Peak goodput (Mbit/s)")],
    figures=[
        Figure(
            "goodput",
            "Goodput over time",
            "timeline",
            y="goodput",
            y_label="Goodput (Mbit/s)",
            steps="steps-pre",
        ),
        Figure("mean", "Mean goodput", "points", y="goodput_mbit", x="loss_pct"),
        Figure("peak", "Peak goodput", "points", y="peak_mbit", x="loss_pct"),
    ],
    table=["goodput_mbit", "peak_mbit", *factors.CPU_COLUMNS],
    check=planning.check_download,
    programs=planning.download_programs,
    cost=planning.download_cost,
)
