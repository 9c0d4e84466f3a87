"""Many clients on one server with a share of a core: how many requests can it answer in time?"""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

from quiclab.experiment import Experiment, Figure, Preset
from testbed.workloads import capacity

PATH = {"rate": "500", "delay": "5", "server-cpu": "10"}

EXPERIMENT = Experiment(
    name="capacity",
    summary="How many requests can a server answer in time?",
    factors=capacity.FACTORS,
    presets={"demo": Preset([PATH])},
    trial=capacity.find_capacity,
    metrics=capacity.METRICS,
    figures=[
        Figure("rate", "The highest rate", "points", y="requests_per_s", x="clients"),
        Figure("memory", "Memory for a connection", "points", y="connection_bytes", x="clients"),
    ],
    table=["goodput_mbit", "p50_ms", "p99_ms", "server_cpu_ms_per_request", "connection_bytes"],
    check=capacity.check,
    programs=capacity.programs,
    cost=capacity.cost,
    lasts_s=capacity.lasts_s,
)
