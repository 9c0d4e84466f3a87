"""Each proxy's top rate through one tunnel, and its CPU time for a byte."""

import sys
from pathlib import Path
from typing import Any

from benchmarks.common import new_folder, verdict
from campaigns.api import run
from hosts.proxies import TUNNEL_PROXIES
from quiclab.engine.store import Store

RATES_MBIT = (30, 60, 120, 180, 250, 400)
SHORT_PATH = {"mode": "datagram", "loss": 0, "delay": 1, "backhaul_delay": 1, "queue": "50ms"}


def climb(folder: Path, proxy: str) -> tuple[float, dict[int, float]]:
    """The best goodput of a valid trial on ever faster links, and the ns for a byte on each."""
    best, costs = 0.0, {}
    for rate in RATES_MBIT:
        flags: dict[str, Any] = SHORT_PATH | {"rate": rate, "size": f"{rate * 0.25}MB", "runs": 1}
        out = folder / f"{proxy}-{rate}"
        (trial,) = run(
            "masque", proxy=proxy, client="quiche", server="quiche", out=out, report=False, **flags
        ).to_dict("records")
        if trial["status"] != "ok":
            print(f"{proxy} at {rate} Mbit/s: {trial['reason']}")
            break
        with Store(out) as store:
            cpu_s = store.evidence(trial["trial"]).as_stored()["audit"]["cpu_s"]
        costs[rate] = cpu_s["proxy"] * 1e9 / trial["size_bytes"]
        print(f"{proxy} at {rate} Mbit/s: {trial['goodput_mbit']:.1f}, {costs[rate]:.0f} ns a byte")
        best = max(best, trial["goodput_mbit"])
    return best, costs


def main() -> bool:
    folder = new_folder()
    found = {proxy: climb(folder, proxy) for proxy in TUNNEL_PROXIES}
    (ours, our_costs), (envoys, its_costs) = found["quiche"], found["envoy"]
    is_cheap = all(our_costs[each] <= its_costs[each] for each in our_costs.keys() & its_costs)
    is_fast = verdict(f"one tunnel carries {ours:.1f} Mbit/s, Envoy's {envoys:.1f}", ours >= envoys)
    return verdict("it takes no more CPU time for a byte at any rate", is_cheap) and is_fast


if __name__ == "__main__":
    sys.exit(not main())
