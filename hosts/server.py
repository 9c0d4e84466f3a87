"""What an adapter for a server or a proxy provides."""

import json
import re
import signal
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import jinja2

from hosts import own_configuration
from hosts.content.certificates import Certificates
from hosts.content.sites.replay import Replay
from hosts.stacks import Stack
from hosts.tunnel import Tunnel
from quiclab.engine.lane import SCRATCH
from quiclab.process import Command, Process, Word
from quiclab.programs import Program
from quiclab.units import bracketed

BODIES = SCRATCH / "bodies"  # has a pipe for each body, which the probe reads
POSTS = "/upload"  # where a server takes requests with bodies
RECEIVED_HEADER = "x-received-bytes"  # in its answer to them

_LEAST_BUFFER_BYTES = 32 << 20
_MOST_BUFFER_BYTES = 1 << 30
_PROTOCOLS = {"HTTP/1.1": "h1", "HTTP/2": "h2", "HTTP/3": "h3"}


@dataclass(frozen=True)
class Content:
    """What the servers offer, beside the files that a trial publishes."""

    folder: Path | None = None
    replay: Replay | None = None

    @property
    def files(self) -> Path | None:
        return self.replay.site.folder / "bodies" if self.replay else self.folder

    @property
    def addresses(self) -> list[str]:
        """At which the host that answers the client is to be reached, beside its own."""
        return list(dict.fromkeys(self.replay.addresses.values())) if self.replay else []


@dataclass(frozen=True)
class Serving:
    """What a server is asked to do. It listens on port 443, and logs to access.log in `folder`."""

    folder: Path
    root: Path
    certificates: Certificates
    stack: Stack
    path_bytes: int  # what the path and its queue hold
    quic_cc: str
    upstream: str | None = None  # a proxy's protocol towards the origin
    upstream_address: str | None = None
    qlog: bool = False
    offloads: bool = False  # its QUIC sends batches, if it can
    has_checksum_offload: bool = True  # without which kernels before 6.11 refuse those
    stream_buffer_bytes: int | None = None  # for h3, if it can be told
    directives: str | None = None  # the user's
    configuration: str | None = None  # the path of the user's own
    workers: int | None = None
    clients: int = 1  # that keep a connection open
    reloads: bool = False  # in the middle of the trial
    think_s: float = 0  # that the application takes over each request
    offers_qpack_table: bool = True
    packet_bytes: int | None = None  # of its QUIC packets, if it can be told
    tunnel: Tunnel | None = None  # for a proxy that ends one
    replay: Replay | None = None  # a site to serve in place of the files in `root`
    serves_others: bool = False  # of the replay's origins, at their ports
    targets: Sequence[str] = ()  # the addresses that a tunnel may lead to
    back_end: Path | None = None  # the Unix socket on which nginx has the content for a front
    faces_client: bool = True  # no reverse proxy stands before it
    initial_window: int | None = None  # for h3, in packets, if it can be told
    has_ipv6: bool = False  # it then listens on both versions of IP
    receives: bool = False  # requests with bodies, under POSTS
    sink: Path | None = None  # the Unix socket of the application behind nginx

    @property
    def any_address(self) -> str:
        return "::" if self.has_ipv6 else "0.0.0.0"

    @property
    def has_application(self) -> bool:
        return self.receives or bool(self.think_s or (self.replay and self.replay.think_times))

    @property
    def fields(self) -> dict[str, object]:
        """For a user's configuration."""
        issued = self.certificates
        return {"root": self.root, "certificate": issued.certificate, "key": issued.key}

    @property
    def users_text(self) -> str:
        return own_configuration.users_text(self.directives, self.configuration)

    @property
    def buffer_bytes(self) -> int:
        """For `stack.large_buffers`."""
        return buffer_for(self.path_bytes)


@dataclass(frozen=True)
class LoggedRequest:
    path: str
    protocol: str
    status: int
    resource: str = ""  # of a replayed site: its number, and /inexact if the query differed
    body_bytes: int = 0  # that it sent, if it replays a site


@dataclass(frozen=True)
class Change:
    """To a site's own configuration."""

    where: str  # the file and the block
    lines: str
    price: str = ""


