"""Bringing files from one end to the other, and what must be true for the time to count."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from hosts.load.adapter import SESSION_RESUMED
from hosts.server import LoggedRequest
from quiclab.errors import TrialFailed
from quiclab.evidence import Body, Evidence
from testbed.lab import Lab
from testbed.measure import Checks, Span, Workload, measure
from testbed.series import Series, thin
from testbed.settings import DownloadSettings
from testbed.transfer import Transfer


@dataclass(frozen=True)
class Download:
    """A verified download. Times are seconds since its first packet."""

    progress: list[Series]  # for each stream, the position in its file over time
    ends_s: list[float]
    transfer: Transfer


def download(
    lab: Lab,
    *,
    during: Callable[[Transfer], None] = Transfer.start,
    give_up_s: float | None = None,
) -> Download:
    """Has the cell's client fetch the cell's files, and records factors.DOWNLOAD_METRICS.

    In a lab whose client sends, the file goes the other way.
    `during` starts the transfer, and may act on it before it is left to finish.
    """
    if DownloadSettings.of(lab.trial.cell).races:
        during, give_up_s = _fall_back, lab.scenario.handover.client_timeout_s
    workload = _Downloading(lab, during, give_up_s)
    measure(workload)
    return workload.result


def _fall_back(transfer: Transfer) -> None:
    """A client whose QUIC falls silent gives up in time, and races again."""
    transfer.start()
    transfer.wait()
    (body,) = transfer.probe.bodies
    if body.position < body.file.size_bytes:
        transfer.restart()


class _Downloading(Workload):
    follows_sender = True
    result: Download

    def __init__(
        self, lab: Lab, during: Callable[[Transfer], None], give_up_s: float | None
    ) -> None:
        super().__init__(lab)
        self._during, self._give_up_s = during, give_up_s
        self._settings = DownloadSettings.of(lab.trial.cell)

    def prepare(self) -> None:
        size_bytes, connections = self._settings.size_bytes, self._settings.inner_connections
        # Streams have a file of that size each, and connections share it.
        shares = [len(range(turn, size_bytes, connections)) for turn in range(connections)]
        sizes = enumerate(shares * self._settings.streams, 1)
        self.files = [self.lab.publish(f"file{number}.txt", size) for number, size in sizes]
        self._transfer = Transfer(self.lab, self.files, self._give_up_s, clients=connections)
        self.trial.attest(Evidence(measures="transfer", races=self._settings.races))
        self.has_browser = self._transfer.client.is_browser

    def run(self, span: Span) -> None:
        self._transfer.attach(span)
        self._during(self._transfer)
        self._transfer.finish()

    def keep(self, span: Span) -> None:
        bodies = span.probe.bodies
        self._progress: list[Series] = [
            [(at - span.started_at, size) for at, size in body.progress] for body in bodies
        ]
        points = max(300 // len(bodies), min(60, 1200 // len(bodies)))
        for number, series in enumerate(self._progress, 1):
            name = "received" if len(bodies) == 1 else f"received {number}"
            self.trial.add_series(name, thin(series, points))

    def checks(self, span: Span) -> Checks:
        self._proof = _Proof(self._transfer)
        return self._proof.checks()

    def record(self, span: Span) -> None:
        lab, settings, bodies = self.lab, self._settings, span.probe.bodies
        ends_s = []
        for body, series in zip(bodies, self._progress, strict=True):
            if series:
                ends_s.append(series[-1][0])
            elif body.closed_at is None:
                raise TrialFailed("the client never opened its output")
            else:  # an empty body has no last byte, so it ends when the client closes it
                ends_s.append(body.closed_at - span.started_at)
        self.trial.record(
            time_s=max(ends_s),
            ttfb_s=min((series[0][0] for series in self._progress if series), default=None),
            goodput_mbit=settings.streams * settings.size_bytes * 8e-6 / max(ends_s),
            connections=len(span.probe.connections),
            sender_cc=lab.scenario.sender_cc(self._proof.protocol),
            **span.cpu_costs("s_per_gb", settings.streams * settings.size_bytes / 1e9),
        )
        if settings.races:
            self.trial.record(fell_back=self._proof.protocol != settings.protocol)
        if settings.resume_session:
            self.trial.record(early_data=self._proof.has_early_data)
        self.trial.attest(Evidence(last_byte_s=max(ends_s)))
        self.result = Download(self._progress, ends_s, self._transfer)


class _Proof:
    """The logs, the wire and the bytes all have to agree with the cell."""

    def __init__(self, transfer: Transfer) -> None:
        self._transfer, self._lab = transfer, transfer.lab
        self._bodies, scenario = transfer.probe.bodies, self._lab.scenario
        self.protocol = transfer.settings.protocol
        if transfer.settings.races:  # the log tells which has won
            logged = self._lab.requests(scenario.front_name, transfer.paths)
            self.protocol = "h2" if any(each.protocol == "h2" for each in logged) else "h3"
        self._served = {scenario.front_name: self.protocol} if scenario.front.has_log else {}
        if scenario.settings.upstream and scenario.origin.has_log:
            self._served["origin"] = scenario.settings.upstream

    def checks(self) -> Checks:
        hashed = tuple(Body(each.position, each.digest.hexdigest()) for each in self._bodies)
        self._lab.trial.attest(Evidence(bodies=hashed))
        checks = {
            "status": self._verify_statuses,
            "protocol": self._verify_protocols,
            "length": self._verify_lengths,
            "sha256": self._verify_hashes,
            "connections": self._verify_connections,
        }
        if self._transfer.client.visits_twice:
            checks["resumed"] = self._verify_resumed
        elif self._transfer.settings.resume_session:
            checks["early_data"] = self._verify_early_data
        if self._lab.scenario.settings.mptcp:
            checks["mptcp"] = self._verify_multipath
        return checks

    @functools.cached_property
    def _logs(self) -> dict[str, list[LoggedRequest]]:
        logs = {host: self._lab.requests(host, self._transfer.paths) for host in self._served}
        self._lab.trial.attest(Evidence(reports={f"{host}_log": e for host, e in logs.items()}))
        return logs

    def _verify_statuses(self) -> None:
        status, count = 206 if self._transfer.offset else 200, len(self._transfer.paths)
        for host, logged in self._logs.items():
            if other := next((each for each in logged if each.status != status), None):
                raise TrialFailed(f"the {host} answered {other.status}, not {status}")
            if len(logged) != count:
                raise TrialFailed(f"the {host} logged {len(logged)} requests, not {count}")

    def _verify_protocols(self) -> None:
        for host, protocol in self._served.items():
            if other := next((e for e in self._logs[host] if e.protocol != protocol), None):
                raise TrialFailed(f"the {host} served {other.protocol}, not {protocol}")
        if self.protocol == "h2" and not self._lab.scenario.front.has_log:
            # Only h2 can fall back with nothing on the wire to show it.
            output = self._transfer.attempts[-1].log.read_text(errors="replace")
            if self._transfer.client.shown_response(output) not in (("h2", 200), ("h2", 206)):
                raise TrialFailed("the origin did not answer over h2")

    def _verify_lengths(self) -> None:
        for body in self._bodies:
            if body.position != body.file.size_bytes:
                raise TrialFailed(f"the body has {body.position} bytes, not {body.file.size_bytes}")

    def _verify_hashes(self) -> None:
        if any(body.digest.hexdigest() != body.file.sha256 for body in self._bodies):
            raise TrialFailed("the body's SHA-256 is not the file's")

    def _verify_connections(self) -> None:
        connections, count = self._transfer.probe.connections, len(self._transfer.attempts)
        transport = "quic" if self.protocol == "h3" else "tcp"
        if self._transfer.settings.races:  # each attempt may open one of either kind
            connections = [each for each in connections if each.transport == transport]
            count = min(max(len(connections), 1), count)
        elif self._transfer.client.is_browser and transport == "tcp":
            count = max(len(connections), count)  # on a long path it opens a spare, as for any user
        if others := [each.transport for each in connections if each.transport != transport]:
            raise TrialFailed(f"the client opened a {others[0]} connection for {self.protocol}")
        if len(connections) != count:
            raise TrialFailed(f"the client opened {len(connections)} connections, not {count}")

    @property
    def has_early_data(self) -> bool:
        transfer = self._transfer
        return transfer.client.early_data_accepted(transfer.attempts[0].log.read_text())

    def _verify_multipath(self) -> None:
        if not all(each.is_multipath for each in self._transfer.probe.connections):
            raise TrialFailed("the connection fell back from Multipath TCP to plain TCP")

    def _verify_resumed(self) -> None:
        if SESSION_RESUMED not in self._transfer.attempts[0].log.read_text():
            raise TrialFailed("the server did not resume the TLS session")

    def _verify_early_data(self) -> None:
        if not self._transfer.probe.connections[0].sent_early_data:
            raise TrialFailed("the client sent no 0-RTT packet")
        if not self.has_early_data:
            raise TrialFailed("the server refused the 0-RTT data")
