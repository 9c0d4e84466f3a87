"""A client that gets ready by itself, and is then told when to begin."""

import socket

from hosts.client import GATE
from quiclab.errors import TimedOut, TrialFailed
from quiclab.process import PATIENCE_S, Command, Process
from testbed.lab import Lab


class Gated:
    """It writes a byte to its descriptor GATE at each checkpoint, and waits for one."""

    def __init__(
        self, lab: Lab, name: str, command: Command, title: str, host: str = "client"
    ) -> None:
        """`title` is the program's name in messages."""
        self._lab, self._title = lab, title
        self._ours, theirs = socket.socketpair()
        with theirs:
            self.process = lab.start(host, name, command, {GATE: theirs.fileno()})

    def reaches_checkpoint(self, wait_s: float) -> bool:
        """False if the time runs out first. Raises TrialFailed if the program ends instead."""
        watched: list[socket.socket | Process] = [self._ours, self.process]
        ready = self._lab.wait(watched, wait_s)
        if ready and not (self._ours in ready and self._ours.recv(1)):
            self.process.wait(PATIENCE_S)
            raise self._failure()
        return bool(ready)

    def await_checkpoint(self, wait_s: float) -> None:
        if not self.reaches_checkpoint(wait_s):
            raise TimedOut(f"timed out after {wait_s:g} s")

    def go_on(self, word: str = ".") -> None:
        self._ours.send(word.encode())

    def _failure(self) -> TrialFailed:
        return TrialFailed(f"{self._title}: " + "".join(self.process.last_lines(1))[:200])
