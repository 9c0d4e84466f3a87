"""One file over one fresh connection: how long does each protocol take?"""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

from quiclab.experiment import Experiment, Figure, Grid, Preset
from quiclab.trial import Trial
from testbed import factors, planning
from testbed.download import download
from testbed.lab import Lab

LIU: Grid = {
    "client": "proxygen,curl,chromium,wget,quiche,aioquic",
    "protocol": factors.EACH_CLIENTS_PROTOCOLS,
    "size": "0,10KB,100KB,500KB,1MB,5MB,10MB",
    **factors.LIU_PATHS,
}

GALLIGAN = factors.GALLIGAN_PATH | {"size": "2MB"}

RACE = {"size": "2MB", "discovery": "race"}


def fetch(trial: Trial) -> None:
    with Lab(trial) as lab:
        download(lab)


EXPERIMENT = Experiment(
    name="single_stream",
    summary="How long does one file take?",
    factors=[*factors.DOWNLOAD, factors.RESUME_SESSION, *factors.RACE],
    presets={
        "demo": Preset(
            [
                {
                    "protocol": factors.EACH_CLIENTS_PROTOCOLS,
                    "size": "10KB,100KB,1MB,5MB",
                    "loss": "0,2",
                }
            ]
        ),
        "paper": Preset([LIU], runs=10),
        "galligan": Preset(
            [{**GALLIGAN, name: values} for name, values in factors.GALLIGAN_CHANGES.items()],
            runs=30,
        ),
        "fallback": Preset(
            [{**RACE, "udp": "open,blocked"}, {**RACE, "schedule": "1s:udp=blocked"}]
        ),
    },
    trial=fetch,
    metrics=[*factors.DOWNLOAD_METRICS, factors.EARLY_DATA, factors.FELL_BACK],
    figures=[
        Figure("time", "Download time", "points", y="time_s", x="size_bytes"),
        *(
            Figure(
                f"time-{x}", f"Download time by {name}", "points", y="time_s", x=x, optional=True
            )
            for name, x in (
                ("rate", "rate_mbit"),
                ("loss", "loss_pct"),
                ("loss towards the client", "loss_down_pct"),
                ("delay", "delay_ms"),
            )
        ),
        factors.PROGRESS_FIGURE,
    ],
    table=["ttfb_s", "goodput_mbit", "fell_back", "early_data", *factors.CPU_COLUMNS],
    check=planning.check_download,
    programs=planning.download_programs,
    cost=planning.download_cost,
)
