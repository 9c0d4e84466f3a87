"""Changes that the time budgets point to, and whether they help."""

import dataclasses
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from analysis.stats.comparison import Comparison
from analysis.stats.medians import LEAST_RUNS, Ratio
from analysis.stats.outcomes import Outcome
from campaigns.advice.brief import Brief
from campaigns.advice.visitors import Visitors, cell_of
from campaigns.measured import FRESH_RUN, Measured
from hosts import name_server
from hosts.own_configuration import lines_of
from hosts.server import Change
from hosts.servers import SERVERS
from hosts.stacks import SHIPPED
from quiclab import components
from quiclab.plan import PlannedCell
from quiclab.trial import Options
from testbed.scenario import TCP_CCS, Scenario

_LEAST_SHARE = 0.1  # of the time, for a budget to point somewhere
_SCREENING_RUNS, _MOST_FRESH_RUNS = 3, 2 * LEAST_RUNS
_LOOKS = 2  # at each remedy
_AFTER_LOSS = ("congestion_s", "recovery_s")
_ANY_WAIT = (*_AFTER_LOSS, "flow_control_s")
_OWN_SETTINGS = ("server-config", "server-directives")  # which no other server understands


@dataclass(frozen=True)
class Remedy:
    title: str
    changes: Sequence[Change]
    visitors: Visitors  # who should gain most, and with whom it is tried
    cell: PlannedCell
    base: PlannedCell  # the same without it


@dataclass(frozen=True)
class Test:
    """How far a remedy has come."""

    remedy: Remedy
    status: str  # helped, no_help or unclear
    wanted: Sequence[PlannedCell] = ()  # the runs that come next
    gain: Ratio | None = None  # over its base, on fresh runs
    over_today: Ratio | None = None


class Finder:
    def __init__(
        self, brief: Brief, visitors: Sequence[Visitors], measured: Measured, options: Options
    ) -> None:
        visitors = [each for each in visitors if each.task != "api" and not each.is_blocked]
        self._brief, self._visitors, self._options = brief, visitors, options
        self._server = SERVERS[brief.server]
        self._waits = {
            "quic": [measured.waits(each.after.id, "quic") for each in visitors],
            "tcp": [measured.waits(each.before.id, "tcp") for each in visitors],
        }

    def _held_back(
        self, transport: str, by: Sequence[str], leaving_out: str | None = None
    ) -> Visitors | None:
        """Those who lose most to these waits, if anyone loses much."""
        found = [
            (each.share * share, at)
            for at, (each, waits) in enumerate(
                zip(self._visitors, self._waits[transport], strict=True)
            )
            if (share := sum(waits.get(e, 0) for e in by) / (sum(waits.values()) or 1))
            >= _LEAST_SHARE
            if each.task != leaving_out
        ]
        return self._visitors[max(found)[1]] if found else None

    def _remedy(
        self,
        title: str,
        changes: Sequence[Change],
        visitors: Visitors,
        flags: Mapping[str, str],
        side: int = 1,
    ) -> Remedy:
        cell = cell_of(visitors.task, {**visitors.flags[side], **flags}, self._options)
        return Remedy(title, changes, visitors, cell, (visitors.before, visitors.after)[side])

    def remedies(self) -> Iterator[Remedy]:
        yield from self._stream_buffer()
        yield from self._https_record()
        yield from self._controllers()
        yield from self._other_servers()

    def _stream_buffer(self) -> Iterator[Remedy]:
        held, own = self._held_back("quic", ["flow_control_s"]), self._brief.serving
        if not held or "server-config" in own:  # which the lab can't add lines to
            return
        if change := self._server.larger_stream_buffer(Scenario.of(held.after.cell).path_bytes):
            name = change.lines.split()[0]
            kept = [e for e in lines_of(own.get("server-directives")) if e.split()[0] != name]
            flags = {"server-directives": ";".join([*kept, change.lines])}
            yield self._remedy("HTTP/3 with a larger stream buffer", [change], held, flags)

    def _https_record(self) -> Iterator[Remedy]:
        """It spares a first visit the start over TCP, which costs most on the longest path."""
        pages = [e for e in self._visitors if e.task == "page" and "visit" not in e.flags[1]]
        if pages and self._brief.discovery != "dns":
            most = max(pages, key=lambda e: e.share * Scenario.of(e.after.cell).round_trip_s)
            change = Change(
                "your DNS zone, for each of your hosts",
                f"YOUR_HOST. IN HTTPS {name_server.RECORD}",
                "browsers keep the record for a while, so take it out before HTTP/3",
            )
            flags = {"discovery": "dns"}
            yield self._remedy("HTTP/3 with an HTTPS record in DNS", [change], most, flags)

    def _controllers(self) -> Iterator[Remedy]:
        """In an upload the visitor's machine is the sender, which is not the site's to change."""
        is_ours = "server-config" not in self._brief.serving
        if is_ours and (held := self._held_back("quic", _AFTER_LOSS, leaving_out="upload")):
            for cc in self._server.quic_ccs(SHIPPED)[1:]:
                if change := self._server.other_cc(cc):
                    # A page starts over TCP, which then has it too.
                    for_tcp = [_tcp_cc(cc)] * (held.task == "page" and cc in TCP_CCS)
                    title = f"HTTP/3 with the congestion control {cc}"
                    yield self._remedy(title, [change, *for_tcp], held, {"cc": cc})
        if held := self._held_back("tcp", _AFTER_LOSS, leaving_out="upload"):
            title = "HTTP/2 with the congestion control bbr"
            yield self._remedy(title, [_tcp_cc("bbr")], held, {"cc": "bbr"}, side=0)

    def _other_servers(self) -> Iterator[Remedy]:
        # Those that are there already, as installing has no place in a budget.
        names = self._brief.other_servers or [
            name
            for name, each in SERVERS.items()
            if each.replays_sites and each is not self._server
            if components.is_installed(each.program(SHIPPED).component or "")
        ]
        most = max(self._visitors, key=lambda each: each.share, default=None)
        if held := self._held_back("quic", _ANY_WAIT) or most:
            for name in names:
                flags = {"server": name} | dict.fromkeys(_OWN_SETTINGS, "none")
                yield self._remedy(f"HTTP/3 from {name} with its default settings", [], held, flags)


