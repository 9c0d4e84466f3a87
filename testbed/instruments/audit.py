"""Did the lab hold up while a trial was timed? Judged by shares, never by the measured value."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from quiclab.engine.admission import cores
from quiclab.evidence import Conditions, Counters, Evidence
from quiclab.process import Priority
from quiclab.record import most_bytes
from quiclab.trial import Cost, Trial
from testbed.instruments.probe import Probe
from testbed.instruments.quota import Quota
from testbed.instruments.sampler import Sampler
from testbed.instruments.threads import (
    Snapshot,
    by_program,
    memory_bytes,
    name_of,
    raise_priority,
    snapshot,
)
from testbed.network.layout import Network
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

_SOME_STEAL_S = Limit(0.01, 0.005)  # enough to make packets late
_RECORD_BYTES = 6000  # of memory for each frame, while the packet record is read


def judge(audit: Conditions, *, has_cpu_time: bool = True) -> list[str]:
    packets, span_s = audit.packets, audit.span_s
    wait_s = audit.cpu_wait_s - WAKEUP_S * audit.wakeups - audit.own_wait_s
    checks: list[tuple[Limit, float, float, str]] = [
        (LATE_PACKETS, audit.late or 0, packets, "of packets were over 1 ms late"),
        (STRAY_DROPS, audit.stray, packets, "of packets were dropped outside the link"),
    ]
    if has_cpu_time:
        checks += [
            (CPU_WAIT_S, wait_s, span_s, f"of the time {audit.waiter} had no CPU"),
            (
                UNWATCHED_S,
                audit.unwatched_s,
                span_s,
                "of the time had passed before the audit began",
            ),
            (STEAL_S, audit.steal_s, span_s, "of the CPU time was stolen by the hypervisor"),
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
        self._opened: Snapshot | None = None
        self._closed: Snapshot | None = None
        self._memory_bytes = self._first_packet_at = self._unwatched_s = 0.0

    def open(self, first_packet_at: float) -> None:
        raise_priority(Priority.YOUNG_TRIAL)
        self._first_packet_at = first_packet_at
        self._unwatched_s = time.monotonic() - first_packet_at
        self._opened = snapshot()
        self._start_watching()

    def open_now(self, priority: Priority) -> float:
        """For clients that wait to be told to begin. Returns the moment that times count from."""
        raise_priority(priority)
        self._opened = snapshot()
        restart_clock()  # which warming a connection up has started
        self._first_packet_at = self._opened.at
        self._start_watching()
        return self._opened.at

    def _start_watching(self) -> None:
        self._sampler.start()
        if self._quota:
            self._quota.start()

    def close(self) -> None:
        if self._closed is None:
            self._closed = snapshot()
            self._sampler.stop()
            if self._quota:
                self._quota.stop()
                self._trial.attest(Evidence(cpu_held_s=round(self._quota.held_s, 4)))
            self._memory_bytes = memory_bytes()

    def report(self) -> None:
        self.close()
        before = self._links_before
        links = {name: _less(now, before[name]) for name, now in self._link_counters().items()}
        has_cpu_time = self._trial.options.clock.has_cpu_time  # without it, no timer can be late
        for link in self._network.mininet.links if has_cpu_time else ():
            for way, count in link.uncounted_late_frames(self._first_packet_at).items():
                links[_name(link, way)] = structs.replace(links[_name(link, way)], late=count)
        self._trial.attest(Evidence(links=links))
        if self._opened is None or self._closed is None:
            return  # no packet was sent, so there was nothing to disturb
        self._sampler.record(self._trial, self._first_packet_at)
        span_s = self._closed.at - self._first_packet_at
        used = {
            thread: now.less(self._opened.threads.get(thread))
            for thread, now in self._closed.threads.items()
        }
        waiter = max(used, key=lambda each: used[each].wait_s - WAKEUP_S * used[each].wakeups)
        busiest = max(used, key=lambda thread: used[thread].cpu_s)
        cpu_s = round(sum(thread.cpu_s for thread in used.values()), 4)
        others_s = (cpu_s - used[waiter].cpu_s) / cores()
        late = [link.late for link in links.values()]
        stray = self._stray_drops() - self._stray_before
        stray.update({name: link.stray for name, link in links.items()})
        own_wait_s = max(OWN_WAIT.share * others_s, OWN_WAIT.floor) if self._has_browser else 0
        audit = Conditions(
            span_s=round(span_s, 6),
            unwatched_s=round(self._unwatched_s, 6),
            packets=sum(link.sent for link in links.values()),
            late=None if None in late else sum(filter(None, late)),
            stray=stray.total(),
            stray_at=dict(+stray),
            waiter=name_of(waiter),
            cpu_wait_s=round(used[waiter].wait_s, 6),
            own_wait_s=round(own_wait_s, 6),
            wakeups=used[waiter].wakeups,
            busiest=name_of(busiest),
            busiest_cpu_s=round(used[busiest].cpu_s, 6),
            cpu_s=by_program(used),
            cpu_bound=has_cpu_time and used[busiest].cpu_s > 0.9 * span_s,
            steal_s=round(self._closed.steal_s - self._opened.steal_s, 6),
        )
        self._trial.attest(Evidence(audit=audit))
        self._trial.disturbances += judge(audit, has_cpu_time=has_cpu_time)
        self._trial.outcome.blames_hypervisor = _SOME_STEAL_S.is_passed(audit.steal_s, span_s)
        record_bytes = min(audit.packets * _RECORD_BYTES, 3 * most_bytes())
        self._trial.outcome.cost = Cost(
            round(span_s, 4), cpu_s, 0.0, self._memory_bytes + record_bytes
        )

    def _link_counters(self) -> dict[str, Counters]:
        return {
            _name(link, way): counters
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
            if self._quota and host == self._network.front.name:
                continue  # a server that its quota holds does overflow
            names, values = re.findall(r"^Udp: (.*)", read_net(network, "snmp"), re.MULTILINE)
            udp = dict(zip(names.split(), values.split(), strict=True))
            drops[f"{host}'s UDP sockets"] = int(udp["RcvbufErrors"])
            if 6 in self._network.scenario.families:
                counters = read_net(network, "snmp6").partition("Udp6RcvbufErrors")[2]
                drops[f"{host}'s UDP sockets"] += int(counters.split()[0])
        return drops


def _name(link: Any, way: str) -> str:
    return f"{link.intf1.node}-{link.intf2.node} {way}"


def _less(now: Counters, before: Counters) -> Counters:
    pairs = zip(structs.astuple(now), structs.astuple(before), strict=True)
    gains: list[Any] = [None if later is None else later - earlier for later, earlier in pairs]
    return Counters(*gains)
