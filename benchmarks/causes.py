"""limited_by on 30 seeded cases with a known cause, and what watching for it costs.

quiclab python -m benchmarks.causes FOLDER SEED
"""

import random
import sys
from collections import Counter
from typing import Any
from unittest import mock

from analysis.derived import derived
from analysis.results import load
from benchmarks.common import new_folder, verdict
from campaigns import run, settings
from campaigns.campaign import Campaign
from campaigns.catalogue import find
from quiclab.engine.scheduler import Observer
from quiclab.engine.store import Store
from quiclab.plan import make_plan


def draw(cause: str, generator: random.Random) -> dict[str, Any]:
    pick = generator.randint
    rate, delay = pick(5, 30), pick(10, 40)
    if cause == "link":
        return {"rate": rate, "delay": delay, "size": f"{rate * pick(500, 900)}KB"}
    if cause == "latency":
        return {"rate": rate, "delay": delay + 10, "size": f"{pick(1, 40)}KB"}
    if cause == "loss":
        return {
            "rate": rate + 5,
            "delay": delay,
            "loss": pick(3, 8),
            "size": f"{pick(500, 1200)}KB",
        }
    if cause == "flow_control":
        buffer = {"send-buffer": f"{pick(16, 48)}KB"}
        return {"rate": rate + 20, "delay": delay + 10, "size": f"{pick(1000, 2000)}KB", **buffer}
    quota = {"server-cpu": pick(1, 3) / 10}
    return {
        "rate": rate + 60,
        "delay": delay // 5,
        "size": f"{pick(4, 6)}MB",
        "queue": "10ms",
        **quota,
    }


def main() -> bool:
    folder, generator = new_folder(), random.Random(sys.argv[2] if sys.argv[2:] else 1)
    chosen, known = settings.run_settings({"out": str(folder / "cases")}), {}
    requests = []
    for cause in ["link", "latency", "loss", "flow_control", "cpu"] * 3:
        for protocol in ("h2", "h3"):
            flags = {"protocol": protocol, "loss": 0, "runs": 1} | draw(cause, generator)
            requests.append(
                settings.request(find("single_stream"), {k: str(v) for k, v in flags.items()})
            )
            known[make_plan(requests[-1:], chosen.options)[0].id] = cause
    Campaign("causes", requests, chosen).measure("benchmarks.causes", Observer())
    tally: Counter[str] = Counter()
    with Store(folder / "cases") as store:
        for cell in load(store).experiments[0].cells:
            found, right = derived(store).causes.get(cell.trials[0].trial), known[cell.stored.id]
            kind = "right" if found and found.name == right else "wrong"
            tally["unknown" if found and found.name == "unknown" else kind] += 1
            if kind == "wrong":
                print(f"{cell.trials[0].trial} is {right}: {found or cell.trials[0].reason}")
    is_right = verdict(str(dict(tally)), tally["right"] >= 27 and not tally["wrong"])

    flags = {"size": "10KB,2MB", "loss": 0, "runs": 5, "jobs": 1, "report": False}
    watched = run("single_stream", out=folder / "watched", **flags)  # type: ignore[arg-type]
    with mock.patch("testbed.instruments.sampler.Sampler.start"):
        blind = run("single_stream", out=folder / "blind", **flags)  # type: ignore[arg-type]
    first, second = (
        each.groupby(["size_bytes", "protocol"]).time_s.median() for each in (watched, blind)
    )
    worst = max(first / second - 1, key=abs)
    return (
        verdict(f"sampling changes times by {worst:+.2%} at most", abs(worst) < 0.01) and is_right
    )


if __name__ == "__main__":
    sys.exit(not main())
