"""Did the lab hold up while a trial was timed? Judged by shares, never by the measured value."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from quiclab.admission import cores
from quiclab.lane import KEPT, SCRATCH, process_ids
from quiclab.process import Priority, is_below, prioritise
from quiclab.trial import Cost, Trial
from testbed.network import Network
from testbed.probe import Probe
from testbed.quota import Quota
from testbed.sampler import Sampler
from topologies.link.userspace import restart_clock
from topologies.nodes import read_net


@dataclass(frozen=True)
class Limit:
    """`share` of the whole, but never less than `floor`, which is below what can be resolved."""

    share: float
    floor: float

    def is_passed(self, part: float, whole: float) -> bool:
        return part > max(self.share * whole, self.floor)


LATE_PACKETS = Limit(0.02, 2)
STRAY_DROPS = Limit(0.0005, 0)
CPU_WAIT_S = Limit(0.05, 0.002)  # of any one thread, beyond what waking up takes anyway
WAKEUP_S = 0.0001
# A browser has more threads than a small machine has cores, and so waits for itself even when
# alone. That can't be longer than its other threads could fill every core; half of it is allowed.
OWN_WAIT = Limit(0.5, 0.03)
UNWATCHED_S = Limit(0.05, 0.003)  # from the first packet until the client has its priority
STEAL_S = Limit(0.05, 0.02)  # per core; the kernel counts it in hundredths of a second


def judge(audit: Mapping[str, Any]) -> list[str]:
    packets, span_s = audit["packets"], audit["span_s"]
    wait_s = audit["cpu_wait_s"] - WAKEUP_S * audit["wakeups"] - audit.get("own_wait_s", 0)
    checks = [
        (LATE_PACKETS, audit["late"] or 0, packets, "of packets were over 1 ms late"),
        (STRAY_DROPS, audit["stray"], packets, "of packets were dropped outside the link"),
        (CPU_WAIT_S, wait_s, span_s, f"of the time {audit['waiter']} had no CPU"),
        (
            UNWATCHED_S,
            audit["unwatched_s"],
            span_s,
            "of the time had passed before the audit began",
        ),
        (STEAL_S, audit["steal_s"], span_s, "of the CPU time was stolen by the hypervisor"),
    ]
    return [
        f"{part / max(whole, part):.1%} {what}"
        for limit, part, whole, what in checks
        if limit.is_passed(part, whole)
    ]


class Audit:
    """Make it before the client starts, `open` it at the first packet, `close` it at the last."""

    def __init__(
        self,
        trial: Trial,
        network: Network,
        probe: Probe | None = None,
        quota: Quota | None = None,
        *,
        has_browser: bool = False,
    ) -> None:
        self._trial, self._network, self._has_browser = trial, network, has_browser
        self._quota = quota
        restart_clock()  # an earlier visit has started it
        self._sampler = Sampler(network, probe.sender if probe else lambda: None)
        self._links_before = self._link_counters()
        self._stray_before = self._stray_drops()
        self._opened: _Snapshot | None = None
        self._closed: _Snapshot | None = None
        self._memory_bytes = self._first_packet_at = self._unwatched_s = 0.0

    def open(self, first_packet_at: float) -> None:
        raise_priority(Priority.YOUNG_TRIAL)
        self._first_packet_at = first_packet_at
        self._unwatched_s = time.monotonic() - first_packet_at
        self._opened = _snapshot()
        self._start_watching()

    def open_now(self, priority: Priority) -> float:
        """For clients that wait to be told to begin. Returns the moment that times count from."""
        raise_priority(priority)
        self._opened = _snapshot()
        self._first_packet_at = self._opened.at
        self._start_watching()
        return self._opened.at

    def _start_watching(self) -> None:
        self._sampler.start()
        if self._quota:
            self._quota.start()

    def close(self) -> None:
        if self._closed is None:
            self._closed = _snapshot()
            self._sampler.stop()
            if self._quota:
                self._quota.stop()
                self._trial.note(cpu_held_s=round(self._quota.held_s, 4))
            self._memory_bytes = _memory_bytes()

    def report(self) -> None:
        self.close()
        links: dict[str, dict[str, Any]] = {
            name: {key: _less(value, self._links_before[name][key]) for key, value in now.items()}
            for name, now in self._link_counters().items()
        }
        self._trial.note(links=links)
        if self._opened is None or self._closed is None:
            return  # no packet was sent, so there was nothing to disturb
        self._sampler.record(self._trial, self._first_packet_at)
        span_s = self._closed.at - self._first_packet_at
        if (backhaul := self._network.scenario.backhaul) and backhaul.rate_mbit:
            sent_bytes = max(
                each["sent_bytes"] for name, each in links.items() if not name.startswith("client-")
            )
            self._trial.note(
                backhaul_use=round(sent_bytes / (backhaul.rate_mbit * 125_000 * span_s), 3)
            )
        used = {
            thread: now.less(self._opened.threads.get(thread))
            for thread, now in self._closed.threads.items()
        }
        waiter = max(used, key=lambda thread: used[thread].wait_s - WAKEUP_S * used[thread].wakeups)
        busiest = max(used, key=lambda thread: used[thread].cpu_s)
        cpu_s = round(sum(thread.cpu_s for thread in used.values()), 4)
        others_s = (cpu_s - used[waiter].cpu_s) / cores()
        late = [link["late"] for link in links.values()]
        stray = self._stray_drops() - self._stray_before
        stray.update({name: link["stray"] for name, link in links.items()})
        audit = {
            "span_s": round(span_s, 6),
            "unwatched_s": round(self._unwatched_s, 6),
            "packets": sum(link["sent"] for link in links.values()),
            "late": None if None in late else sum(late),
            "stray": stray.total(),
            "stray_at": dict(+stray),
            "cpu_wait_s": round(used[waiter].wait_s, 6),
            "own_wait_s": round(
                max(OWN_WAIT.share * others_s, OWN_WAIT.floor) * self._has_browser, 6
            ),
            "wakeups": used[waiter].wakeups,
            "waiter": _name(waiter),
            "busiest_cpu_s": round(used[busiest].cpu_s, 6),
            "busiest": _name(busiest),
            "cpu_s": _by_program(used),
            "cpu_bound": used[busiest].cpu_s > 0.9 * span_s,
            "steal_s": round(self._closed.steal_s - self._opened.steal_s, 6),
        }
        self._trial.note(audit=audit)
        self._trial.disturbances += judge(audit)
        self._trial.outcome.cost = Cost(round(span_s, 4), cpu_s, 0.0, self._memory_bytes)

    def _link_counters(self) -> dict[str, dict[str, Any]]:
        return {
            f"{link.intf1.node}-{link.intf2.node} {way}": asdict(counters)
            for link in self._network.mininet.links
            for way, counters in link.counters().items()
        }

    def _stray_drops(self) -> Counter[str]:
        """What interfaces, full UDP sockets and the switches dropped, by place."""
        fabric = self._network.fabric
        drops = Counter({"switches": fabric.stray_drops() if fabric else 0})
        networks = {name: host.network for name, host in self._network.hosts.items()}
        for host, network in {"lane": None, **networks}.items():
            for line in read_net(network, "dev").splitlines()[2:]:
                name, _, counters = line.partition(":")
                if "-eth" in name and name.strip() not in self._network.unplugged:
                    drops[name.strip()] = int(counters.split()[11])
            names, values = re.findall(r"^Udp: (.*)", read_net(network, "snmp"), re.MULTILINE)
            udp = dict(zip(names.split(), values.split(), strict=True))
            drops[f"{host}'s UDP sockets"] = int(udp["RcvbufErrors"])
        return drops


def _by_program(used: Mapping[int, "_Usage"]) -> dict[str, float]:
    """CPU seconds by the name of each thread's folder, which is its program's in the trial."""
    totals: dict[str, float] = {}
    for thread, usage in used.items():
        with suppress(OSError):
            folder = Path(f"/proc/{thread}/cwd").readlink()
            if folder.parent == KEPT:
                totals[folder.name] = round(totals.get(folder.name, 0) + usage.cpu_s, 4)
    return totals


def _less(now: int | None, before: int | None) -> int | None:
    return None if now is None or before is None else now - before


def raise_priority(priority: Priority) -> None:
    """Sets it for all of the lane's programs, but not for its links, switches and probe."""
    for thread in _threads():
        with suppress(ProcessLookupError):
            if is_below(thread, Priority.PROBE):
                prioritise(thread, priority)


