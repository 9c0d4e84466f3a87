"""What `explain` and `fit` make of one end's capture, against the truth that the lab knows.

quiclab python -m benchmarks.captures.causes FOLDER SEED
"""

import contextlib
import io
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from analysis.captures.explanation import explain, sightings
from analysis.captures.files import read_file, read_keys
from analysis.results import CellResult, load
from benchmarks import causes
from benchmarks.common import new_folder, verdict
from benchmarks.known_causes import CASES, FRONTS
from campaigns.campaign import Campaign
from campaigns.files import sweep_file
from cli.main import dispatch
from quiclab.engine.scheduler import Observer
from quiclab.engine.store import Store
from quiclab.plan import make_plan
from quiclab.trial import Status

ENDS = {"client": "client/packets.pcap", "server": "server.pcap"}
# Only a transfer has a cause in the full record.
TRANSFERS = [each for each in CASES if each.cause]
_OF_THE_PROGRAMS = ("server_cpu_pct", "pause_s")  # which no network reproduces


def _way(cell: CellResult) -> str:
    return "up" if cell.stored.experiment == "upload" else "down"


def _true(cell: CellResult, name: str, unit: str) -> float:
    return float(cell.factors.get(f"{name}_{_way(cell)}_{unit}") or cell.factors[f"{name}_{unit}"])


def _fit(cell: CellResult, files: Path, end: str) -> Path:
    server = cell.factors["server"] if cell.factors["server"] in FRONTS else "nginx"
    flags = [
        "--keys",
        files / "client/tls.keys",
        "--server",
        server,
        "--out",
        files / f"{end}.toml",
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        dispatch(["fit", *map(str, [files / ENDS[end], *flags])])
    return files / f"{end}.toml"


def _recovered(cell: CellResult, path: Path) -> dict[str, bool]:
    text, way = path.read_text(), _way(cell)
    top: dict[str, Any] = tomllib.loads(text)
    found = {"delay": abs(top["delay"] / _true(cell, "delay", "ms") - 1) <= 0.1}
    if not re.search(rf"(?m)^rate-{way} .*only a bound", text):
        found["rate"] = abs(top.get(f"rate-{way}", 0) / _true(cell, "rate", "mbit") - 1) <= 0.1
    ends = re.search(rf"(?m)^loss-{way} .* interval (\S+) to (\S+)", text)
    found["loss"] = bool(ends and float(ends[1]) <= _true(cell, "loss", "pct") <= float(ends[2]))
    return found


def _reproduce(folder: Path, originals: dict[Path, float]) -> bool:
    requests, cells = [], {}
    for path in originals:
        (request,), chosen = sweep_file.read(path, {"runs": "1", "out": str(folder / "again")})
        requests.append(request)
        cells[path] = make_plan([request], chosen.options)[0].id
    Campaign("again", requests, chosen).measure("benchmarks.captures.causes", Observer())
    with Store(folder / "again") as store:
        times = {
            path: store.trials(cell)[0].metrics.get("time_s", 0) for path, cell in cells.items()
        }
    apart = [path for path, time_s in originals.items() if abs(times[path] / time_s - 1) > 0.15]
    for path in apart:
        print(f"{path} took {times[path]:.3f} s, and its original {originals[path]:.3f} s")
    near = len(originals) - len(apart)
    return verdict(
        f"{near} of {len(originals)} loss-free times are within 15 %", near >= 0.9 * len(originals)
    )


def main() -> bool:
    causes.measure(folder := new_folder(), TRANSFERS, capture="pcap")
    tallies = {name: Counter[Any]() for name in (*ENDS, "delay", "rate", "loss")}
    originals: dict[Path, float] = {}
    with Store(folder / "cases") as store:
        cells = [e for e in load(store).cells.values() if e.trials[0].status is Status.OK]
    for number, cell in enumerate(cells):
        (trial,), is_plain = cell.trials, cell.factors["topology"] == "baseline"
        files, truth = folder / "cases" / "trials" / trial.trial, trial.metrics["limited_by"]
        for end, name in ENDS.items():
            found = explain(
                sightings(read_file(files / name, read_keys(files / "client/tls.keys")))[0]
            )
            kind = {"unknown": "unknown", truth: "equal"}.get(found.cause.name, "wrong")
            tallies[end][kind] += 1
            checks = _recovered(cell, _fit(cell, files, end)) if is_plain else {}
            for what, is_right in checks.items():
                tallies[what][is_right] += 1
            if kind != "equal" or not all(checks.values()):
                print(f"{trial.trial} is {truth}; at the {end}: {found.cause.name} {checks}")
        is_networks = is_plain and not any(map(cell.factors.get, _OF_THE_PROGRAMS))
        if is_networks and not trial.metrics["lost_packets"]:
            originals[files / f"{list(ENDS)[number % 2]}.toml"] = trial.metrics["time_s"]
    met = [
        verdict(
            f"at the {end}: {dict(own)}", own["equal"] >= 0.9 * len(cells) and own["wrong"] <= 3
        )
        for end, own in ((each, tallies[each]) for each in ENDS)
    ]
    for what, least in ("delay", 1), ("rate", 1), ("loss", 0.95):
        right, count = tallies[what][True], tallies[what].total()
        met.append(verdict(f"fit finds the {what} in {right} of {count}", right >= least * count))
    return _reproduce(folder, originals) and all(met)


if __name__ == "__main__":
    sys.exit(not main())