def _tcp_cc(cc: str) -> Change:
    return Change(
        "/etc/sysctl.d/90-congestion.conf, followed by `sysctl --system`",
        f"net.ipv4.tcp_congestion_control = {cc}",
        "it holds for all of the machine's TCP, and can take more of a line that it shares",
    )


def test(remedy: Remedy, folder: Path, margin_pct: float, among: int) -> Test:
    """A few runs sort out the hopeless. Since they chose it, only fresh runs count for it."""
    cells = {each.id: each for each in (remedy.cell, remedy.base, remedy.visitors.before)}
    first = Measured(folder, cells.values())
    if first.runs[remedy.cell.id] < _SCREENING_RUNS:
        return Test(remedy, "unclear", [dataclasses.replace(remedy.cell, runs=_SCREENING_RUNS)])
    with_it, without = (first.times[each.id].values() for each in (remedy.cell, remedy.base))
    if not with_it or not without:
        return Test(remedy, "unclear")
    if statistics.median(with_it) > (1 - margin_pct / 100) * statistics.median(without):
        return Test(remedy, "no_help")

    fresh = Measured(folder, cells.values(), fresh=True)
    own, metric = fresh.result(remedy.cell.id), remedy.cell.experiment.metrics[0].column
    gain, over_today = (
        Comparison(own, fresh.result(each.id), (), metric, _LOOKS * among, margin_pct)
        for each in (remedy.base, remedy.visitors.before)
    )
    status = {Outcome.BETTER: "helped", Outcome.UNCLEAR: "unclear"}.get(gain.outcome, "no_help")
    done = min(fresh.runs.values())
    runs = LEAST_RUNS if done < LEAST_RUNS else _MOST_FRESH_RUNS * (status == "unclear")
    wanted = [dataclasses.replace(e, first_run=FRESH_RUN, runs=runs) for e in cells.values()]
    return Test(remedy, status, wanted if done < runs else (), gain.ratio, over_today.ratio)
