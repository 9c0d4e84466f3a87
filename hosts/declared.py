"""Clients and servers that a sweep file declares. docs/own-programs.md describes their keys."""

import copy
import functools
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from hosts import interop
from hosts.client import Client, Fetch
from hosts.clients import CLIENTS
from hosts.server import BODIES, Server, Serving
from hosts.servers import SERVERS, STAND_IN
from quiclab.errors import BadInput, suggest
from quiclab.process import Command
from quiclab.programs import Program
from quiclab.trial import Cell

_OURS: Mapping[str, Mapping[str, Any]] = {"client": CLIENTS, "server": SERVERS}
_RESERVED = {"client": "curl", "server": STAND_IN}  # which the lab also uses unasked
_IN_A_CELL = "declared programs"
_WAYS = ("argv", "interop", "like")
_KEYS = (*_WAYS, "binary", "protocols", "cc", "uploads")
_FIELDS = {
    "client": ("url", "urls", "host", "address", "port", "output", "downloads", "ca", "protocol"),
    "server": ("root", "certificate", "key", "port", "log", "uploads"),
}
_UNKNOWN = "unknown"
_FIELD = re.compile(r"\{(\w+)\}")


class Declaration(Struct, frozen=True):
    kind: str  # client or server
    name: str
    binary: str
    arguments: tuple[str, ...] = ()
    is_interop: bool = False
    like: str | None = None
    protocols: tuple[str, ...] = ("h3",)
    cc: str = _UNKNOWN
    takes_uploads: bool = False

    @classmethod
    def of(cls, kind: str, name: str, table: Any, base: Path, moved: Mapping[str, str]) -> Self:
        """Relative paths start from `base`. `moved` has the binaries that --program names."""
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name) or name == _RESERVED[kind]:
            raise BadInput(f"{kind} {name}: take a new name, of letters, digits, - and _")
        keys = (
            {str(key).lower(): value for key, value in table.items()}
            if isinstance(table, dict)
            else {}
        )
        if unknown := [key for key in keys if key not in _KEYS]:
            raise BadInput(f"{kind} {name} has no key {unknown[0]}; {suggest(unknown[0], _KEYS)}")
        if sum(way in keys for way in _WAYS) != 1 or ("like" in keys) != ("binary" in keys):
            raise BadInput(f"{kind} {name} needs one of: argv; interop; like with binary")
        argv = keys.get("argv", [keys.get("interop", keys.get("binary"))])
        if (
            not isinstance(argv, list)
            or not argv
            or not all(isinstance(w, str | int) for w in argv)
        ):
            raise BadInput(f'{kind} {name}: argv is a list of words, as in ["program", "{{url}}"]')
        first, *arguments = map(str, argv)
        if unknown := [
            e for word in arguments for e in _FIELD.findall(word) if e not in _FIELDS[kind]
        ]:
            raise BadInput(
                f"{kind} {name} has no {{{unknown[0]}}}; {suggest(unknown[0], _FIELDS[kind])}"
            )
        # It runs in another folder, so files beside the sweep file get their whole paths.
        arguments = [
            str((base / e).absolute()) if os.path.isfile(base / e) else e  # noqa: PTH113
            for e in arguments
        ]
        like = keys.get("like")
        others = [each for each, one in _OURS[kind].items() if _program_of(one).replaceable]
        if like is not None and like not in others:
            raise BadInput(f"{kind} {name}: like {like}? {suggest(str(like), others)}")
        listed = keys.get("protocols", "h3")
        protocols = tuple(
            str(e).strip().lower()
            for e in (listed if isinstance(listed, list) else str(listed).split(","))
        )
        if not protocols or not set(protocols) <= {"h1", "h2", "h3"}:
            raise BadInput(f"{kind} {name}: protocols are some of h1, h2 and h3")
        cc = str(keys.get("cc", _UNKNOWN)).lower()
        if "uploads" in keys and (
            "interop" not in keys or kind != "server" or keys["uploads"] is not True
        ):
            raise BadInput(
                f"{kind} {name}: uploads = true is for an interop server; argv has {{uploads}}"
            )
        binary = moved.get(name) or _binary(first, base)
        if "interop" in keys and len(list(Path(binary).parent.iterdir())) > interop.MOST_NEIGHBOURS:
            raise BadInput(
                f"{kind} {name}: its folder has over {interop.MOST_NEIGHBOURS} entries; "
                "give it one of its own"
            )
        return cls(
            kind,
            name,
            binary,
            tuple(arguments),
            "interop" in keys,
            like,
            protocols,
            cc,
            "uploads" in keys or "{uploads}" in " ".join(arguments),
        )

    @property
    def program(self) -> Program:
        return Program(
            f"{self.kind} {self.name}", None, Path(self.binary).name, None, False, self.binary
        )

    @property
    def files(self) -> list[str]:
        """Its binary, and those among its arguments."""
        words = self.binary, *self.arguments
        return [word for word in words if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113

    def words(self, **fields: object) -> list[str]:
        words = []
        for word in self.arguments:
            if word == "{urls}":
                words += str(fields["urls"]).split()
            else:
                words.append(_FIELD.sub(lambda found: str(fields[found[1]]), word))
        return words


def _binary(word: str, base: Path) -> str:
    """A bare name is one of the lab's own programs, or else is on the PATH."""
    if word in CLIENTS and CLIENTS[word].program.component == "network":
        return str(CLIENTS[word].program.path())
    found = shutil.which(word) if "/" not in word and not (base / word).exists() else base / word
    if not found or not Path(found).is_file() or not os.access(found, os.X_OK):
        raise BadInput(f"{word} is not an executable file")
    return str(Path(found).absolute())  # not resolved: a virtual environment's Python is a link


class _DeclaredClient(Client):
    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration
        self.program, self.protocols = declaration.program, declaration.protocols
        takes_many = declaration.is_interop or "{urls}" in declaration.arguments
        self.server_names = interop.SERVER_NAMES if declaration.is_interop else ()
        self.multiplexes = ("h2", "h3") if takes_many else ()
        self.hangs_on_qpack_table = Path(declaration.binary).name == "curl"

    def command(self, binary: Path, fetch: Fetch) -> Command:
        urls, downloads = list(map(fetch.url, fetch.outputs)), fetch.download_folder()
        if self._declaration.is_interop:
            requests = " ".join(url.replace(fetch.host, f"{fetch.host}:443", 1) for url in urls)
            return interop.command(
                Path(self._declaration.binary),
                "client",
                fetch.folder,
                fetch.certificates,
                {"downloads": downloads},
                requests,
            )
        output = next(iter(fetch.outputs.values()))
        words = self._declaration.words(
            url=urls[0],
            urls=" ".join(urls),
            host=fetch.host,
            address=fetch.address,
            port=443,
            output=output,
            downloads=downloads,
            ca=fetch.certificates.authority,
            protocol=fetch.protocol,
        )
        names_a_place = re.search(r"\{(output|downloads)\}", " ".join(self._declaration.arguments))
        return Command([binary, *words], output=None if names_a_place else output)


class _DeclaredServer(Server):
    accepts_early_data = True  # if it doesn't, the evidence shows it

    def __init__(self, declaration: Declaration) -> None:
        self._declaration, self.protocols = declaration, declaration.protocols
        self.build, self.ccs = declaration.program, (declaration.cc,)
        self.server_names = interop.SERVER_NAMES if declaration.is_interop else ()
        self.takes_bodies = declaration.takes_uploads
        self.has_log = "{log}" in " ".join(declaration.arguments)

    def command(self, binary: Path, serving: Serving) -> Command:
        issued = serving.certificates
        BODIES.mkdir(exist_ok=True)
        if self._declaration.is_interop:
            return interop.command(
                Path(self._declaration.binary),
                "server",
                serving.folder,
                issued,
                {"www": serving.root, "uploads": BODIES},
            )
        words = self._declaration.words(
            root=serving.root,
            certificate=issued.certificate,
            key=issued.key,
            port=443,
            log=serving.folder / "access.log",
            uploads=BODIES,
        )
        return Command([binary, *words])


def _program_of(adapter: Client | Server) -> Program:
    return adapter.program if isinstance(adapter, Client) else adapter.build


def _with_other_binary(declaration: Declaration) -> Any:
    adapter = copy.copy(_OURS[declaration.kind][str(declaration.like)])
    ours = _program_of(adapter)
    program = replace(
        declaration.program, version_flags=ours.version_flags, needs_cpu_time=ours.needs_cpu_time
    )
    if declaration.kind == "client":
        adapter.program = program
    else:
        adapter.program = lambda stack: program
        adapter.is_copy = True
        adapter.quirks = lambda stack: ()  # which are our version's
        if declaration.cc != _UNKNOWN or adapter.is_nginx:  # the others are told which to use
            adapter.quic_ccs = lambda stack: (declaration.cc,)
    return adapter


@dataclass(frozen=True)
class Adapters:
    """The clients and servers that a cell can name. A declared one hides ours of its name."""

    declarations: tuple[Declaration, ...] = ()

    @staticmethod
    def of(cell: Cell) -> "Adapters":
        adapters: Adapters = cell.get(_IN_A_CELL, BUILT_IN)
        return adapters

    @property
    def as_implied(self) -> Cell:
        return {_IN_A_CELL: self}

    @functools.cached_property
    def clients(self) -> Mapping[str, Client]:
        return self._all("client", _DeclaredClient)

    @functools.cached_property
    def servers(self) -> Mapping[str, Server]:
        return self._all("server", _DeclaredServer)

    def _all(self, kind: str, adapter: Any) -> dict[str, Any]:
        own = (each for each in self.declarations if each.kind == kind)
        made = {e.name: _with_other_binary(e) if e.like else adapter(e) for e in own}
        return {**_OURS[kind], **made}


BUILT_IN = Adapters()


def client_of(cell: Cell) -> Client:
    return Adapters.of(cell).clients[cell["client"]]


def server_of(cell: Cell) -> Server:
    return Adapters.of(cell).servers[cell["server"]]