def drop_priority() -> None:
    """For work that comes after the timed part, and must not disturb another lane's."""
    for thread in _threads():
        with suppress(ProcessLookupError):
            if is_below(thread, Priority.PROBE):
                os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))
                os.setpriority(os.PRIO_PROCESS, thread, 0)


@dataclass(frozen=True)
class _Usage:
    cpu_s: float
    wait_s: float
    wakeups: int

    def less(self, before: "_Usage | None") -> "_Usage":
        if before is None:
            return self
        wakeups = self.wakeups - before.wakeups
        return _Usage(self.cpu_s - before.cpu_s, self.wait_s - before.wait_s, wakeups)


@dataclass(frozen=True)
class _Snapshot:
    at: float
    threads: dict[int, _Usage]
    steal_s: float


def _threads() -> Iterator[int]:
    for process in process_ids():
        with suppress(FileNotFoundError, ProcessLookupError):
            yield from [int(entry.name) for entry in os.scandir(f"/proc/{process}/task")]


def _read(path: str) -> bytes:
    """Without Python's file objects, which cost more than the read. Empty if the thread is gone."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)
    except (FileNotFoundError, ProcessLookupError):
        return b""


def _snapshot() -> _Snapshot:
    threads = {}
    for thread in _threads():
        if fields := _read(f"/proc/{thread}/task/{thread}/schedstat").split():
            threads[thread] = _Usage(int(fields[0]) / 1e9, int(fields[1]) / 1e9, int(fields[2]))
    return _Snapshot(time.monotonic(), threads, stolen_s())


def stolen_s() -> float:
    """What the hypervisor has withheld from each core since the machine started."""
    ticks = int(_read("/proc/stat").split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def _name(thread: int) -> str:
    return _read(f"/proc/{thread}/comm").decode(errors="replace").strip() or "a program"


def _memory_bytes() -> float:
    """What the lane's processes hold privately, and its files."""
    pages = 0
    for process in process_ids():
        if fields := _read(f"/proc/{process}/statm").split():
            pages += int(fields[1]) - int(fields[2])
    files = os.statvfs(SCRATCH)
    return pages * os.sysconf("SC_PAGE_SIZE") + (files.f_blocks - files.f_bfree) * files.f_frsize
