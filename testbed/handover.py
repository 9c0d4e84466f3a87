"""Moving the client to another switch and address in the middle of a download."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from quiclab import units
from quiclab.errors import BadInput, TrialFailed, Unsupported
from quiclab.experiment import Factor, Metric
from quiclab.process import Priority, prioritise
from quiclab.trial import Cell, Options, Value
from testbed.download import download
from testbed.lab import Lab
from testbed.links import profile_name
from testbed.planning import check_download
from testbed.probe import Signal
from testbed.series import longest_gap
from testbed.transfer import Transfer

# Moving the port may take this much longer than the outage that was asked for.
MAX_EXTRA_OUTAGE_S = 0.25


def _moves(cell: Cell) -> bool:
    return cell["handover"] not in (None, "none")


def _changes_link(cell: Cell) -> bool:
    return cell["handover"] in ("break", "make")


def _is_told(cell: Cell) -> bool:
    return _changes_link(cell) and cell["detect"] == "signal"


def _next(name: str, unit: str, parse: Callable[[str], Value]) -> Factor:
    about = f"--{name} of the link that the client moves to"
    return Factor(f"next-{name}", f"next_{name}{unit}", parse, None, about, applies=_changes_link)


NEXT_LINK = [
    _next("network", "", profile_name),
    _next("rate", "_mbit", units.rate_mbit),
    _next("delay", "_ms", units.delay_ms),
    _next("loss", "_pct", units.percent),
]

OUTAGE = Factor(
    "outage",
    "outage_asked_s",
    units.duration_s,
    "0",
    "extra time with no link",
    applies=lambda cell: cell["handover"] == "break",
)

FACTORS = [
    Factor.among(
        "handover",
        ("none", "break", "make", "rebind"),
        "none,break",
        "stay; lose the old link, then get a new one; the other way round; a NAT changes the port",
    ),
    Factor("move-after", "move_after_bytes", units.size_bytes, "2MB", "move once this has arrived"),
    Factor("moves", "moves", units.whole(1, 20), "1", "each after that much more", applies=_moves),
    OUTAGE,
    Factor(
        "overlap",
        "overlap_s",
        units.duration_s,
        "500ms",
        "how long the old link stays",
        applies=lambda cell: cell["handover"] == "make",
    ),
    *NEXT_LINK,
    Factor.among(
        "detect",
        ("signal", "timeout"),
        "signal",
        "a client that can't migrate is told of the change at once, or waits for its own time-out",
        applies=_changes_link,
    ),
    Factor(
        "client-timeout",
        "client_timeout_s",
        units.limit_s,
        "10s",
        "that time-out, under --detect timeout or --handover rebind",
        applies=lambda cell: _moves(cell) and not _is_told(cell),
    ),
    Factor(
        "migrate",
        "migrate",
        units.switch,
        "yes",
        "no keeps aioquic, quiche and a tunnel on their old address",
        bare="yes",
        applies=_changes_link,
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
    if _moves(cell) and not 0 < cell["moves"] * cell["move_after_bytes"] < cell["size_bytes"]:
        after, size = (units.format_size(cell[key]) for key in ("move_after_bytes", "size_bytes"))
        raise BadInput(
            f"--move-after {after}: every move must come after the first byte and before the end "
            f"of the {size} file; change --move-after or --size"
        )
    check_download(cell, options)
    moves_itself_again = _moves(cell) and cell["moves"] > 1 and cell["handover"] != "rebind"
    if moves_itself_again and (cell["client"], cell["topology"]) == ("quiche", "proxy"):
        raise Unsupported("against Envoy, quiche has no connection ID left for a second move")


def change_link(lab: Lab) -> float:
    """Carries out the cell's handover. Returns how long the client had no link."""
    network, trial, began = lab.network, lab.trial, time.monotonic()
    assert network.fabric
    prioritise(0, Priority.SWITCH)  # `ip` and `ovs-vsctl` inherit it
    asked_s = min(trial.cell["outage_asked_s"] or 0, trial.options.timeout_s)
    if trial.cell["handover"] == "break":
        network.move_client(asked_s)
    elif trial.cell["handover"] == "make":
        network.add_link()
    else:
        network.rebind()
    took_s = time.monotonic() - began
    prioritise(0, Priority.LONG_TRIAL)
    trial.note(controller=network.fabric.controller.events)
    if took_s - asked_s > MAX_EXTRA_OUTAGE_S:
        trial.disturbances.append(f"moving the port took {took_s - asked_s:.2f} s")
    return took_s if trial.cell["handover"] == "break" else 0.0


