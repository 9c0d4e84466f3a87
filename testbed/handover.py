"""Moving the client to another switch and address in the middle of a download."""

import threading
import time
from dataclasses import dataclass

from quiclab import units
from quiclab.errors import BadInput, TrialFailed
from quiclab.experiment import Factor, Metric
from quiclab.process import Priority, prioritise
from quiclab.trial import Cell, Options
from testbed.download import download
from testbed.lab import Lab
from testbed.planning import check_download
from testbed.probe import Signal
from testbed.series import longest_gap
from testbed.transfer import Transfer

# Moving the port may take this much longer than the outage that was asked for.
MAX_EXTRA_OUTAGE_S = 0.25


def _moves(cell: Cell) -> bool:
    return bool(cell["handover"] != "none")


FACTORS = [
    Factor.among(
        "handover",
        ("none", "break"),
        "none,break",
        "stay, or lose the old link and then get a new one with a new address",
    ),
    Factor("move-after", "move_after_bytes", units.size_bytes, "2MB", "move once this has arrived"),
    Factor(
        "outage", "outage_asked_s", units.duration_s, "0", "extra time with no link", applies=_moves
    ),
    Factor.among(
        "detect",
        ("signal", "timeout"),
        "signal",
        "a client that can't migrate is told of the change at once, or waits for its own time-out",
        applies=_moves,
    ),
    Factor(
        "client-timeout",
        "client_timeout_s",
        units.limit_s,
        "10s",
        "that time-out, under --detect timeout",
        applies=lambda cell: _moves(cell) and cell["detect"] == "timeout",
    ),
    Factor(
        "migrate",
        "migrate",
        units.switch,
        "yes",
        "no keeps aioquic, quiche and a tunnel on their old address",
        bare="yes",
        applies=_moves,
    ),
]

METRICS = [
    Metric("stall_s", "Longest gap in data from the move on (s)"),
    Metric("migrated", "Migrated"),
    Metric("moved_at_bytes", "Received when the move began (bytes)"),
    Metric("refetched_bytes", "Fetched twice (bytes)"),
    Metric("outage_s", "Time with no link (s)"),
    Metric("restart_s", "Restarting the client (s)"),
]


def check_handover(cell: Cell, options: Options) -> None:
    if _moves(cell) and not 0 < cell["move_after_bytes"] < cell["size_bytes"]:
        after, size = (units.format_size(cell[key]) for key in ("move_after_bytes", "size_bytes"))
        raise BadInput(
            f"--move-after {after}: the move must come after the first byte and before the end of "
            f"the {size} file; change --move-after or --size"
        )
    check_download(cell, options)


@dataclass
class _Move:
    """The moments of a move, on the monotonic clock."""

    began: float | None = None
    reattached: float | None = None
    restarted: float | None = None

    def perform(self, transfer: Transfer) -> None:
        cell = transfer.trial.cell
        reached = transfer.probe.after(cell["move_after_bytes"])
        transfer.start()
        if not transfer.wait(reached):
            return
        self.began = time.monotonic()
        if not _moves(cell):
            return  # the same moment starts stall_s, as a control
        self._change_link(transfer)
        if transfer.migrates:
            return
        if cell["detect"] == "timeout":
            self._await_time_out(transfer)
        if transfer.probe.bodies[0].position < cell["size_bytes"]:
            self.restarted = time.monotonic()
            transfer.restart()

    def _await_time_out(self, transfer: Transfer) -> None:
        cell = transfer.trial.cell
        if transfer.client.gives_up(cell["protocol"]):
            transfer.wait()
            return
        last_data_at, _ = transfer.probe.bodies[0].progress[-1]
        expired = Signal()
        threading.Timer(
            last_data_at + cell["client_timeout_s"] - time.monotonic(), expired.set
        ).start()
        transfer.wait(expired)

    def _change_link(self, transfer: Transfer) -> None:
        network, trial = transfer.lab.network, transfer.trial
        assert network.fabric and self.began
        prioritise(0, Priority.SWITCH)  # `ip` and `ovs-vsctl` inherit it
        asked_s = min(trial.cell["outage_asked_s"], trial.options.timeout_s)
        network.move_client(asked_s)
        self.reattached = time.monotonic()
        prioritise(0, Priority.LONG_TRIAL)

        moments = {"move": self.began, "attached": self.reattached}
        events = {name: round(at - transfer.started_at, 6) for name, at in moments.items()}
        trial.note(events=events, controller=network.fabric.controller.events)
        if (extra_s := self.reattached - self.began - asked_s) > MAX_EXTRA_OUTAGE_S:
            trial.disturbances.append(f"moving the port took {extra_s:.2f} s")


def download_while_moving(lab: Lab) -> None:
    """Records DOWNLOAD_METRICS and METRICS."""
    trial, move = lab.trial, _Move()
    result = download(lab, during=move.perform, give_up_s=trial.cell["client_timeout_s"])
    transfer, (progress,) = result.transfer, result.progress
    trial.record(
        migrated=False, refetched_bytes=result.refetched_bytes, outage_s=0.0, restart_s=0.0
    )
    if move.began is not None:
        moved_s = move.began - transfer.started_at
        # Beyond --move-after, if a resent packet released a backlog just then.
        moved_at_bytes = max(position for at, position in progress if at <= moved_s)
        trial.record(stall_s=longest_gap(progress, moved_s), moved_at_bytes=moved_at_bytes)
    if not _moves(trial.cell):
        return

    old, new = (link.counters()["down"].sent_bytes for link in lab.network.access_links)
    if move.began is None or move.reattached is None or not new:
        raise TrialFailed("the download was over before the move; move earlier")
    if (
        progress[-1][0] + transfer.started_at < move.reattached
        or old < trial.cell["move_after_bytes"]
    ):
        raise TrialFailed("the body did not come over both paths; move earlier")
    connections = transfer.probe.connections
    trial.record(migrated=len(connections) == 1, outage_s=move.reattached - move.began)
    if move.restarted is not None:
        trial.record(restart_s=connections[-1].opened_at - move.restarted)
