"""A CPU quota for a server. A cgroup would outlive its lane, so the server is paused instead."""

import os
import signal
import time
from contextlib import suppress

from quiclab.errors import LabError
from quiclab.process import Process
from testbed.instruments.cpu import Meter
from testbed.instruments.threads import Watcher

_STEP_S = 0.002
_SAVINGS_S = 0.1  # of the quota that an idle server can keep for later


class Quota(Watcher):
    def __init__(self, server: Process, meter: Meter, share: float) -> None:
        self.held_s = 0.0
        self._server, self._used_s, self._share = server, meter.used_s, share
        super().__init__(self._enforce)

    def _enforce(self) -> None:
        with suppress(LabError):  # the link has died, which the audit reports
            self._keep_to_share()

    def _keep_to_share(self) -> None:
        credit_s, used_s, at = 0.0, self._used_s(), time.monotonic()
        while not self.ended.wait(_STEP_S):
            now, now_used_s = time.monotonic(), self._used_s()
            credit_s += (now - at) * self._share - (now_used_s - used_s)
            credit_s, used_s, at = min(credit_s, _SAVINGS_S * self._share), now_used_s, now
            if credit_s < 0:
                os.killpg(self._server.pid, signal.SIGSTOP)
                self.ended.wait(-credit_s / self._share)
                os.killpg(self._server.pid, signal.SIGCONT)
                self.held_s += time.monotonic() - now
