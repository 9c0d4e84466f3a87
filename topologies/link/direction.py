"""One direction of a link. Each setting is declared here, once, with its flag.

A field's name is its column, and without its unit also its flag. The emulator gets each number
under that name.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

from quiclab import units
from quiclab.errors import BadInput, Unsupported
from quiclab.units import FRAME_BYTES, MAX_QUEUE_BYTES
from topologies.link import satellites, schedule
from topologies.link.capacity import Capacity
from topologies.link.schedule import Change

AQMS = ("droptail", "codel", "fq_codel")
_UNITS = ("_mbit", "_ms", "_pct", "_s")

# Whether a setting has any effect, given a way to look up a direction's columns.
Condition = Callable[[Callable[[str], Any]], Any]


@dataclass(frozen=True)
class Flag:
    parse: Callable[[str], Any]
    default: str | None
    help: str
    has_ways: bool = True  # the forms -down and -up
    in_netem: bool = True
    is_random: bool = False  # it draws on the trial's seed
    read: Callable[[Any], Any] = lambda value: value  # from the column's value to the field's
    applies: Condition | None = None  # these three are as in Factor
    matters: Condition | None = None
    needs: str = ""


def _setting(unset: Any, *flag: Any, **more: Any) -> Any:
    return field(default=unset, metadata={"flag": Flag(*flag, **more)})


def _can_lose(way: Callable[[str], Any]) -> bool:
    return bool(way("loss_pct") or way("next_loss_pct") or "loss" in (way("schedule") or ""))


class Policer(NamedTuple):
    rate_mbit: float
    bucket_bytes: int

    @classmethod
    def parse(cls, text: str) -> Self:
        rate, colon, bucket = text.partition(":")
        if not colon:
            raise ValueError("give its rate and its bucket, as in 2:100KB")
        if (bucket_bytes := units.size_bytes(bucket)) < FRAME_BYTES:
            raise ValueError(f"its bucket holds at least one frame of {FRAME_BYTES}B")
        return cls(units.rate_mbit(rate), bucket_bytes)

    @classmethod
    def spelling(cls, text: str) -> str | None:
        if text.strip().lower() == "none":
            return None
        rate_mbit, bucket_bytes = cls.parse(text)
        return f"{rate_mbit:.10g}Mbit:{units.format_size(bucket_bytes).replace(' ', '')}"


@dataclass(frozen=True)
class Direction:
    """Loss, then the queue, then serialisation of whole Ethernet frames, then delay."""

    rate_mbit: float | None = _setting(  # None: unlimited, and so without a queue; a trace's mean
        None,
        units.rate_mbit,
        "10",
        "Mbit/s, or with a unit: 800kbit",
        applies=lambda way: not way("trace"),
        needs="a direction without a trace",
    )
    delay_ms: float = _setting(0.0, units.delay_ms, "25", "ms one way, in each direction")
    loss_pct: float = _setting(
        0.0, units.percent, "0", "per cent, in each direction", is_random=True
    )
    # It counts the frames that wait, and not the one that is being sent.
    queue: str = _setting(
        "200ms", units.queue, "200ms", "the bottleneck's buffer: 200ms, 100p, 64KB, 2bdp"
    )
    burst: float = _setting(
        0.0,
        units.limited(units.number, 1, 10_000, "a burst is 1 to 10000 frames long on average"),
        None,
        "lose frames in bursts of this mean length",
        matters=_can_lose,
        needs="a --loss above 0",
    )
    jitter_ms: float = _setting(  # netem that also has a rate adds up delays
        0.0,
        units.delay_ms,
        None,
        "ms by which each delay varies either way",
        in_netem=False,
        is_random=True,
    )
    jitter_reorders: bool = _setting(
        False,
        units.switch,
        "no",
        "let jitter change the order of frames",
        has_ways=False,
        applies=lambda way: way("jitter_ms"),
        needs="a --jitter above 0",
    )
    reorder_pct: float = _setting(
        0.0,
        units.percent,
        None,
        "per cent of frames that skip the delay",
        in_netem=False,
        is_random=True,
    )
    aqm: str = _setting("droptail", units.choice(AQMS), "droptail", ", ".join(AQMS))
    ecn: bool = _setting(
        False,
        units.switch,
        "no",
        "TCP asks for ECN, and CoDel marks where it would drop",
        has_ways=False,
        applies=lambda way: way("aqm") != "droptail",
        needs="--aqm codel or fq_codel",
    )
    udp: float = _setting(  # the Mbit/s that a policer lets through
        schedule.OPEN,
        lambda text: schedule.udp_text(schedule.udp_mbit(text)),
        None,
        "open, blocked, or the rate to which UDP is policed",
        in_netem=False,
        read=schedule.udp_mbit,
    )
    policer: Policer | None = _setting(
        None,
        Policer.spelling,
        None,
        "a token bucket drops what comes too fast: its rate and its size, as in 2:100KB",
        in_netem=False,
        read=Policer.parse,
    )
    aggregate_ms: float = _setting(
        0.0,
        units.limited(units.delay_ms, 0, 1000, "frames are held for at most 1s"),
        None,
        "frames are delivered together, once in so many ms",
        in_netem=False,
    )
    satellite_change_s: float = _setting(
        0.0,
        units.limited(units.limit_s, 1, 3600, "satellites change every 1s to 1h"),
        None,
        "so often the delay spikes and steps, and some frames are lost",
        has_ways=False,
        in_netem=False,
        is_random=True,
    )
    schedule: tuple[Change, ...] = _setting(  # changing a qdisc comes late, or loses its packets
        (),
        schedule.parse,
        None,
        "changes: 5s:rate=2:delay=50+9s:outage=1s",
        in_netem=False,
        is_random=True,  # where it sets a loss
        read=schedule.changes,
    )
    cross_traffic_mbit: float = _setting(
        0.0,
        lambda text: 0.0 if text.strip() == "0" else units.rate_mbit(text),
        None,
        "Mbit/s of other people's packets",
        is_random=True,
    )
    mtu_black_hole: int = _setting(
        65_535,
        units.whole(1000, 1500),
        None,
        "IP packets of more bytes vanish without a word; TCP is told, as routers clamp its MSS",
        has_ways=False,
        in_netem=False,
    )
    nat_timeout_s: float = _setting(
        0.0,
        units.limit_s,
        None,
        "a NAT forgets a UDP flow that was idle for so long, and gives it a new port",
        has_ways=False,
        in_netem=False,
    )
    offload: bool = _setting(
        False,
        units.switch,
        "no",
        "senders pass batches to the link (TSO, UDP GSO), and receivers get batches (GRO)",
        has_ways=False,
        in_netem=False,
    )
    trace: Capacity | None = None
    trace_offset_s: float = 0.0
    back_delay_ms: float = 0.0  # of the other direction, for a queue in BDPs

    @property
    def queue_packets(self) -> int | None:
        return int(self.queue[:-1]) if self.queue[:-1].isdigit() and self.queue[-1] == "p" else None

    @property
    def queue_bytes(self) -> int:
        if self.queue_packets is not None:
            return self.queue_packets * FRAME_BYTES
        if self.queue.endswith("B"):
            return int(self.queue[:-1])
        if self.queue.endswith("bdp"):
            length_ms = float(self.queue[:-3]) * (self.delay_ms + self.back_delay_ms)
        else:
            length_ms = float(self.queue[:-2])
        size = length_ms * (self.rate_mbit or 0) * 125
        return min(max(round(size), FRAME_BYTES), MAX_QUEUE_BYTES)

    def queues(self) -> dict[float, Self]:
        """From when on it has which. A scheduled one goes by the rate at its moment."""
        found, rate_mbit = {0.0: self}, self.rate_mbit
        for at_s, setting, value in sorted(
            self.schedule, key=lambda e: (e.at_s, e.setting != "rate")
        ):
            rate_mbit = value if setting == "rate" else rate_mbit
            if setting == "queue":
                found[at_s] = replace(self, queue=value, rate_mbit=rate_mbit)
        return found

    def changes(self, seed: int) -> list[Change]:
        """Its schedule's, and its satellites'."""
        passing = satellites.changes(self.satellite_change_s, self.delay_ms, self.loss_pct, seed)
        return [*self.schedule, *passing]

    @property
    def capacity(self) -> Capacity:
        return self.trace or Capacity.of_schedule(self.rate_mbit or 0, self.schedule)

    @property
    def peak_mbit(self) -> float:
        return self.trace.peak_mbit if self.trace else max(self._all("rate", self.rate_mbit or 0))

    @property
    def longest_delay_ms(self) -> float:
        spike_ms = (satellites.STEP_MS + satellites.SPIKE_MS) * bool(self.satellite_change_s)
        return (
            max(self._all("delay", self.delay_ms)) + self.jitter_ms + self.aggregate_ms + spike_ms
        )

    @property
    def largest_packet_bytes(self) -> int:
        """That it delivers, whatever its ends take the MTU to be."""
        return self.mtu_black_hole

    @property
    def is_rough(self) -> bool:
        """Whether it can end a connection."""
        can_drop = self.loss_pct or self.policer or self.udp != schedule.OPEN
        return bool(can_drop or self.schedule or self.trace or self.satellite_change_s)

    @property
    def beyond_netem(self) -> str | None:
        """The flag that only our emulator can obey, if there is one."""
        for column, flag in FLAGS.items():
            if not flag.in_netem and getattr(self, column) != getattr(Direction, column):
                return f"--{flag_name(column)}"
        return "--trace" if self.trace else None

    def check(self, *, has_ipv6: bool) -> None:
        for loss_pct in self._all("loss", self.loss_pct):
            if self.burst and loss_pct < 100 and loss_pct / (100 - loss_pct) > self.burst:
                raise BadInput(
                    f"--burst {self.burst:g}: bursts that short can't add up to {loss_pct:g} %"
                )
        if self.jitter_ms > self.delay_ms:
            raise BadInput(
                f"--jitter {self.jitter_ms:g}: it can't exceed the {self.delay_ms:g} ms delay"
            )
        if self.reorder_pct and not self.delay_ms:
            raise BadInput(
                "--reorder: frames overtake by skipping the delay, so give a --delay above 0"
            )
        if self.trace and any(each.setting == "rate" for each in self.schedule):
            raise BadInput(
                "--schedule: a trace replaces the rate, so the schedule can't change that"
            )
        if self.satellite_change_s and any(e.setting in ("delay", "loss") for e in self.schedule):
            raise BadInput("--schedule: the satellites set the delay and the loss, so it can't")
        if self.queue.endswith("bdp") and not self.delay_ms + self.back_delay_ms:
            raise BadInput(f"--queue {self.queue}: a BDP needs a --delay above 0")
        if has_ipv6 and self.largest_packet_bytes < 1280:
            raise Unsupported("IPv6 needs a path that carries 1280 bytes")

    def _all(self, setting: str, first: float) -> list[float]:
        return [first, *(each.value for each in self.schedule if each.setting == setting)]


FLAGS: dict[str, Flag] = {e.name: e.metadata["flag"] for e in fields(Direction) if e.metadata}


def flag_name(column: str) -> str:
    return column.removesuffix(_unit(column)).replace("_", "-")


def column_for(column: str, way: str) -> str:
    """As in loss_down_pct."""
    return f"{column.removesuffix(_unit(column))}_{way}{_unit(column)}"


def _unit(column: str) -> str:
    return next((unit for unit in _UNITS if column.endswith(unit)), "")
