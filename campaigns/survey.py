"""The survey: which cells show each trait of a server, and how to read it from them."""

import dataclasses
import shlex
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from analysis.report.implementations import slow_down
from analysis.report.scorecard import Entry, Line
from analysis.results import CellResult, Results
from campaigns.catalogue import find
from hosts.declared import Adapters
from hosts.servers import STAND_IN
from hosts.stacks import SHIPPED
from quiclab import units
from quiclab.errors import Unsupported
from quiclab.experiment import Experiment
from quiclab.plan import PlannedCell, Request, make_plan
from quiclab.trial import Cell, Options, Status
from testbed import planning

TCP = "tcp"  # Linux's, under nginx's h2
RUNS = 3
TIMEOUT = "60s"
SETTINGS = (
    "stack",
    "cc",
    "initial-window",
    "send-buffer",
    "nginx-directives",
    "server-directives",
    "certificate-size",
    "workers",
    "sysctl",
)
_STREAM_BYTES = 200_000
_DELAY_MS = 20
_HANDSHAKE_DELAY_MS = 80
_URGENT_BELOW_PCT = 50  # of the whole time, where taking turns needs nearly all of it
# Of a flight in a tenth of a round trip. Two of a pacer's bursts can make over half of a small one.
_PACED_BELOW_PCT = 70
_LEAST_HELD = 0.15  # of the time on flow control, for the flight to be at a limit

_SHORT = {"rate": "20", "delay": str(_DELAY_MS), "loss": "0"}
_JITTER = _SHORT | {"size": "4MB", "jitter-down": "3"}
_STREAMS = _SHORT | {"streams": "8", "size": f"{_STREAM_BYTES}B"}
_HANDSHAKE = _SHORT | {"size": "1KB", "delay": str(_HANDSHAKE_DELAY_MS)}
_MOVE = _SHORT | {"rate": "10", "size": "2MB", "move-after": "700KB", "client": "aioquic"}
# gtlsclient is the client where none is named: its credit is large from the first packet.
_CELLS: dict[str, tuple[str, dict[str, str]]] = {
    "long": ("single_stream", {"rate": "50", "delay": "80", "loss": "0", "size": "4MB"}),
    "lossy": ("single_stream", _SHORT | {"size": "10MB", "loss-down": "0.3"}),
    "in order": ("single_stream", _JITTER),
    "reordered": ("single_stream", _JITTER | {"jitter-reorders": "yes"}),
    "streams": ("multi_stream", _STREAMS),
    "shared": ("fairness", _SHORT | {"rate": "10", "queue": "40ms", "duration": "30"}),
    "move": ("migration", _MOVE | {"handover": "break"}),
    "rebind": ("migration", _MOVE | {"handover": "rebind"}),
    "workers": ("migration", _MOVE | {"handover": "break", "workers": "4"}),
    "reload": ("single_stream", _SHORT | {"size": "5MB", "reload-at": "0.5s"}),
    "urgent": ("multi_stream", _STREAMS | {"background": "7", "client": "aioquic"}),
    "short chain": ("single_stream", _HANDSHAKE | {"certificate-size": "1KB"}),
    "long chain": ("single_stream", _HANDSHAKE | {"certificate-size": "9KB"}),
    "resumed": (
        "single_stream",
        _SHORT | {"size": "10KB", "client": "aioquic", "resume-session": "yes"},
    ),
}


@dataclass(frozen=True)
class Trait:
    title: str
    meaning: str
    cells: Sequence[str]
    read: Callable[..., str | None]  # from those cells' results
    reads_failures: bool = False


def _size(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:.1f} MB" if size_bytes >= 1e6 else f"{size_bytes / 1e3:.3g} KB"


def _median(cell: CellResult, column: str) -> float | None:
    values = [e.metrics.get(column) for e in cell.trials if e.status is Status.OK]
    numbers = [each for each in values if each is not None]
    return float(statistics.median(numbers)) if numbers else None


def _initial_window(cell: CellResult) -> str | None:
    packets = cell.trait("initial_window")
    if not packets:
        return None
    return f"{packets:.0f} packets, {_size(cell.trait('initial_window_bytes'))}"


def _largest_packet(cell: CellResult) -> str | None:
    sizes = cell.traits.get("packet_bytes")
    return f"{max(sizes)} B" if sizes else None


def _pacing(cell: CellResult) -> str | None:
    if (share := cell.trait("burst_pct")) is None:
        return None
    return f"{'yes' if share < _PACED_BELOW_PCT else 'no'} ({share:.0f} % at once)"


def _slow_down(cell: CellResult) -> str | None:
    share = slow_down(cell)
    return f"to {100 * share:.0f} % ({cell.usual('sender_cc')})" if share else None


def _resending(cell: CellResult) -> str | None:
    delay_ms = _median(cell, "resend_delay_ms")
    return f"{delay_ms / (2 * _DELAY_MS):.1f} round trips" if delay_ms else None


