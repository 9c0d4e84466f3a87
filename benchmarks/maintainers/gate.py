"""The gate against planted regressions and unchanged copies. After FOLDER, name those to try."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import QUICLAB, new_folder, verdict
from hosts.servers import SERVERS
from hosts.stacks import SHIPPED
from quiclab import components

_SERVER = "server/src/bin/quiche-server.rs"
_EARLY = "config.enable_early_data();"
# Each with the file to edit, a text and its replacement, and the words that have to name it.
IN_QUICHE = {
    "quiche-beta": (
        "quiche/src/recovery/congestion/cubic.rs",
        "BETA_CUBIC: f64 = 0.7",
        "BETA_CUBIC: f64 = 0.6",
        "slow-down after a",
    ),
    "quiche-probe": (
        "quiche/src/recovery/congestion/recovery.rs",
        "duration = self.pto() *",
        "duration = self.pto() * 2 *",
        "probe time-out",
    ),
    "quiche-credit": (
        _SERVER,
        _EARLY,
        f"{_EARLY} config.set_max_stream_window(200_000); "
        "config.set_initial_max_stream_data_bidi_remote(200_000);",
        "credit",
    ),
    "quiche-idle": (
        _SERVER,
        _EARLY,
        f"{_EARLY} config.set_enable_cubic_idle_restart_fix(false);",
        "once losses have ended",
    ),
}
IN_AIOQUIC = {
    "aioquic-beta": "slow-down after a loss",
    "aioquic-probe": "probe time-out",
    "aioquic-restart": "window after idling",
    "aioquic-credit": "credit update",
}
UNCHANGED = ("quiche", "nginx", "ngtcp2")


def planted_quiche(folder: Path, file: str, text: str, replacement: str) -> Path:
    cargo = components.cache().parent / "cargo"
    shutil.copytree(components.ROOT / "hosts" / "servers" / "file_servers", folder / "server")
    flags = [
        "--release",
        "--offline",
        "--features",
        "quiche",
        "--target-dir",
        str(cargo / "target"),
    ]
    if file != _SERVER:
        shutil.copytree(next(cargo.glob("registry/src/*/quiche-0.*")), folder / "quiche")
        flags += ["--config", f'patch.crates-io.quiche.path="{folder / "quiche"}"']
    source = (folder / file).read_text()
    assert text in source
    (folder / file).write_text(source.replace(text, replacement))
    path = f"{components.folders()['rust'] / 'bin'}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CARGO_HOME": str(cargo)}
    subprocess.run(
        ["cargo", "build", "-q", *flags], cwd=folder / "server", env=environment, check=True
    )
    return Path(shutil.copy(cargo / "target" / "release" / "quiche-server", folder))


def _aioquic(name: str, fault: str) -> str:
    argv = [
        sys.executable,
        str(Path(__file__).with_name("planted_aioquic.py")),
        fault,
        "--cc=cubic",
    ]
    argv += ["--root={root}", "--certificate={certificate}", "--key={key}", "--bodies={uploads}"]
    return f"[server.{name}]\nargv = {json.dumps(argv)}\n"


def declared(folder: Path, name: str) -> tuple[str, str]:
    """The base, and the tables that declare `new`."""
    like, _, fault = name.partition("-")
    if name in IN_AIOQUIC:
        return "old", _aioquic("old", "none") + _aioquic("new", fault)
    binary = (
        planted_quiche(folder, *IN_QUICHE[name][:3])
        if fault
        else SERVERS[like].program(SHIPPED).path()
    )
    return like, f'[server.new]\nlike = "{like}"\nbinary = "{binary}"\ncc = "cubic"\n'


def is_right(folder: Path, name: str) -> bool:
    folder.mkdir(parents=True)
    base, tables = declared(folder, name)
    (folder / "gate.toml").write_text(tables)
    words: list[str | Path] = ["gate", folder / "gate.toml", "--base", base, "--new", "new"]
    words += ["--seed", str(time.time_ns() % 10**6), "--out", folder / "results"]
    began = time.monotonic()
    status = subprocess.run([*QUICLAB, *words], stdout=subprocess.DEVNULL, check=False).returncode
    took_s = time.monotonic() - began
    scenarios = json.loads((folder / "results" / "gate.json").read_text())["scenarios"]
    changes = [f"{each['name']}: {change}" for each in scenarios for change in each["changes"]]
    print(*changes, sep="\n")
    naming = IN_AIOQUIC.get(name) or IN_QUICHE.get(name, [""])[-1]
    is_met = status == 1 and any(naming in each for each in changes) if naming else not status
    return verdict(f"{name}: status {status} after {took_s:.0f} s", is_met and took_s < 600)


def main() -> bool:
    folder, names = new_folder(), sys.argv[2:] or [*IN_QUICHE, *IN_AIOQUIC, *UNCHANGED]
    return all([is_right(folder / f"{at}-{name}", name) for at, name in enumerate(names)])  # noqa: C419


if __name__ == "__main__":
    sys.exit(not main())
