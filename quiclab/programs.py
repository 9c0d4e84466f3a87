"""The outside programs that trials run: where each one is, and its version."""

import hashlib
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from quiclab import components
from quiclab.errors import LabError


@dataclass(frozen=True)
class Program:
    name: str
    component: str | None  # None: only the user can bring it
    file: str
    # What makes it tell its version. None: nothing does, so its digest stands in.
    version_flags: tuple[str, ...] | None = ("--version",)
    replaceable: bool = True  # by --program
    location: str | None = None  # of one that a sweep file declares

    def path(self, named: Mapping[str, str] | None = None) -> Path:
        """The binary that the user named for it, or else ours."""
        if named and self.name in named:
            return Path(named[self.name])
        if self.location:
            return Path(self.location)
        if self.component is None:
            raise LabError(f"{self.name} is not installed; name it with --program {self.name}=PATH")
        return components.folders()[self.component] / "bin" / self.file

    def version(self, named: Mapping[str, str]) -> str:
        path = self.path(named)
        try:
            if self.version_flags is None:
                return _digest(path)
            answer = subprocess.run(
                [path, *self.version_flags],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=120,
                check=False,
                env={"PATH": os.defpath},
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise LabError(f"{self.name} can't be run: {error}") from error
        first_line = (answer.stdout + answer.stderr).strip().partition("\n")[0]
        version = " ".join(first_line.replace(str(path), self.file).split())
        # A binary under development changes without changing its version.
        return f"{version} ({_digest(path)})" if self.name in named or self.location else version


def _digest(path: Path) -> str:
    with path.open("rb") as binary:
        return "sha256 " + hashlib.file_digest(binary, "sha256").hexdigest()[:12]