def _reordering(reordered: CellResult, in_order: CellResult) -> str | None:
    over, under = (each.summary("time_s") for each in (reordered, in_order))
    if not over or not under:
        return None
    text = f"{'over ' * over.median_is_bound}{over.median / under.median:.1f} times as long"
    if (needless := _median(reordered, "spurious_bytes")) is None:
        return text
    return f"{text}, {100 * needless / reordered.factors['size_bytes']:.0f} % resent"


def _send_limit(cell: CellResult) -> str | None:
    most, held_s, time_s = (
        cell.trait("most_in_flight_bytes"),
        *(_median(cell, column) for column in ("flow_control_s", "time_s")),
    )
    if not most or held_s is None or not time_s:
        return None
    # A sender that refills its buffer in pieces seems merely idle for much of its wait.
    idle_s = (_median(cell, "program_s") or 0) if held_s > _LEAST_HELD / 3 * time_s else 0
    return _size(most) if held_s + idle_s > _LEAST_HELD * time_s else f"none up to {_size(most)}"


def _credit(cell: CellResult) -> str | None:
    offered = cell.trait("offered_credit_bytes")
    return "not read for TCP" if cell.factors["protocol"] != "h3" else offered and _size(offered)


def _order(cell: CellResult) -> str | None:
    if (turn := cell.trait("turn_bytes")) is None:
        return None
    return "one after another" if turn > 0.9 * _STREAM_BYTES else f"in turns of {_size(turn)}"


def _priorities(cell: CellResult) -> str | None:
    urgent_s, all_s = _median(cell, "foreground_s"), _median(cell, "time_s")
    if not urgent_s or not all_s:
        return None
    share = 100 * urgent_s / all_s
    return f"{'yes' if share < _URGENT_BELOW_PCT else 'no'} (after {share:.0f} %)"


def _long_chain(long: CellResult, short: CellResult) -> str | None:
    over, under = _median(long, "time_s"), _median(short, "time_s")
    if not over or not under:
        return None
    return f"{max(0, 1000 * (over - under) / (2 * _HANDSHAKE_DELAY_MS)):.1f} round trips"


def _share(cell: CellResult) -> str | None:
    shares = cell.values("flow1_share_pct")
    if not shares:
        return None
    spread = f" ({min(shares):.0f} to {max(shares):.0f})" if shares[1:] else ""
    return f"{statistics.median(shares):.0f} %{spread}"


def _counted(kept: int, tried: int) -> str | None:
    word = "yes" if kept == tried else "at times" if kept else "no"
    return f"{word} ({kept} of {tried})" if tried else None


def _success(cell: CellResult) -> str | None:
    return _counted(cell.count(Status.OK), cell.judged)


def _survival(cell: CellResult) -> str | None:
    return _counted(int(sum(cell.values("migrated"))), cell.judged)


TRAITS = {
    "initial-window": Trait(
        "initial window",
        "What it sends before the first acknowledgement of the response.",
        ["long"],
        _initial_window,
    ),
    "largest-packet": Trait(
        "largest packet",
        "The largest IP packet with data that arrived, on a path that takes 1500 bytes.",
        ["lossy"],
        _largest_packet,
    ),
    "pacing": Trait(
        "pacing",
        "Whether it spreads its third flight out: how much leaves in a tenth of a round trip.",
        ["long"],
        _pacing,
    ),
    "slow-down": Trait(
        "slow-down after a loss",
        "What it has in flight after a lone loss, as a share of what it had before.",
        ["lossy"],
        _slow_down,
    ),
    "resending": Trait(
        "delay before resending",
        "From a drop to the arrival of its data. About 1.5 is the least possible.",
        ["lossy"],
        _resending,
    ),
    "reordering": Trait(
        "reordering",
        "A download whose packets overtake one another by up to 6 ms, against one in order; "
        "and what was resent needlessly.",
        ["reordered", "in order"],
        _reordering,
        reads_failures=True,
    ),
    "flow-control": Trait(
        "limit on sending",
        "The most that its own buffer lets one stream have in flight.",
        ["long"],
        _send_limit,
    ),
    "credit": Trait(
        "credit for a request",
        "How much of an upload a client may send at first.",
        ["long"],
        _credit,
    ),
    "streams": Trait(
        "order of streams",
        "How it sends eight files of 200 KB that were asked for at once.",
        ["streams"],
        _order,
    ),
    "priorities": Trait(
        "obeys priorities",
        "Whether the last of those files, if it is more urgent, comes in under half the time.",
        ["urgent"],
        _priorities,
    ),
    "share": Trait(
        "share against CUBIC",
        "Its part of a link that it shares with one flow of Linux's CUBIC for 30 s. "
        "50 % is fair. This cell always has the matched stack.",
        ["shared"],
        _share,
    ),
    "move": Trait(
        "survives a move",
        "Whether the download ends over the same connection after the client changes address.",
        ["move"],
        _survival,
        reads_failures=True,
    ),
    "rebinding": Trait(
        "survives NAT rebinding",
        "The same, when a NAT changes the client's port without telling it.",
        ["rebind"],
        _survival,
        reads_failures=True,
    ),
    "workers": Trait(
        "survives a move with four workers",
        "The same as a move, when the new address may lead to another worker.",
        ["workers"],
        _survival,
        reads_failures=True,
    ),
    "reload": Trait(
        "survives a reload",
        "Whether a download ends although the server reloads its configuration meanwhile.",
        ["reload"],
        _success,
        reads_failures=True,
    ),
    "long-chain": Trait(
        "cost of a long chain",
        "How much longer a small download takes with 9 KB of certificates than with 1 KB.",
        ["long chain", "short chain"],
        _long_chain,
    ),
    "0-rtt": Trait(
        "0-RTT",
        "Whether it accepts a returning client's request in the first flight.",
        ["resumed"],
        _success,
        reads_failures=True,
    ),
}


