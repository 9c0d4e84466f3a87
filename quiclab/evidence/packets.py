"""What a trial's packet record showed."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct


class Busiest(NamedTuple):
    link: str
    is_down: bool
    share: float  # of the time in which it was sending


class Drops(NamedTuple):
    link: str
    is_down: bool
    why: str
    packets: int


class Wait(NamedTuple):
    column: str
    start_s: float
    end_s: float


class Stall(NamedTuple):
    """A response had begun, and the receiver could read no more of it."""

    connection: int
    stream: int
    start_s: float
    end_s: float


class Move(Struct, frozen=True):
    """The first change of the client's address, as the packets show it."""

    noticed_s: float  # the client's first packet from there
    is_same_connection: bool
    validation_s: tuple[float, float] | None = None  # from a challenge to its answer
    resumed_s: float | None = None  # the first data arrived over the new path


class Slowdowns(Struct, frozen=True):
    """How often the sender had each reason to slow down."""

    loss: int = 0
    mark: int = 0
    reordering: int = 0
    timer: int = 0


class Repairs(Struct, frozen=True):
    resent_bytes: int = 0
    spurious_bytes: int = 0
    resend_delay_ms: float | None = None
    blocked_s: float | None = None


class PacketFacts(Struct, frozen=True, omit_defaults=True):
    """There is a `budget`, or else `unknown` says why not."""

    unknown: str = ""
    fault: str = ""  # the traceback, if the reader itself failed
    caveat: str = ""
    ending: str = ""  # of a trial that failed
    span_s: float = 0.0
    count: int = 0
    links: tuple[str, ...] = ()
    busiest: Busiest | None = None
    drops: tuple[Drops, ...] = ()
    sender: Literal["server", "client"] = "server"
    budget: dict[str, float] = {}
    own_limit_s: float = 0.0  # the part of flow control that was the sender's own buffer
    client_s: float = 0.0  # the part of the programs' time that was the receiver's
    holdups: dict[str, float] = {}  # the seconds of each, or 0 for one that is only an event
    longest: Wait | None = None
    stall: Stall | None = None  # the longest
    move: Move | None = None
    slowdowns: Slowdowns = Slowdowns()
    in_flight_bytes: int = 0
    round_trip_s: float = 0.0
    data_packets: int = 0
    random_losses: int = 0
    companions: Repairs = Repairs()
    traits: dict[str, Any] = {}
    shown_every: int = 0  # the stored table has every so many ordinary packets; 0: there is none
    vantage: str = ""  # the end at which a capture was taken; the links' record has both
