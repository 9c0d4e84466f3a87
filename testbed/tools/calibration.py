"""What this machine's links really do, the highest rate that they hold, and how many fit."""

import json
import os
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from quiclab.engine import admission
from quiclab.engine.folder import replacing
from testbed.lab import Lab
from testbed.machine import calibration_file
from testbed.tools import traffic

RATES_MBIT = (10, 100, 250, 500, 1000, 2000, 5000)
TOLERANCE = 0.02
_PINGS = 2000


class Reading(NamedTuple):
    what: str
    asked: str
    measured: str
    is_good: bool


def _busy_s() -> float:
    """Of the whole machine, since the kernel does much of a link's work in no process's name."""
    with open("/proc/stat") as file:  # noqa: PTH123
        user, nice, system, _, _, interrupts, soft = map(int, file.readline().split()[1:8])
    return (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK")


def _download(lab: Lab) -> tuple[float, float]:
    """Mbit/s, and the cores that it took."""
    before_s = _busy_s()
    return traffic.tcp_mbit(lab, 2), (_busy_s() - before_s) / 3


def readings(link: str) -> Iterator[Reading]:
    for delay_ms in (1, 25):
        times = traffic.on_link(
            {"delay": delay_ms, "rate": 100}, lambda lab: traffic.ping(lab, 20, 0.03), link
        )
        error_ms = (median_ms := statistics.median(times)) - 2 * delay_ms
        is_good = 0 <= error_ms <= max(0.5, TOLERANCE * 2 * delay_ms)
        yield Reading("round trip", f"{2 * delay_ms} ms", f"{median_ms:.2f} ms", is_good)

    times = traffic.on_link(
        {"delay": 0, "loss-down": 5}, lambda lab: traffic.ping(lab, _PINGS, 0.001), link
    )
    lost_pct = 100 * (1 - len(times) / _PINGS)
    is_good = abs(lost_pct - 5) <= 3.3 * (5 * 95 / _PINGS) ** 0.5  # in 999 of 1000 runs
    yield Reading("loss", "5 %", f"{lost_pct:.2f} %", is_good)

    held_mbit, loads = 0, []
    for rate in RATES_MBIT:
        # With room for the whole window nothing is dropped, so only the machine can fall short.
        flags = {"rate": rate, "delay": 1, "queue": "100MB"}
        goodput, cores = traffic.on_link(flags, _download, link)
        is_good = abs(goodput / traffic.TCP_SHARE / rate - 1) <= TOLERANCE
        loads.append(cores)
        yield Reading(
            "rate", f"{rate} Mbit/s", f"{goodput / traffic.TCP_SHARE:.1f} Mbit/s", is_good
        )
        if not is_good:
            break
        held_mbit = rate
    with replacing(calibration_file(link)) as draft:
        draft.write_text(json.dumps({"held_mbit": held_mbit}))
    yield Reading("highest rate held", "", f"{held_mbit} Mbit/s", bool(held_mbit))
    lanes = int(admission.LOAD_SHARE * admission.cores() / max(loads[0], 0.001))
    lanes = min(lanes, admission.most_lanes())
    yield Reading("lanes that fit", "TCP, 10 Mbit/s", str(lanes), bool(lanes))
