"""Small requests at a steady rate, as an API gets them: how slow are the slowest?"""

if __name__ == "__main__":
    from _launch import launch

    launch(__file__)

from quiclab.experiment import Experiment, Figure, Preset
from testbed.workloads import requests

TAIL = {"server": "all", "loss": "0,1,2", "beside": "none,download"}

EXPERIMENT = Experiment(
    name="requests",
    summary="How long do an API's requests take?",
    factors=requests.FACTORS,
    presets={"demo": Preset([{"loss": "0,2"}]), "tail": Preset([TAIL])},
    trial=requests.send_requests,
    metrics=requests.METRICS,
    figures=[
        Figure("tail", "Latency by percentile, over all runs", "tail", y="requests"),
        Figure("p99", "The 99th percentile", "points", y="p99_ms", x="loss_pct"),
    ],
    table=[
        "p50_ms",
        "p99_ms",
        "answered",
        "blocked_s",
        "beside_mbit",
        "lower_bounds",
        "server_cpu_ms_per_request",
        "server_cpu_ms_per_handshake",
    ],
    compared=["p50_ms", "p99_ms"],
    has_budget=True,
    implied=requests.implied,
    check=requests.check,
    programs=requests.programs,
    cost=requests.cost,
)
