"""A client at work under the probe and the audit, from its start to its verified last byte."""

import select
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from hosts.client import Fetch
from hosts.clients import CLIENTS
from hosts.content.text import TextFile
from quiclab.errors import TimedOut, TrialFailed
from quiclab.lane import TEMPORARY
from quiclab.process import PATIENCE_S, Priority, Process, folder_for, prioritise
from testbed.audit import Audit
from testbed.lab import Lab
from testbed.probe import Probe, Signal
from testbed.threads import raise_priority

_YOUNG_S = 0.5
_TICKET_TRIES = 5


def _readable(watched: Sequence[Process | Signal], wait_s: float) -> list[Process | Signal]:
    return select.select(watched, [], [], max(0, wait_s))[0]


class Transfer:
    """In a `with` block: `start`, then `wait`. Leaving the block files the audit."""

    def __init__(
        self, lab: Lab, files: Sequence[TextFile], give_up_s: float | None = None, clients: int = 1
    ) -> None:
        """Several `clients` share the files, each over a connection of its own."""
        self.lab, self.trial, self._clients = lab, lab.trial, clients
        self.client = CLIENTS[self.trial.cell["client"]]
        self.attempts: list[Process] = []
        self.paths: list[str] = []  # that the latest attempt asked for
        self.offset = 0
        self.migrates = self.client.migrates or bool(lab.scenario.hops)  # a tunnel does it for any
        if lab.scenario.rebinds:  # which asks nothing of a QUIC client
            self.migrates = self.trial.cell["protocol"] == "h3"
        # One that migrates has to sit out the outage.
        migrates = self.migrates and self.trial.cell.get("migrate") is not False
        self._give_up_s = None if migrates else give_up_s
        self._session = self._earn_ticket() if self.trial.cell.get("resume_session") else None
        self.probe = Probe(lab.network, files)
        self._audit = Audit(
            self.trial, lab.network, self.probe, lab.quota(), has_browser=self.client.is_browser
        )
        self._complete = self.probe.after(max(1, sum(file.size_bytes for file in files)))
        self._is_young = True

    def __enter__(self) -> Self:
        sys.setswitchinterval(0.0002)  # how long this thread may keep the probe waiting
        self.probe.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._audit.close()
        for process in self._running():
            process.stop()
        self.probe.__exit__()
        self._audit.report()

    @property
    def started_at(self) -> float:
        assert self.probe.first_packet_at is not None
        return self.probe.first_packet_at

    def start(self) -> None:
        """Returns at the client's first packet. Its start-up is untimed and has no priority."""
        for server in self.lab.processes:
            server.prioritise(Priority.YOUNG_TRIAL)
        self._launch(0)
        prioritise(0, Priority.YOUNG_TRIAL)
        _readable([self.probe.first_packet, self.attempts[-1]], PATIENCE_S)
        self.probe.catch_up()
        if self.probe.first_packet_at is None:
            # Whatever kept it from starting, the network has had no part in it.
            raise self.attempts[-1].failure("sent no packet")
        self._audit.open(self.started_at)
        for turn in range(1, self._clients):
            self._launch(0, turn)
        self.trial.begin()

    def restart(self) -> None:
        """Ends the client if it still runs, and starts it again for what it would ask for."""
        self.attempts[-1].stop()
        self.probe.catch_up()
        (body,) = self.probe.bodies
        kept = body.position if self.client.continues else 0
        self._complete = self.probe.after(body.received + body.file.size_bytes - kept)
        if not kept:
            body.rewind()
        self._launch(kept)

    def wait(self, signal: Signal | None = None) -> bool:
        """Until the signal (True) or the client's end (False). Raises TimedOut at the limit."""
        limit_s = self.trial.options.timeout_s
        while True:
            awaited = (self._running() or self.attempts)[-1]
            watched: list[Process | Signal] = [awaited, self._complete]
            watched += [signal] if signal else []
            until = self.started_at + (min(_YOUNG_S, limit_s) if self._is_young else limit_s)
            ready = _readable(watched, until - time.monotonic())
            if signal in ready:
                return True
            if self._complete in ready:
                self._audit.close()  # while all of the client's threads are still there
                self._complete = Signal()
            elif ready:
                if not self._running():
                    self.probe.catch_up()
                    return False
            elif self._is_young:
                self._is_young = False
                raise_priority(Priority.LONG_TRIAL)
            else:
                raise TimedOut(f"timed out after {limit_s:g} s")

    def finish(self) -> None:
        self.wait()
        for process in self.attempts[-self._clients :]:
            if status := process.wait():
                raise self._failure(process, f"ended with status {status}")

    def _running(self) -> list[Process]:
        return [each for each in self.attempts[-self._clients :] if each.wait(0) is None]

    def _failure(self, process: Process, what: str) -> TrialFailed:
        front = self.lab.scenario.front_name
        logged = self.lab.requests(front, self.paths)
        if refusals := [request.status for request in logged if request.status >= 400]:
            return TrialFailed(f"the {front} answered {refusals[-1]}")
        said = "".join(f": {line.strip()}" for line in process.last_lines(1))
        return TrialFailed(f"{self.trial.cell['client']} {what}{said}")

    def _launch(self, offset: int, turn: int = 0) -> None:
        # Marked after a restart, so that the access log tells the attempts apart.
        mark = f"?attempt={len(self.attempts) + 1}" if self.attempts and not turn else ""
        bodies = self.probe.bodies
        self.paths, self.offset = [body.file.path + mark for body in bodies], offset
        outputs = {body.file.path + mark: body.pipe for body in bodies[turn :: self._clients]}
        name = f"client-{turn + 1}" if turn else "client"
        self.attempts.append(self._run_client(name, outputs, offset, self._session))

    def _run_client(
        self, name: str, outputs: dict[str, Path], offset: int, session: Path | None
    ) -> Process:
        scenario, cell = self.lab.scenario, self.trial.cell
        fetch = Fetch(
            host=scenario.front_name,
            address=self.lab.network.addresses[scenario.front_name],
            protocol=cell["protocol"],
            outputs=outputs,
            certificates=self.lab.certificates,
            folder=folder_for(name),
            window_bytes=scenario.buffer_bytes,
            limit_s=self.trial.options.timeout_s,
            give_up_s=self._give_up_s,
            offset=offset,
            migrate=cell.get("migrate") is not False and not scenario.hops,
            session=session,
            shows_headers=not scenario.front.has_log,
            qlog="qlog" in self.trial.options.capture,
        )
        command = self.client.command(self.lab.binary(self.client.program), fetch)
        return self.lab.start("client", name, command)

    def _earn_ticket(self) -> Path:
        """An earlier visit. Under loss the ticket may not come before the client has gone."""
        session = TEMPORARY / "session"
        outputs = {self.lab.publish("ticket.txt", 0).path: TEMPORARY / "ticket.txt"}
        for _ in range(_TICKET_TRIES):
            visit = self._run_client("first-visit", outputs, 0, session)
            if visit.wait(self.trial.options.timeout_s / _TICKET_TRIES) is None:
                visit.stop()
            elif session.exists() and session.stat().st_size:
                self.lab.restart_tunnels()
                return session
        raise TrialFailed(f"no session ticket came in {_TICKET_TRIES} visits")
