"""The cause and the named waits of 100 seeded cases, and whether their budgets add up.

quiclab python -m benchmarks.causes FOLDER SEED
"""

import dataclasses
import itertools
import random
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from analysis.derived import derived
from analysis.explain.causes import Cause
from analysis.explain.columns import BUDGET
from analysis.results import load
from benchmarks.common import new_folder, verdict
from benchmarks.known_causes import CASES, Case
from benchmarks.planted import pausing
from campaigns import settings
from campaigns.campaign import Campaign
from campaigns.catalogue import find
from hosts.servers import SERVERS
from quiclab import units
from quiclab.engine.scheduler import Observer
from quiclab.engine.store import Store
from quiclab.evidence.packets import PacketFacts
from quiclab.experiment import Factor
from quiclab.plan import Request, make_plan
from quiclab.trial import Status, Trial
from testbed.download import download
from testbed.lab import Lab

COUNT = 100
_INNER = """from mininet.topo import Topo
class Inner(Topo):
    def build(self):
        self.addLink(self.addHost("client"), self.addHost("r1"))
        self.addLink("r1", self.addHost("origin"), delay="10ms", {})
"""
# No case has these waits unless it asks for them, so to name one elsewhere is wrong.
_ONLY_PLANTED = {"retry", "amplification", "backhaul", "streams"}


def _fetch(trial: Trial) -> None:
    with Lab(trial) as lab:
        download(lab, during=pausing(trial.cell["pause_s"]))


def _request(case: Case, protocol: str, generator: random.Random, folder: Path) -> Request:
    pick, experiment = generator.randint, find(case.experiment)
    server = generator.choice([e for e in case.servers if protocol in SERVERS[e].protocols])
    flags: dict[str, Any] = {"protocol": protocol, "server": server, "loss": 0, "runs": 1}
    flags |= {"stack": "matched", "rate": pick(12, 30), "delay": pick(15, 40)}
    is_page = case.experiment == "page_load"
    flags |= {"site": "blog"} if is_page else {"size": f"{pick(1000, 1500)}KB"}
    flags |= case.flags(pick)
    if link := flags.pop("inner", None):
        flags["topology"] = path = folder / f"inner-{link}.py"
        path.write_text(_INNER.format(link))
    if case.experiment == "single_stream":
        factors = [*experiment.factors, Factor("pause", "pause_s", units.duration_s, "0", "")]
        experiment = dataclasses.replace(experiment, factors=factors, trial=_fetch)
    return settings.request(experiment, {name: str(value) for name, value in flags.items()})


def _judge(case: Case, found: Cause | None, facts: PacketFacts) -> str:
    if (facts.holdups.keys() - {case.holdup}) & _ONLY_PLANTED:
        return "wrong"
    if not facts.budget or (found and found.name == "unknown"):
        return "unknown"
    if found and not (found.name == case.cause and case.words in found.sentence):
        return "wrong"
    return "unnamed" if case.holdup and case.holdup not in facts.holdups else "right"


def measure(folder: Path, cases: Sequence[Case], **more: str) -> dict[str, Case]:
    """Into FOLDER/cases, with the seed from the command line. Returns each cell's case."""
    generator = random.Random(sys.argv[2] if sys.argv[2:] else 1)
    folder.mkdir(exist_ok=True)
    chosen = settings.run_settings({"out": str(folder / "cases"), "timeout": "60", **more})
    requests, known = [], dict[str, Case]()
    for case, protocol in itertools.cycle((e, each) for e in cases for each in e.protocols):
        requests.append(_request(case, protocol, generator, folder))
        known[make_plan(requests[-1:], chosen.options)[0].id] = case
        if len(known) == COUNT:
            break
    Campaign("causes", requests, chosen).measure("benchmarks.causes", Observer())
    return known


def main() -> bool:
    known = measure(folder := new_folder(), CASES)
    tally, worst = Counter[str](), 0.0
    with Store(folder / "cases") as store:
        cells = load(store).cells
        for name, case in known.items():
            trial = cells[name].trials[0]
            found = derived(store).causes.get(trial.trial)
            facts = store.evidence(trial.trial).packet_record or PacketFacts()
            kind = _judge(case, found, facts) if trial.status is Status.OK else str(trial.status)
            if found and facts.budget:
                spent_s = sum(trial.metrics[each] for each in BUDGET)
                worst = max(worst, abs(spent_s / trial.metrics["time_s"] - 1))
            tally[kind] += 1
            if kind != "right":
                truth = case.cause or case.holdup
                print(f"{trial.trial} is {truth}: {found or trial.reason} {facts.holdups}")
    adds_up = verdict(f"budgets are within {worst:.4%} of time_s", worst < 0.01)
    return verdict(str(dict(tally)), tally["right"] >= 95 and tally["wrong"] <= 2) and adds_up


if __name__ == "__main__":
    sys.exit(not main())
