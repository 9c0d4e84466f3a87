"""The access link's factors, and its two directions in a cell."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from quiclab import per_run, units
from quiclab.errors import BadInput
from quiclab.experiment import Factor
from quiclab.trial import READING, Cell
from topologies.link.capacity import Capacity
from topologies.link.direction import FLAGS, Condition, Direction, Flag, column_for, flag_name
from topologies.link.profiles import PROFILES
from topologies.link.traces import READINGS, read_trace

WAYS = {"down": "towards the client", "up": "from the client"}

_column_for = functools.cache(column_for)


def _value(cell: Cell, way: str, column: str) -> Any:
    own = cell.get(_column_for(column, way))
    return cell.get(column) if own is None else own


def _in_any(condition: Condition | None, *ways: str) -> Callable[[Cell], bool] | None:
    if condition is None:
        return None
    return lambda cell: any(condition(functools.partial(_value, cell, way)) for way in ways)


def _factors(column: str, flag: Flag) -> Iterator[Factor]:
    name = flag_name(column)

    def factor(name: str, column: str, *ways: str, **more: Any) -> Factor:
        applies, matters = _in_any(flag.applies, *ways), _in_any(flag.matters, *ways)
        more |= {"applies": applies, "matters": matters, "is_random": flag.is_random}
        return Factor(name, column, flag.parse, **more)

    left_to_it = f"a direction without a --{name}-down or --{name}-up of its own"
    needs = ", and ".join(filter(None, [flag.needs, left_to_it if flag.has_ways else ""]))
    bare = "yes" if flag.parse is units.switch else None
    yield factor(name, column, *WAYS, default=flag.default, help=flag.help, needs=needs, bare=bare)
    for way in WAYS if flag.has_ways else ():
        names, about = (f"{name}-{way}", column_for(column, way)), f"the same, {WAYS[way]} only"
        yield factor(*names, way, default=None, help=about, needs=flag.needs, refines=name)


def family(text: str) -> int:
    return int(units.choice(("4", "6"))(text.strip().lower().removeprefix("ip").removeprefix("v")))


def profile_name(text: str) -> str:
    return units.choice(PROFILES)(text.replace("-", ""))


def _trace(way: str, text: str) -> str:
    read_trace(text.strip(), way, "after")  # whether that is meant is asked once the cell is known
    return text.strip()


def _has_trace(cell: Cell) -> bool:
    return bool(cell["trace_down"] or cell["trace_up"])


FACTORS = [
    Factor(
        "network",
        "network",
        profile_name,
        None,
        f"{', '.join(PROFILES)}: sets the rates, the delay and no loss, unless you give those too",
        needs="one of --rate, --rate-up, --delay and --loss left to it",
        implies={
            name: {
                "rate": f"{each.down_mbit}",
                "rate-up": f"{each.up_mbit}",
                "delay": f"{each.round_trip_ms / 2}",
                "loss": "0",
                **({"satellite-change": f"{each.satellite_s}"} if each.satellite_s else {}),
            }
            for name, each in PROFILES.items()
        },
    ),
    *(factor for column, flag in FLAGS.items() for factor in _factors(column, flag)),
    *(
        Factor(
            f"trace-{way}",
            f"trace_{way}",
            functools.partial(_trace, way),
            None,
            f"a file of capacities over time, in place of the rate {meaning}",
            is_file=bool,
        )
        for way, meaning in WAYS.items()
    ),
    Factor(
        "trace-offset",
        "trace_offset_s",
        units.seconds,
        "0",
        "start this far into the traces",
        applies=_has_trace,
        needs="--trace-down or --trace-up",
    ),
    Factor(
        "trace-rates",
        "trace_rates",
        units.choice(READINGS),
        None,
        "a table's rates hold after their rows, before them (Pensieve), or for even times",
        applies=_has_trace,
        needs="--trace-down or --trace-up",
    ),
    Factor("mtu", "mtu", units.whole(1280, 1500), None, "bytes in an IP packet, instead of 1500"),
    Factor("ip", "ip", family, None, "4 or 6: the version of IP on every link, instead of 4"),
]


def _trace_in(cell: Cell, way: str) -> Capacity | None:
    if not (path := cell.get(f"trace_{way}")):
        return None
    try:
        return read_trace(path, way, cell.get("trace_rates"))
    except ValueError as error:
        raise BadInput(f"--trace-{way} {path}: {error}") from None


def trace_readings(cell: Cell) -> dict[str, str]:
    """What each of its traces was read as."""
    how = f" with --trace-rates {cell['trace_rates']}" if cell.get("trace_rates") else ""
    return {
        f"{READING} {cell[f'trace_{way}']} ({way}){how}": _description(trace)
        for way in WAYS
        if (trace := _trace_in(cell, way))
    }


_description = per_run.cached(Capacity.describe)


def direction(cell: Cell, way: str) -> Direction:
    settings = {
        column: flag.read(value)
        for column, flag in FLAGS.items()
        if (value := _value(cell, way, column)) is not None
    }
    back = "up" if way == "down" else "down"
    settings["back_delay_ms"] = _value(cell, back, "delay_ms") or 0.0
    if trace := _trace_in(cell, way):
        offset_s = cell["trace_offset_s"]
        settings |= {"rate_mbit": trace.mean_mbit, "trace": trace, "trace_offset_s": offset_s}
    return Direction(**settings)


def after_move(cell: Cell, first: Direction, way: str) -> Direction:
    """The second access link is like the first, but for the --next flags.

    What those set holds throughout, whatever the first link's schedule or trace would make of it.
    """
    changes: dict[str, Any] = {}
    if profile := PROFILES.get(cell.get("next_network") or ""):
        rate_mbit = profile.down_mbit if way == "down" else profile.up_mbit
        changes = {"rate_mbit": rate_mbit, "delay_ms": profile.round_trip_ms / 2}
    for name in ("rate_mbit", "delay_ms", "loss_pct"):
        if (value := cell.get(f"next_{name}")) is not None:
            changes[name] = value
    if not changes:
        return first
    fixed = set(map(flag_name, changes))
    changes["back_delay_ms"] = changes.get("delay_ms", first.back_delay_ms)
    if profile:
        changes["satellite_change_s"] = profile.satellite_s
    changes["schedule"] = tuple(each for each in first.schedule if each.setting not in fixed)
    if "rate" in fixed:
        changes |= {"trace": None, "trace_offset_s": 0.0}
    return dataclasses.replace(first, **changes)
