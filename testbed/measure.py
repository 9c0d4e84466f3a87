"""The one timed section. It starts the instruments, runs a workload, audits, and grants `ok`."""

import functools
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from hosts.content.text import TextFile
from quiclab.engine.admission import cores
from quiclab.errors import LabError
from quiclab.evidence import Evidence
from quiclab.process import PATIENCE_S, Priority, Process, prioritise
from testbed.checks import verify_tcp_cc, verify_tunnels
from testbed.instruments.audit import Audit
from testbed.instruments.cpu import Meter
from testbed.instruments.probe import Probe
from testbed.instruments.threads import drop_priority
from testbed.lab import Lab

Checks = Mapping[str, Callable[[], None]]  # by what they prove; each raises TrialFailed
REQUIRED_CHECKS = ("protocol", "status", "length")


class Span:
    """The instruments around what is timed. A workload opens it once, in one of two ways."""

    def __init__(
        self,
        lab: Lab,
        files: Sequence[TextFile] = (),
        *,
        has_browser: bool = False,
        follows_sender: bool = False,
    ) -> None:
        self.lab = lab
        self.probe = Probe(lab.network, files)
        self.clients: list[Process] = []  # which are ended with the span, if they still run
        self.started_at = 0.0  # what times count from, on the monotonic clock
        self._is_closed, self._has_browser = False, has_browser
        self._meters: dict[str, tuple[Meter, float]] = {}  # with what each showed at the start
        followed = self.probe if follows_sender else None
        self._audit = Audit(lab.trial, lab.network, followed, lab.quota(), has_browser=has_browser)

    def __enter__(self) -> Self:
        sys.setswitchinterval(0.0002)  # how long this thread may keep the probe waiting
        self.probe.__enter__()
        for server in self.lab.processes:
            server.prioritise(Priority.YOUNG_TRIAL if cores() > 1 else Priority.SERVER_ON_ONE_CORE)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        for client in self.clients:
            if client.wait(0) is None:
                client.stop()
        self.probe.__exit__()
        self._audit.report()

    def open_at_first_packet(self, launch: Callable[[], Process]) -> None:
        """For a client that begins by itself. Its start-up is untimed, and has no priority."""
        client = launch()
        prioritise(0, Priority.YOUNG_TRIAL)
        self.lab.wait([self.probe.first_packet, client], PATIENCE_S)
        self.probe.catch_up()
        if self.probe.first_packet_at is None:
            # Whatever kept it from starting, the network has had no part in it.
            raise client.failure("sent no packet")
        self.started_at = self.probe.first_packet_at
        self._audit.open(self.started_at)
        self._begin()

    def open_now(self) -> None:
        """For clients that wait to be told to begin."""
        self.started_at = self._audit.open_now(Priority.LONG_TRIAL)
        prioritise(0, Priority.YOUNG_TRIAL)
        self._begin()

    def _begin(self) -> None:
        lab = self.lab
        meters = {"server": lab.server_meter} if lab.scenario.front_name in lab.servers else {}
        if not self._has_browser:  # whose driver is ours
            meters["client"] = Meter(lab.network.client, self.clients, lab.tunnels.processes)
        if lab.trial.options.clock.has_cpu_time:
            self._meters = {name: (e, e.used_s()) for name, e in meters.items() if e.is_whole}
        if self.lab.reload:
            self.lab.reload.count_from(self.started_at)
        self.lab.trial.begin()

    def close(self) -> None:
        """Ends the audit. Call it at the last byte, while the client's threads are still there."""
        if self.started_at and not self._is_closed:
            self.lab.trial.timed, self._is_closed = (self.started_at, time.monotonic()), True
            used = {name: round(e.used_s() - was, 6) for name, (e, was) in self._meters.items()}
            self.lab.trial.attest(Evidence(cpu_s=used))
        if self.lab.reload:
            self.lab.reload.cancel()
        self._audit.close()

    def cpu_costs(self, unit: str, amount: float) -> dict[str, float]:
        """As columns: each end's CPU seconds over this amount."""
        used = self.lab.trial.outcome.evidence.cpu_s if amount else {}
        return {f"{name}_cpu_{unit}": cpu_s / amount for name, cpu_s in used.items()}

    def left_s(self, at_s: float) -> float:
        """The time until so many seconds after the start."""
        return self.started_at + at_s - time.monotonic()

    def sleep_until(self, at_s: float) -> None:
        self.lab.wait([], self.left_s(at_s))


class Workload(ABC):
    """What `measure` runs. It calls these methods in the order in which they stand here."""

    files: Sequence[TextFile] = ()  # the probe has a pipe for each, and stamps and hashes it
    has_browser = False  # whose threads wait for one another
    follows_sender = False  # there is one connection at a time, whose TCP state is worth sampling
    is_warm = False  # any tunnel is open before the span is

    def __init__(self, lab: Lab) -> None:
        self.lab, self.trial = lab, lab.trial

    def prepare(self) -> None:  # noqa: B027 (optional)
        """What is not timed, such as an earlier visit or starting a browser."""

    @abstractmethod
    def run(self, span: Span) -> None:
        """Opens the span, and returns when what is timed is over."""

    def keep(self, span: Span) -> None:  # noqa: B027 (optional)
        """Stores what shows how far it came. This is called after a failure too."""

    def collect(self) -> None:  # noqa: B027 (optional)
        """Fetches what its clients have to report."""

    @abstractmethod
    def checks(self, span: Span) -> Checks:
        """What must be true for its numbers to count: REQUIRED_CHECKS, and any others."""

    @abstractmethod
    def record(self, span: Span) -> None:
        """Records its metrics."""


def measure(workload: Workload) -> None:
    """The trial can't be `ok` unless this returns, even if its experiment catches the error."""
    lab, trial = workload.lab, workload.trial
    trial.unproven += 1
    is_reliable = any(hop.tunnel.mode == "stream" for hop in lab.scenario.hops)
    trial.attest(Evidence(quirks=lab.scenario.quirks, has_reliable_tunnel=is_reliable))
    workload.prepare()
    span = Span(
        lab,
        workload.files,
        has_browser=workload.has_browser,
        follows_sender=workload.follows_sender,
    )
    try:
        with span:
            workload.run(span)
    finally:
        workload.keep(span)
    workload.collect()

    checks = dict(workload.checks(span))
    if missing := [name for name in REQUIRED_CHECKS if name not in checks]:
        raise LabError(f"{type(workload).__name__} has no check of the {missing[0]}")
    if any(each.transport == "tcp" for each in span.probe.connections):
        checks["tcp_cc"] = lambda: verify_tcp_cc(lab, span.probe.connections)
    if lab.scenario.hops:
        checks["tunnel"] = lambda: verify_tunnels(lab, span.probe, is_warm=workload.is_warm)
    if lab.reload:
        checks["reload"] = functools.partial(lab.reload.verify, lab.servers["origin"])
    for check in checks.values():
        check()
    trial.attest(Evidence(checked=tuple(checks)))
    drop_priority()
    workload.record(span)
    trial.unproven -= 1
