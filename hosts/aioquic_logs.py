"""The logs and TLS keys of our aioquic programs."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from aioquic.quic.logger import QuicLogger


class Logs:
    """Nothing touches a file until `write`, which is for when the trial is over."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.folder: Path | None = arguments.qlog
        self.qlog = QuicLogger()

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--qlog", type=Path, metavar="DIR", help="keep every event there")

    def settings(self) -> dict[str, Any]:
        """For a QuicConfiguration."""
        keys = os.environ.get("SSLKEYLOGFILE")
        return {
            "quic_logger": self.qlog if self.folder else None,
            "secrets_log_file": Path(keys).open("a") if keys else None,
        }

    def write(self) -> None:
        if self.folder:
            (self.folder / "aioquic.qlog").write_text(json.dumps(self.qlog.to_dict()))


def log_request(path: str, status: int) -> None:
    with Path("access.log").open("a") as log:
        print(json.dumps({"path": path, "protocol": "HTTP/3", "status": status}), file=log)