def _tries_early_data(cell: Cell, options: Options) -> None:
    """Even where the adapter says that it has none, since the packets are to tell."""
    if cell["protocol"] != "h3":
        raise Unsupported("it is the server's TLS that takes early data, and not TCP")
    planning.check_download({**cell, "resume_session": False}, options)


def cell_of(name: str, adapters: Adapters) -> tuple[Experiment, dict[str, str]]:
    experiment = find(_CELLS[name][0], declared=adapters.declarations)
    if name == "resumed":
        experiment = dataclasses.replace(experiment, check=_tries_early_data)
    return experiment, _CELLS[name][1]


@dataclass(frozen=True)
class Survey:
    senders: Sequence[str]
    traits: Sequence[str]
    settings: Mapping[str, str]  # of SETTINGS
    runs: int
    adapters: Adapters

    def requests(self) -> list[Request]:
        names = dict.fromkeys(name for each in self.traits for name in TRAITS[each].cells)
        return [self._request(sender, name) for sender in self.senders for name in names]

    def _request(self, sender: str, cell: str) -> Request:
        (experiment, flags), is_tcp = cell_of(cell, self.adapters), sender == TCP
        if experiment.name == "fairness":
            own = "cubic" if is_tcp else self.adapters.servers[sender].quic_ccs(SHIPPED)[0]
            cc = self.settings.get("cc", own if own in ("reno", "cubic", "bbr") else "")
            words = ["h2", cc] if is_tcp else ["h3", cc, sender]
            flags = flags | {"flows": ":".join(filter(None, words)) + "+h2:cubic"}
            return Request(experiment, values=flags, runs=self.runs)
        flags = {"server": sender, "protocol": "h3", "client": "gtlsclient"} | flags
        if is_tcp:
            flags |= {"server": STAND_IN, "protocol": "h2", "client": "curl"}
        return Request(experiment, values={**self.settings, **flags}, runs=self.runs)

    def plan(self, options: Options) -> list[PlannedCell]:
        """Without stand-ins, since TCP has its own column."""
        return [make_plan([request], options)[0] for request in self.requests()]

    def lines(self, results: Results, options: Options, command: Sequence[str]) -> list[Line]:
        """`command` is the survey's own, with any file but no flags."""
        settings = [word for name, text in self.settings.items() for word in (f"--{name}", text)]
        found = []
        for name, trait in ((name, TRAITS[name]) for name in self.traits):
            entries = []
            for sender in self.senders:
                requests = [self._request(sender, each) for each in trait.cells]
                own = [results.cells[make_plan([each], options)[0].id] for each in requests]
                again = ["sudo", *command, "--server", sender, "--only", name, *settings]
                again += ["--runs", str(self.runs)] * (self.runs != RUNS)
                value, remark = _read(trait, own)
                typical = own[0].typical(requests[0].experiment.metrics[0].column)
                flags = (f"--{k}={v}" for k, v in requests[0].values.items())
                cell = shlex.join([requests[0].experiment.name, *flags])
                trial = typical.trial if typical else None
                entries.append(Entry(value, remark, shlex.join(again), cell, trial))
            found.append(Line(trait.title, trait.meaning, entries))
        return found


def _read(trait: Trait, cells: Sequence[CellResult]) -> tuple[str, str]:
    """The value, and what went wrong on the way to it."""
    bad = [trial for cell in cells for trial in cell.trials if trial.status is not Status.OK]
    remark = f"{units.counted(len(bad), 'trial')} {bad[0].status}: {bad[0].reason}" if bad else ""
    if not all(cell.is_supported for cell in cells):
        return "can't be run", bad[0].reason if bad else ""
    if not trait.reads_failures and not all(cell.count(Status.OK) for cell in cells):
        return "no result", remark
    return trait.read(*cells) or "unknown", remark
