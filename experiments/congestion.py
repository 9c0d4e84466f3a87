"""One sender in the situations that RFC 9743 and the BBR draft name: how does it use the link?"""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

from quiclab.experiment import Experiment, Figure, Preset
from testbed.workloads import congestion

HUE = ("server", "cc", "protocol")

EXPERIMENT = Experiment(
    name="congestion",
    summary="How does a sender's congestion control behave?",
    factors=congestion.FACTORS,
    presets={"demo": Preset([{}], runs=5)},
    trial=congestion.run,
    metrics=congestion.METRICS,
    figures=[
        Figure(
            "tradeoff",
            "Use of the link against queueing delay",
            "tradeoff",
            "link_use_pct",
            hue=HUE,
        ),
        Figure(
            "rate", "What the link carried, and what it could have", "capacity", "rate", hue=HUE
        ),
    ],
    table=["link_use_pct", "queue_delay_ms", "queue_p95_ms", "dropped_pct", "share_pct"],
    has_phases=True,
    implied=congestion.implied,
    check=congestion.check,
    programs=congestion.programs,
    cost=congestion.cost,
)
