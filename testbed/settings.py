"""A cell's factors as typed values. A user's experiment has the plain mapping, `trial.cell`."""

from dataclasses import dataclass
from typing import Self

from hosts import own_configuration
from quiclab.trial import Cell


@dataclass(frozen=True)
class Settings:
    """A subclass has a field for each column that it reads, with its value where that is unset."""

    @classmethod
    def of(cls, cell: Cell) -> Self:
        names = cls.__dataclass_fields__
        return cls(**{name: value for name in names if (value := cell.get(name)) is not None})


@dataclass(frozen=True)
class ServingSettings(Settings):
    topology: str = "baseline"
    backhaul_rate_mbit: float | None = None
    backhaul_delay_ms: float = 0
    mtu: int = 1500
    protocol: str | None = None
    client: str = "curl"
    browser: str | None = None
    server: str = "nginx"
    stack: str = "matched"
    study: str = "liu"
    cc: str | None = None
    upstream: str | None = None
    send_buffer_bytes: int | None = None
    initial_window: int | None = None
    server_cpu_pct: float | None = None
    nginx_config: str | None = None
    nginx_directives: str | None = None
    server_config: str | None = None
    server_directives: str | None = None
    certificate_bytes: int | None = None
    key_exchange: str | None = None
    workers: int | None = None
    reload_at_s: float | None = None
    think_ms: float = 0
    sysctl: str = ""
    inner_size: int | None = None
    flows: str | None = None
    ip: int = 4
    next_ip: int | None = None
    clients: int = 1
    mptcp: bool = False
    connection: str | None = None
    resume_session: bool = False
    # No factors: a workload implies these.
    client_sends: bool = False  # the body that is measured
    takes_bodies: bool = False  # the server, although what is measured is its answers
    records_backhaul: bool = False  # even if nothing shapes it

    @property
    def configuration(self) -> str | None:
        return self.server_config or self.nginx_config

    @property
    def directives(self) -> str | None:
        return self.server_directives or self.nginx_directives

    @property
    def users_text(self) -> str:
        return own_configuration.users_text(self.directives, self.configuration)

    @property
    def chooses_own_groups(self) -> bool:
        """For the key exchange, in the words of any of the servers."""
        return "curve" in self.users_text

    @property
    def kernel_settings(self) -> dict[str, str]:
        """By their paths under /proc/sys/net."""
        pairs = (each.split("=", 1) for each in own_configuration.lines_of(self.sysctl))
        return {name.removeprefix("net.").replace(".", "/"): value for name, value in pairs}


@dataclass(frozen=True)
class HandoverSettings(Settings):
    handover: str | None = None  # None: the layout has no second access link
    move_after_bytes: int = 0
    move_at_s: float = 0.0
    moves: int = 1
    outage_asked_s: float = 0.0
    overlap_s: float = 0.0
    detect: str | None = None
    client_timeout_s: float | None = None
    migrate: bool = True

    @property
    def is_moving(self) -> bool:
        return self.handover not in (None, "none")

    @property
    def is_told(self) -> bool:
        """Whether a client that can't migrate hears of the change at once."""
        return self.detect == "signal"


@dataclass(frozen=True)
class DownloadSettings(Settings):
    client: str = "curl"
    protocol: str = "h3"
    size_bytes: int = 0
    streams: int = 1
    background: int = 0
    inner_connections: int = 1
    resume_session: bool = False
    discovery: str = "forced"

    @property
    def races(self) -> bool:
        return self.discovery == "race"
