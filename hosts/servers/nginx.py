import re
import signal
from pathlib import Path

from hosts import own_configuration
from hosts.content.sites.replay import OTHERS_H1_PORT, OTHERS_PORT
from hosts.server import Change, Server, Serving, rendered, template
from hosts.stacks import Stack
from quiclab.process import Command, Word
from quiclab.programs import Program

_CONFIGURATION, _HTTP, _CONTENT = (
    template(__file__, f"nginx{part}.conf.j2") for part in ("", "-lab", "-content")
)
_STREAMS, _STREAM_BYTES = 128, 65_536  # of an h3 connection, as shipped
_ROOT = re.compile(r"root\s+\{\{\s*root\s*\}\}\s*;")


class Nginx(Server):
    build = Program("nginx", "nginx", "nginx", ("-v",))
    ccs = ("cubic",)
    h3_switch = Change(
        "nginx.conf, in the site's server block (only one block may say reuseport)",
        "listen 443 quic reuseport;\nadd_header alt-svc 'h3=\":443\"; ma=86400' always;",
    )
    has_stream_buffer = True
    retry_directive = "quic_retry on;"
    takes_configuration = True
    complaint = r"\[emerg\] (?:\d+#\d+: )?(.*)"
    is_nginx = True
    has_workers = True
    has_reloaded = "gracefully shutting down"
    has_mlkem = True
    replays_sites = True
    takes_bodies = True
    needs_sink = True
    accepts_early_data = False  # its QUIC layer for OpenSSL has no 0-RTT

    def program(self, stack: Stack) -> Program:
        if stack.old_nginx:
            return Program("nginx-1.26", "network", "nginx", ("-v",))
        return self.build

    def quic_ccs(self, stack: Stack) -> tuple[str, ...]:
        return ("reno",) if stack.old_nginx else self.ccs

    def stream_limit_bytes(self, stack: Stack) -> int | None:
        return None if stack.large_buffers else _STREAM_BYTES

    def larger_stream_buffer(self, size_bytes: int) -> Change:
        most, usual = (f"{_STREAMS * e / 1e6:,.0f} MB" for e in (size_bytes, _STREAM_BYTES))
        return Change(
            "nginx.conf, in the server block that is the default for `listen 443 quic`",
            f"http3_stream_buffer_size {-(-size_bytes // 1024)}k;",
            f"one connection can then take up to {most} of memory, in place of {usual}",
        )

    def quirks(self, stack: Stack) -> tuple[str, ...]:
        return ("resends_late", "as_shipped") if stack.old_nginx else ("resends_late",)

    def trial_command(self, command: Command) -> Command:
        return Command([*command.argv, "-t"])

    def reload(self, command: Command) -> signal.Signals:
        return signal.SIGHUP

    def command(self, binary: Path, serving: Serving) -> Command:
        users = _names_in(serving.users_text)
        (serving.folder / "lab.conf").write_text(rendered(_HTTP, serving))
        content = _without(users - {"root"}, rendered(_CONTENT, serving), indent=0)
        (serving.folder / "content.conf").write_text(content)
        text = _own(serving) if serving.configuration else _ours(serving, users)
        (path := serving.folder / "nginx.conf").write_text(text)
        # A lone worker needs no master.
        has_master = (serving.workers or 1) > 1 or "worker_processes" in users or serving.reloads
        process = f"daemon off; pid nginx.pid; master_process {'on' if has_master else 'off'};"
        process += f" worker_processes {serving.workers};" if serving.workers else ""
        process += " error_log stderr notice;" if serving.reloads and serving.configuration else ""
        argv: list[Word] = [binary, "-e", "stderr", "-p", serving.folder, "-c", path]
        return Command([*argv, "-g", process])


def _names_in(text: str) -> set[str]:
    return set(re.findall(r"(?:^|[;{}])\s*(\w+)", text)) - {"listen", "location"}


def _without(names: set[str], text: str, indent: int) -> str:
    for name in names:
        text = re.sub(rf"(?m)^ {{{indent}}}{name} .*[;}}]\n", "", text)
    return text


def _ours(serving: Serving, users: set[str]) -> str:
    """A user's directives end the server block, and replace our lines of the same names in it."""
    ports = {"others_port": OTHERS_PORT, "others_h1_port": OTHERS_H1_PORT}
    text, ending = rendered(_CONFIGURATION, serving, **ports), "    }\n}\n"
    if not serving.directives:
        return text
    text = _without(users - {"include"}, text, indent=8).removesuffix(ending)
    return f"{text}        {serving.directives}\n{ending}"


def _own(serving: Serving) -> str:
    assert serving.configuration
    text = own_configuration.read(serving.configuration)
    if serving.replay or serving.has_application:
        text = _ROOT.sub("include content.conf;", text)
    return own_configuration.filled(text, serving.fields | {"lab": "include lab.conf;"})


def has_place_for_content(path: str) -> bool:
    text = own_configuration.users_text(None, path)
    return bool(_ROOT.search(text)) and not re.search(r"location\s+/\s*\{", text)


def sets_stream_buffer(directives: str | None) -> bool:
    return "http3_stream_buffer_size" in (directives or "")
