"""The access link's factors, and its two directions in a cell."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from quiclab import per_run, units
from quiclab.errors import BadInput
from quiclab.experiment import Factor
from quiclab.trial import READING, Cell, Value
from topologies.link import Direction, schedule
from topologies.link.capacity import Capacity
from topologies.link.profiles import PROFILES
from topologies.link.shape import AQMS
from topologies.link.traces import read_trace

WAYS = {"down": "towards the client", "up": "from the client"}
_UNITS = {"rate": "_mbit", "cross-traffic": "_mbit", "delay": "_ms", "jitter": "_ms"}
_UNITS |= {"loss": "_pct", "reorder": "_pct"}


@functools.cache
def _column(name: str, way: str = "") -> str:
    return name.replace("-", "_") + (way and f"_{way}") + _UNITS.get(name, "")


def _setting(cell: Cell, name: str, way: str) -> Any:
    own = cell[_column(name, way)]
    return cell[_column(name)] if own is None else own


def _per_direction(
    name: str, parse: Callable[[str], Value], default: str | None, about: str
) -> list[Factor]:
    def unless_traced(*ways: str) -> Callable[[Cell], bool] | None:
        return (lambda cell: not all(cell[f"trace_{w}"] for w in ways)) if name == "rate" else None

    def effect(*ways: str) -> dict[str, Any]:
        if name == "burst":
            return {"matters": lambda cell: _can_lose(cell, ways), "needs": "a --loss above 0"}
        needs = f"a direction without a --{name}-down or --{name}-up of its own" if ways[1:] else ""
        if name == "rate":
            needs = f"{needs or 'a direction'}, and without a trace"
        return {"applies": unless_traced(*ways), "needs": needs}

    both = Factor(name, _column(name), parse, default, about, **effect(*WAYS))
    return [
        both,
        *(
            Factor(
                f"{name}-{way}",
                _column(name, way),
                parse,
                None,
                f"the same, {meaning} only",
                refines=name,
                **effect(way),
            )
            for way, meaning in WAYS.items()
        ),
    ]


def _can_lose(cell: Cell, ways: Sequence[str]) -> bool:
    return bool(cell.get("next_loss_pct")) or any(
        _setting(cell, "loss", way) or "loss" in (_setting(cell, "schedule", way) or "")
        for way in ways
    )


def _burst(text: str) -> float:
    try:
        if 1 <= (length := float(text)) <= 10_000:
            return length
    except ValueError:
        pass
    raise ValueError("a burst is 1 to 10000 frames long on average")


def _udp(text: str) -> str:
    return schedule.udp_text(schedule.udp_mbit(text))


def family(text: str) -> int:
    return int(units.choice(("4", "6"))(text.strip().lower().removeprefix("ip").removeprefix("v")))


def _rate_or_nothing(text: str) -> float:
    return 0.0 if text.strip() == "0" else units.rate_mbit(text)


def _trace(way: str, text: str) -> str:
    read_trace(text.strip(), way)
    return text.strip()


def _has_either(name: str, *plain: object) -> Callable[[Cell], bool]:
    return lambda cell: any(_setting(cell, name, way) not in (None, *plain) for way in WAYS)


def profile_name(text: str) -> str:
    return units.choice(PROFILES)(text.replace("-", ""))


FACTORS = [
    Factor(
        "network",
        "network",
        profile_name,
        None,
        f"{', '.join(PROFILES)}: sets the rates and the delay, unless you give those too",
        needs="one of --rate, --rate-up and --delay left to it",
        implies={
            name: {
                "rate": f"{each.down_mbit}",
                "rate-up": f"{each.up_mbit}",
                "delay": f"{each.round_trip_ms / 2}",
            }
            for name, each in PROFILES.items()
        },
    ),
    *_per_direction("rate", units.rate_mbit, "10", "Mbit/s, or with a unit: 800kbit"),
    *_per_direction("delay", units.delay_ms, "25", "ms one way, in each direction"),
    *_per_direction("loss", units.percent, "0", "per cent, in each direction"),
    *_per_direction("queue", units.queue, "200ms", "the bottleneck's buffer: 200ms, 100p, 64KB"),
    *_per_direction("burst", _burst, None, "lose frames in bursts of this mean length"),
    *_per_direction("jitter", units.delay_ms, None, "ms by which each delay varies either way"),
    Factor(
        "jitter-reorders",
        "jitter_reorders",
        units.switch,
        "no",
        "let jitter change the order of frames",
        bare="yes",
        applies=_has_either("jitter", 0),
        needs="a --jitter above 0",
    ),
    *_per_direction("reorder", units.percent, None, "per cent of frames that skip the delay"),
    *_per_direction("aqm", units.choice(AQMS), "droptail", ", ".join(AQMS)),
    Factor(
        "ecn",
        "ecn",
        units.switch,
        "no",
        "TCP asks for ECN, and CoDel marks where it would drop",
        bare="yes",
        applies=_has_either("aqm", "droptail"),
        needs="--aqm codel or fq_codel",
    ),
    *_per_direction("schedule", schedule.parse, None, "changes: 5s:rate=2:delay=50+9s:outage=1s"),
    *(
        Factor(
            f"trace-{way}",
            f"trace_{way}",
            functools.partial(_trace, way),
            None,
            f"a file of capacities over time, in place of the rate {meaning}",
        )
        for way, meaning in WAYS.items()
    ),
    Factor(
        "trace-offset",
        "trace_offset_s",
        units.seconds,
        "0",
        "start this far into the traces",
        applies=lambda cell: bool(cell["trace_down"] or cell["trace_up"]),
        needs="--trace-down or --trace-up",
    ),
    Factor(
        "trace-rates",
        "trace_rates",
        lambda text: units.choice(("after", "before"))(text).replace("after", "") or None,
        None,
        "after, before: a table's rate is for the time after its row, or before it (Pensieve)",
        applies=lambda cell: bool(cell["trace_down"] or cell["trace_up"]),
        needs="--trace-down or --trace-up",
    ),
    *_per_direction("udp", _udp, None, "open, blocked, or the rate to which UDP is policed"),
    *_per_direction("cross-traffic", _rate_or_nothing, None, "Mbit/s of other people's packets"),
    Factor("mtu", "mtu", units.whole(1280, 1500), None, "bytes in an IP packet, instead of 1500"),
    Factor(
        "mtu-black-hole",
        "mtu_black_hole",
        units.whole(1000, 1500),
        None,
        "IP packets of more bytes vanish without a word; TCP is told, as routers clamp its MSS",
    ),
    Factor(
        "nat-timeout",
        "nat_timeout_s",
        units.limit_s,
        None,
        "a NAT forgets a UDP flow that was idle for so long, and gives it a new port",
    ),
    Factor("ip", "ip", family, None, "4 or 6: the version of IP on every link, instead of 4"),
]


def _trace_in(cell: Cell, way: str) -> Capacity | None:
    if not (path := cell.get(f"trace_{way}")):
        return None
    try:
        return read_trace(path, way, True) if cell.get("trace_rates") else read_trace(path, way)
    except ValueError as error:
        raise BadInput(f"--trace-{way} {path}: {error}") from None


def trace_readings(cell: Cell) -> dict[str, str]:
    """What each of its traces was read as."""
    how = " with rates before their rows" if cell.get("trace_rates") else ""
    return {
        f"{READING} {cell[f'trace_{way}']} ({way}){how}": _description(trace)
        for way in WAYS
        if (trace := _trace_in(cell, way))
    }


_description = per_run.cached(Capacity.describe)


def direction(cell: Cell, way: str) -> Direction:
    def setting(name: str) -> Any:
        return _setting(cell, name, way)

    trace = _trace_in(cell, way)
    udp = setting("udp") or "open"
    return Direction(
        rate_mbit=trace.mean_mbit if trace else setting("rate"),
        delay_ms=setting("delay"),
        loss_pct=setting("loss"),
        queue=setting("queue"),
        burst=setting("burst"),
        jitter_ms=setting("jitter") or 0.0,
        jitter_reorders=bool(cell["jitter_reorders"]),
        reorder_pct=setting("reorder") or 0.0,
        aqm=setting("aqm"),
        ecn=bool(cell["ecn"]),
        udp_mbit=None if udp == "open" else 0.0 if udp == "blocked" else units.rate_mbit(udp),
        cross_traffic_mbit=setting("cross-traffic") or 0.0,
        schedule=schedule.changes(setting("schedule")) if setting("schedule") else (),
        trace=trace,
        trace_offset_s=cell["trace_offset_s"] if trace else 0.0,
        black_hole_mtu=cell.get("mtu_black_hole"),
        nat_timeout_s=cell.get("nat_timeout_s"),
    )


def after_move(cell: Cell, first: Direction, way: str) -> Direction:
    """The second access link is like the first, but for the --next flags."""
    changes: dict[str, Any] = {}
    if profile := PROFILES.get(cell.get("next_network") or ""):
        rate_mbit = profile.down_mbit if way == "down" else profile.up_mbit
        changes = {"rate_mbit": rate_mbit, "delay_ms": profile.round_trip_ms / 2}
    for name in ("rate_mbit", "delay_ms", "loss_pct"):
        if (value := cell.get(f"next_{name}")) is not None:
            changes[name] = value
    if "rate_mbit" in changes:
        changes |= {"trace": None, "trace_offset_s": 0.0}
    return dataclasses.replace(first, **changes) if changes else first


def check_direction(way: Direction) -> None:
    losses = [way.loss_pct, *(each.value for each in way.schedule if each.setting == "loss")]
    for loss_pct in losses if way.burst else ():
        if loss_pct < 100 and loss_pct / (100 - loss_pct) > (way.burst or 0):
            raise BadInput(
                f"--burst {way.burst:g}: bursts that short can't add up to {loss_pct:g} %"
            )
    if way.jitter_ms > way.delay_ms:
        raise BadInput(f"--jitter {way.jitter_ms:g}: it can't exceed the {way.delay_ms:g} ms delay")
    if way.reorder_pct and not way.delay_ms:
        raise BadInput(
            "--reorder: frames overtake by skipping the delay, so give a --delay above 0"
        )
    if way.trace and any(each.setting == "rate" for each in way.schedule):
        raise BadInput("--schedule: a trace replaces the rate, so the schedule can't change that")


def trace_digests(cell: Cell) -> dict[str, str]:
    paths = {way: cell.get(f"trace_{way}") for way in WAYS}
    return {f"trace {way} {path}": _digest(path, way) for way, path in paths.items() if path}


@per_run.cached
def _digest(path: str, way: str) -> str:
    return hashlib.sha256(read_trace(path, way).curve.tobytes()).hexdigest()[:12]
