"""What a trial leaves beside its metrics. The store keeps it as one JSON object."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from quiclab.engine.serialiser import plain
from quiclab.evidence.packets import PacketFacts


class Counters(Struct, frozen=True):
    """Of one direction of a link."""

    sent: int
    sent_bytes: int
    lost: int  # as asked: at random, in an outage, by a policer or a NAT
    dropped: int  # by the queue
    late: int | None  # delivered over 1 ms after it was due; netem doesn't tell
    stray: int  # dropped for a reason that nobody asked for
    marked: int | None = None  # with ECN
    served: int | None = None  # frames that have left the queue,
    waited_ns: int | None = None  # and their time in it; netem doesn't tell
    queued_bytes: int = 0  # now
    receiving_ns: int | None = None  # CPU time of the receiver's kernel; netem doesn't tell


class Conditions(Struct, frozen=True):
    """How the lab held up while a trial was timed, as the audit saw it."""

    span_s: float
    unwatched_s: float
    packets: int
    late: int | None
    stray: int
    stray_at: dict[str, int]
    waiter: str  # the thread that waited longest for a CPU
    cpu_wait_s: float
    own_wait_s: float  # the part of that which its own program may have caused
    wakeups: int
    busiest: str
    busiest_cpu_s: float
    cpu_s: dict[str, float]  # by program
    cpu_bound: bool
    steal_s: float


class Body(Struct, frozen=True):
    bytes: int
    sha256: str


class Phase(NamedTuple):
    """A part of a trial in which its link and its flows stay the same."""

    name: str
    start_s: float
    end_s: float
    capacity_bytes: float
    flows: int  # that always have data to send


class Evidence(Struct, frozen=True, omit_defaults=True):
    # What the time budget covers: one transfer, all requests together, or each connection alone.
    measures: Literal["transfer", "requests", "connections"] = "connections"
    checked: tuple[str, ...] = ()
    audit: Conditions | None = None
    links: dict[str, Counters] = {}  # by the two ends and the direction
    cpu_s: dict[str, float] = {}  # of the server and the client, with their kernels' work
    cpu_held_s: float = 0.0  # for which its quota stopped the server
    round_trip_s: float = 0.0
    bodies: tuple[Body, ...] = ()
    last_byte_s: float = 0.0
    repeated_bytes: tuple[int, ...] = ()  # that each restart asked for although they had come
    races: bool = False  # the client opened connections that were to lose
    lingered: bool = False  # the client was ended after its last byte
    has_reliable_tunnel: bool = False
    events: dict[str, float] = {}  # in seconds since the first packet
    phases: tuple[Phase, ...] = ()
    quirks: tuple[str, ...] = ()  # of the sender's adapter
    caveats: dict[str, str] = {}  # the workload's sentences for the report, which has one a topic
    reports: dict[str, Any] = {}  # the programs' own logs and counters, for people to read
    packet_record: PacketFacts | None = None
    unverified_metrics: dict[str, Any] = {}
    machine: dict[str, str] = {}  # of a cluster's worker
    loaded: dict[str, str] = {}  # of an inspection: a digest for each file
    notes: dict[str, Any] = {}  # a user's own

    def __or__(self, later: Self) -> Self:
        """With all that the later one says. Mappings are joined."""
        changes = {}
        for name in self.__struct_fields__:
            value = getattr(later, name)
            if value != getattr(_NONE, name):
                changes[name] = getattr(self, name) | value if isinstance(value, dict) else value
        return msgspec.structs.replace(self, **changes)

    def as_stored(self) -> dict[str, Any]:
        """A note stands beside our fields, unless it has the name of one."""
        ours = msgspec.structs.replace(self, notes={})
        stored: dict[str, Any] = msgspec.to_builtins(ours, enc_hook=plain)
        for name, value in self.notes.items():
            place = stored.setdefault("notes", {}) if name in _TYPES else stored
            place[name] = value
        return stored

    @classmethod
    def of_stored(cls, stored: Mapping[str, Any]) -> Self:
        fields, notes = {}, {}
        for name, value in stored.items():
            try:
                fields[name] = msgspec.convert(value, _TYPES[name])
            except (KeyError, msgspec.ValidationError):
                notes[name] = value
        return cls(**fields) | cls(notes=notes)


_NONE = Evidence()
_TYPES = {each.name: each.type for each in msgspec.structs.fields(Evidence)}
