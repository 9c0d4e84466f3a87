"""Downloading files, and the metrics that every download has."""

from collections.abc import Callable
from dataclasses import dataclass

from hosts.aioquic_logs import TOTALS
from quiclab.errors import TrialFailed
from testbed.evidence import verify
from testbed.lab import Lab
from testbed.series import Series, thin
from testbed.transfer import Transfer


@dataclass(frozen=True)
class Download:
    """A verified download. Times are seconds since its first packet."""

    progress: list[Series]  # for each stream, the position in its file over time
    ends_s: list[float]
    refetched_bytes: int
    transfer: Transfer


def download(
    lab: Lab,
    *,
    during: Callable[[Transfer], None] = Transfer.start,
    give_up_s: float | None = None,
) -> Download:
    """Has the cell's client fetch the cell's files, and records factors.DOWNLOAD_METRICS.

    `during` starts the transfer, and may act on it before it is left to finish.
    """
    trial = lab.trial
    streams, size_bytes = trial.cell.get("streams", 1), trial.cell["size_bytes"]
    connections = trial.cell.get("inner_connections", 1)
    # Streams have a file of that size each, and connections share it.
    sizes = [len(range(turn, size_bytes, connections)) for turn in range(connections)] * streams
    files = [lab.publish(f"file{number}.txt", size) for number, size in enumerate(sizes, 1)]
    transfer = Transfer(lab, files, give_up_s, clients=connections)
    try:
        with transfer:
            during(transfer)
            transfer.finish()
    finally:
        progress = _record_progress(transfer)  # a failed trial's shows how far it came
    verify(transfer)
    if trial.cell["server"] == "aioquic" and lab.has_qlog and not lab.scenario.proxy:
        lab.stop_servers()
        trial.note(origin_qlog=lab.servers["origin"].report(TOTALS))

    ends_s = []
    for body, series in zip(transfer.probe.bodies, progress, strict=True):
        if series:
            ends_s.append(series[-1][0])
        elif body.closed_at is None:
            raise TrialFailed("the client never opened its output")
        else:  # an empty body has no last byte, so it ends when the client closes it
            ends_s.append(body.closed_at - transfer.started_at)
    trial.record(
        time_s=max(ends_s),
        ttfb_s=min((series[0][0] for series in progress if series), default=None),
        goodput_mbit=streams * size_bytes * 8e-6 / max(ends_s),
        connections=len(transfer.probe.connections),
        sender_cc=lab.scenario.sender_cc(trial.cell["protocol"]),
    )
    refetched = sum(body.received - body.position for body in transfer.probe.bodies)
    return Download(progress, ends_s, refetched, transfer)


def _record_progress(transfer: Transfer) -> list[Series]:
    bodies, start = transfer.probe.bodies, transfer.probe.first_packet_at or 0.0
    progress: list[Series] = [[(at - start, size) for at, size in body.progress] for body in bodies]
    for number, series in enumerate(progress, 1):
        name = "received" if len(bodies) == 1 else f"received {number}"
        transfer.trial.add_series(name, thin(series, max(300 // len(bodies), 60)))
    return progress
