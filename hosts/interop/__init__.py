"""Starts an endpoint as quic-interop-runner does. docs/own-programs.md has the contract."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from hosts.content.certificates import Certificates
from quiclab.engine.lane import SCRATCH
from quiclab.process import NOBODY, SYSTEM_PATH, Command

SERVER_NAMES = ("server", "server4", "server46")
MOST_NEIGHBOURS = 1000  # of a script in its folder, since each takes a mount
_UNSUPPORTED = 127
_SCRIPTS = ("setup.sh", "wait-for-it.sh")
_WORKING = "endpoint"


def command(
    script: Path,
    role: str,
    logs: Path,
    issued: Certificates,
    folders: Mapping[str, Path],
    requests: str = "",
) -> Command:
    """It works in a writable copy of its own folder, which also has the runner's folders."""
    (qlogs := logs / "qlog").mkdir(exist_ok=True)
    os.chown(qlogs, NOBODY, NOBODY, follow_symlinks=False)
    shared = _shared(issued)
    ours = {"certs": shared / "certs", "logs": logs, **folders}
    ours |= {name: shared / name for name in _SCRIPTS}
    beside = {each.name: each for each in script.parent.iterdir() if each.exists()}
    working = {f"{_WORKING}/{name}": path for name, path in (beside | ours).items()}
    environment = {
        "ROLE": role,
        "TESTCASE": "http3",
        "REQUESTS": requests,
        "QLOGDIR": "/logs/qlog/",
        f"{role.upper()}_PARAMS": "",
        "PATH": f"{SYSTEM_PATH}:{shared}",
    }
    if role == "server":  # a client's keys go where the lab reads them
        environment["SSLKEYLOGFILE"] = "/logs/keys.log"
    return Command(
        [Path("/", _WORKING, script.name)],
        environment,
        folder=Path("/", _WORKING),
        overlay=ours | working | {f"{_WORKING}/{script.name}": script},
        declines_with=_UNSUPPORTED,
    )


def _shared(issued: Certificates) -> Path:
    folder = SCRATCH / "interop"
    if not folder.exists():
        (folder / "certs").mkdir(parents=True)
        named = {"ca.pem": issued.authority, "cert.pem": issued.certificate, "priv.key": issued.key}
        for name, source in named.items():
            shutil.copyfile(source, folder / "certs" / name)
        for name in _SCRIPTS:
            shutil.copyfile(Path(__file__).with_name(name), folder / name).chmod(0o755)
    return folder