class Server(ABC):
    build: Program
    ccs: tuple[str, ...]  # the congestion controls that its QUIC has, its default first
    protocols: tuple[str, ...] = ("h1", "h2", "h3")
    has_log: bool = True  # of its requests
    server_names: tuple[str, ...] = ()  # further ones that it expects to have
    is_copy: bool = False  # another build of one of ours, and so no independent witness
    h3_switch: ClassVar[Change | None] = None  # what switches HTTP/3 on
    retry_directive: ClassVar[str] = ""  # which makes it check each client's address
    has_stream_buffer: ClassVar[bool] = False
    accepts_early_data: ClassVar[bool] = True  # over QUIC
    takes_configuration: ClassVar[bool] = False  # a user's own, or further directives
    complaint: ClassVar[str] = "(.*)"  # in its output, the pattern of why it refuses that
    is_nginx: ClassVar[bool] = False  # to which the flags that are named after it apply
    has_workers: ClassVar[bool] = False
    has_reloaded: ClassVar[str | None] = None  # what its output then says, if it can reload
    has_mlkem: ClassVar[bool] = False
    needs_plain_hello: ClassVar[bool] = False  # over QUIC, with its pieces in order
    replays_sites: ClassVar[bool] = False  # and can stand before an application
    takes_bodies: bool = False  # and writes each to its pipe, if it has one
    needs_sink: ClassVar[bool] = False  # for that, and for think time
    serves_files: ClassVar[bool] = True  # by itself, and not from a back end
    serves_subfolders: ClassVar[bool] = True  # and ranges
    sets_packet_size: ClassVar[bool] = False
    sets_initial_window: ClassVar[bool] = False
    initial_segments: ClassVar[int] = 10  # its QUIC's initial window, in TCP's of 1448 bytes
    follows_moves: ClassVar[bool] = True  # if not, a trial soon gives a silent connection up
    # For one that ends a tunnel:
    has_tunnel_queue: ClassVar[bool] = False  # whose size and order can be set, and that reports
    tunnel_client: ClassVar[str] = "quiche"  # of TUNNEL_CLIENTS
    stream_mode_obstacle: ClassVar[str | None] = None
    cpu_s_per_mb: ClassVar[float] = 0.0  # a guess, for the scheduler

    def program(self, stack: Stack) -> Program:
        """Its `build`, unless the stack chooses among several."""
        return self.build

    def quic_ccs(self, stack: Stack) -> tuple[str, ...]:
        return self.ccs

    @abstractmethod
    def command(self, binary: Path, serving: Serving) -> Command:
        """Writes the configuration, and says how to start it."""

    def needs_back_end(self, *, beyond_files: bool) -> bool:
        """Whether it only stands in front, and gets its content from `serving.back_end`.

        A replay, think time and a request's body are `beyond_files`.
        """
        return not self.serves_files

    def stream_limit_bytes(self, stack: Stack) -> int | None:
        """The most that an h3 stream can have in flight in this stack, if that is little."""
        return None

    def larger_stream_buffer(self, size_bytes: int) -> Change | None:
        """The directives that give an h3 stream so much, if it `takes_configuration`."""
        return None

    def other_cc(self, cc: str) -> Change | None:
        """What makes its QUIC use one of `quic_ccs`."""
        return None

    def quirks(self, stack: Stack) -> tuple[str, ...]:
        """What a report has to warn of when it is the sender, by the names in its caveats."""
        return ()

    def refusal(self, binary: Path, serving: Serving) -> str | None:
        """In a lane: why it would not start with the user's configuration."""
        process = Process("origin", self.trial_command(self.command(binary, serving)))
        if not process.wait():
            return None
        lines = process.last_lines(20)
        causes = (found[1] for each in lines if (found := re.search(self.complaint, each)))
        return next(causes, lines[-1] if lines else "").replace(f"{serving.folder}/", "")

    def trial_command(self, command: Command) -> Command:
        """The same, but it only reads its configuration."""
        raise NotImplementedError

    def reload(self, command: Command) -> signal.Signals | Command:
        """What its makers prescribe: a signal to that command, or another to start beside it."""
        raise NotImplementedError

    def parse_entry(self, entry: Mapping[str, Any]) -> tuple[str, str, int]:
        return entry["path"], entry["protocol"], entry["status"]

    def requests(self, folder: Path) -> list[LoggedRequest]:
        """The access log so far, which has a JSON object on each line."""
        log = folder / "access.log"
        *lines, _unfinished = (log.read_text(errors="replace") if log.exists() else "").split("\n")
        requests = []
        # HAProxy tells of a reload in the same place.
        for entry in (json.loads(each) for each in lines if each.startswith("{")):
            path, protocol, status = self.parse_entry(entry)
            protocol = _PROTOCOLS.get(protocol.removesuffix(".0"), protocol)
            more = entry.get("resource", ""), int(entry.get("body_bytes", 0))
            requests.append(LoggedRequest(path, protocol, int(status), *more))
        return requests


class OwnServer(Server):
    """Our programs on aioquic, quiche and quinn, which take the same flags."""

    protocols = ("h3",)
    serves_subfolders = False
    takes_bodies = True
    sets_packet_size = True

    def flags(self, serving: Serving) -> list[Word]:
        flags: list[Word] = ["--root", serving.root, "--cc", serving.quic_cc]
        issued = serving.certificates
        flags += ["--certificate", issued.certificate, "--key", issued.key]
        if serving.packet_bytes:
            flags += ["--packet-bytes", serving.packet_bytes]
        if serving.initial_window:
            flags += ["--initial-window", serving.initial_window]
        flags += ["--ipv6"] if serving.has_ipv6 else []
        flags += ["--bodies", BODIES] if serving.receives else []
        return flags


def buffer_for(path_bytes: int) -> int:
    """So large that it limits nothing, even where a lost packet keeps the later ones waiting."""
    return min(max(16 * path_bytes, _LEAST_BUFFER_BYTES), _MOST_BUFFER_BYTES)


def template(beside: str, name: str) -> jinja2.Template:
    """Load it at import, so that it is compiled once and not in every lane."""
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.from_string(Path(beside).with_name(name).read_text())


def rendered(source: jinja2.Template, serving: Serving, **more: Any) -> str:
    more |= {"buffer_bytes": serving.buffer_bytes, "any_address": serving.any_address}
    return source.render(vars(serving), **more, bracketed=bracketed, posts=POSTS)


def configure(name: str, serving: Serving, ours: str, lab: str) -> Path:
    """Writes the user's configuration if there is one, or else ours. `lab` is for that field."""
    if serving.configuration:
        text = own_configuration.read(serving.configuration)
        ours = own_configuration.filled(text, serving.fields | {"lab": lab})
    (path := serving.folder / name).write_text(ours)
    return path