@dataclass
class _Moves:
    """Their moments, on the monotonic clock."""

    began: list[float] = field(default_factory=list)
    reattached: list[float] = field(default_factory=list)
    restarted: list[float] = field(default_factory=list)
    outage_s: float = 0.0

    def perform(self, transfer: Transfer) -> None:
        cell, (body,) = transfer.trial.cell, transfer.probe.bodies
        reached = transfer.probe.after(cell["move_after_bytes"])
        transfer.start()
        for count in range(1, (cell["moves"] or 1) + 1):
            if count > 1:  # further into the file, and at least one more byte
                missing = count * cell["move_after_bytes"] - body.position
                reached = transfer.probe.after(body.received + max(missing, 1))
            if not transfer.wait(reached):
                return
            self.began.append(time.monotonic())
            if _moves(cell):  # otherwise the same moment starts stall_s, as a control
                self._move(transfer)

    def _move(self, transfer: Transfer) -> None:
        cell = transfer.trial.cell
        self.outage_s += change_link(transfer.lab)
        self.reattached.append(time.monotonic())
        moments = {"move": self.began[0], "attached": self.reattached[0]}
        transfer.trial.note(
            events={k: round(at - transfer.started_at, 6) for k, at in moments.items()}
        )
        if not transfer.migrates and _is_told(cell):
            self._restart(transfer)
        if cell["handover"] == "make":
            transfer.wait(_at(self.reattached[-1] + cell["overlap_s"]))
            transfer.lab.network.drop_link()
        if not transfer.migrates and not _is_told(cell):
            self._await_time_out(transfer)
            self._restart(transfer)

    def _restart(self, transfer: Transfer) -> None:
        if transfer.probe.bodies[0].position < transfer.trial.cell["size_bytes"]:
            self.restarted.append(time.monotonic())
            transfer.restart()

    def _await_time_out(self, transfer: Transfer) -> None:
        cell, progress = transfer.trial.cell, transfer.probe.bodies[0].progress
        if transfer.client.gives_up(cell["protocol"]):
            transfer.wait()
            return
        while (expiry := progress[-1][0] + cell["client_timeout_s"]) > time.monotonic():
            if not transfer.wait(_at(expiry)):
                return


def _at(moment: float) -> Signal:
    signal = Signal()
    timer = threading.Timer(moment - time.monotonic(), signal.set)
    timer.daemon = True
    timer.start()
    return signal


def download_while_moving(lab: Lab) -> None:
    """Records DOWNLOAD_METRICS and METRICS."""
    trial, moves = lab.trial, _Moves()
    result = download(lab, during=moves.perform, give_up_s=trial.cell["client_timeout_s"])
    transfer, (progress,) = result.transfer, result.progress
    trial.record(
        migrated=False, refetched_bytes=result.refetched_bytes, outage_s=0.0, restart_s=0.0
    )
    if moves.began:
        moved_s = moves.began[0] - transfer.started_at
        # Beyond --move-after, if a resent packet released a backlog just then.
        moved_at_bytes = max(position for at, position in progress if at <= moved_s)
        trial.record(stall_s=longest_gap(progress, moved_s), moved_at_bytes=moved_at_bytes)
    if not _moves(trial.cell):
        return

    old, new = (link.counters()["down"] for link in lab.network.access_links)
    # After a rebinding, it is the NAT that has turned packets for the old port away.
    has_changed = old.lost if lab.scenario.rebinds else new.sent_bytes
    if len(moves.reattached) < trial.cell["moves"] or not has_changed:
        raise TrialFailed("the download was over before the move; move earlier")
    if (
        progress[-1][0] + transfer.started_at < moves.reattached[-1]
        or old.sent_bytes < trial.cell["move_after_bytes"]
    ):
        raise TrialFailed("the body did not come over both paths; move earlier")
    connections = transfer.probe.connections
    restarts = zip(connections[1:], moves.restarted, strict=True)
    trial.record(
        migrated=len(connections) == 1,
        outage_s=moves.outage_s,
        restart_s=sum((each.opened_at - asked_at for each, asked_at in restarts), 0.0),
    )
