"""A browser script at work under the probe and the audit."""

import select
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any

from hosts import browser
from quiclab.errors import TimedOut, TrialFailed
from quiclab.process import PATIENCE_S, Priority, Process, folder_for, prioritise
from testbed.audit import Audit
from testbed.lab import Lab
from testbed.probe import Probe
from testbed.threads import drop_priority


class Browsing:
    """The script says when its timed part begins and ends. What comes around it has no priority."""

    def __init__(
        self,
        lab: Lab,
        script: str,
        flags: list[str],
        job: Mapping[str, Any],
        name: str = "client",
        host: str = "client",
    ) -> None:
        self._lab = lab
        self._ours, theirs = socket.socketpair()
        chromium = lab.binary(browser.CHROMIUM)
        command = browser.command(script, chromium, flags, job, folder_for(name))
        with theirs:
            self.process = lab.start(host, name, command, {3: theirs.fileno()})

    def reaches_checkpoint(self, wait_s: float) -> bool:
        """False if the time runs out first. Raises TrialFailed if the script ends instead."""
        watched: list[socket.socket | Process] = [self._ours, self.process]
        ready = select.select(watched, [], [], max(0, wait_s))[0]
        if ready and not (self._ours in ready and self._ours.recv(1)):
            self.process.wait(PATIENCE_S)
            raise self._failure()
        return bool(ready)

    def await_start(self) -> None:
        try:
            if self.reaches_checkpoint(3 * PATIENCE_S):
                return
        except TrialFailed:
            pass
        raise self.process.failure("browser did not start")  # the network has had no part in it

    def go_on(self) -> None:
        self._ours.send(b".")

    def result(self, wait_s: float = 5 * PATIENCE_S) -> dict[str, Any]:
        status = self.process.wait(wait_s)
        if status is None:
            raise TimedOut(f"timed out after {wait_s:g} s")
        if status:
            raise self._failure()
        return dict(self.process.report("result.json"))

    def _failure(self) -> TrialFailed:
        return TrialFailed("chromium: " + "".join(self.process.last_lines(1))[:200])


def timed(
    lab: Lab,
    visit: Browsing,
    *,
    extra_s: float = 0.0,
    during: Callable[[float], None] = lambda started_at: None,
) -> tuple[dict[str, Any], Probe]:
    """Runs its timed part, which may take `extra_s` beyond the trial's limit."""
    trial = lab.trial
    visit.await_start()
    audit = Audit(trial, lab.network, None, lab.quota(), has_browser=True)
    with Probe(lab.network, ()) as probe:
        try:
            started_at = audit.open_now(Priority.LONG_TRIAL)
            prioritise(0, Priority.YOUNG_TRIAL)
            trial.begin()
            visit.go_on()
            during(started_at)
            limit_s = trial.options.timeout_s + extra_s
            if not visit.reaches_checkpoint(started_at + limit_s - time.monotonic()):
                raise TimedOut(f"timed out after {limit_s:g} s")
        finally:
            audit.report()
    drop_priority()
    visit.go_on()
    return visit.result(), probe
