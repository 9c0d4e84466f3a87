"""A network with its servers running: what a trial function starts from."""

import dataclasses
import functools
import os
import select
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from hosts.bodies import sink_command
from hosts.client import Fetch
from hosts.content import certificates
from hosts.content.sites.replay import OTHERS_H1_PORT, OTHERS_PORT
from hosts.content.text import TextFile, write_text
from hosts.multipath import MPTCPIZE
from hosts.server import Content, LoggedRequest, Serving
from hosts.servers import BACK_END
from hosts.stacks import MATCHED
from quiclab.engine import linux
from quiclab.engine.lane import SCRATCH, TEMPORARY
from quiclab.errors import LabError, suggest
from quiclab.process import Command, Process, Word, folder_for
from quiclab.programs import Program
from quiclab.record import PacketRecord
from quiclab.trial import Trial
from testbed.instruments.cpu import Meter
from testbed.instruments.quota import Quota
from testbed.network.layout import Network
from testbed.network.tunnel_clients import TunnelClients
from testbed.reload import Reload
from testbed.scenario import Scenario
from topologies import addresses
from topologies.nodes import open_sockets

OTHERS = "third-parties"  # the server of a replayed page's other hosts
_LOG_DELAY_S = 0.3
_KEYS = SCRATCH / "tls.keys"

Watched = TypeVar("Watched")  # anything with a `fileno`


class Lab:
    """Its lane removes it. Leaving the `with` block only lets the servers write their qlog."""

    def __init__(
        self,
        trial: Trial,
        *,
        serve_origin: bool = True,
        **content: Any,
    ) -> None:
        """Further keywords are those of Content."""
        self.trial, self._content = trial, Content(**content)
        self._keeps_qlog = "qlog" in trial.options.capture
        self.scenario = Scenario.of(trial.cell)
        further_names, replay = self._further_names(), self._content.replay
        self.network = Network(self.scenario, trial, self._content.addresses, further_names)
        _KEYS.touch()
        _KEYS.chmod(0o666)
        trial.packets = self._record
        names = {
            name: at for name, at in self.network.addresses.items() if not name.startswith("client")
        }
        self.certificates = certificates.issue(
            SCRATCH / "certificates",
            {**(replay.sharing_hosts if replay else {}), **further_names, **names},
            self.scenario.stack.certificate_bytes,
        )
        self.root = SCRATCH / "www"
        self.root.mkdir()
        if files := self._content.files:
            linux.mount(files, self.root, flags=linux.MS_BIND)  # past closed folders on the way
        self._forgotten: dict[str, int] = {}
        self._adapters = self.scenario.servers
        if not serve_origin:
            del self._adapters["origin"]
        self._back_ends: dict[str, Process] = {}
        self._helpers: list[Process] = []  # applications
        self._successors: list[Process] = []  # of a server that restarts
        self.reload: Reload | None = None
        self.servers = {host: self._start_server(host) for host in self._adapters}
        self.tunnels = TunnelClients(
            self.network,
            self.start,
            self.binary,
            self.certificates.authority,
            keeps_qlog=self._keeps_qlog,
        )
        for name, process in self.servers.items():
            process.wait_until(functools.partial(self._is_ready, name))
        if replay and replay.others:  # only now, or its sockets would pass for the site's
            self._start_third_parties()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._keeps_qlog:
            self.stop_servers()

    @property
    def processes(self) -> list[Process]:
        """All that serve the client."""
        return [
            *self.servers.values(),
            *self._back_ends.values(),
            *self._helpers,
            *self._successors,
            *self.tunnels.processes,
        ]

    @functools.cached_property
    def server_meter(self) -> Meter:
        """Of the program that answers the client, without any application or files behind it."""
        own = self.servers.get(self.scenario.front_name)
        return Meter(self.network.front, [own] if own else [], self._successors)

    def quota(self) -> Quota | None:
        if not (share_pct := self.scenario.settings.server_cpu_pct):
            return None
        return Quota(self.servers[self.scenario.front_name], self.server_meter, share_pct / 100)

    def wait(self, watched: Sequence[Watched], wait_s: float) -> list[Watched]:
        """Those that become readable in time. Raises LabError at once if the network dies."""
        until = time.monotonic() + wait_s
        if self.reload and self.reload.due_at < until:
            if ready := self._select(watched, self.reload.due_at):
                return ready
            start = functools.partial(self.start, "origin", "origin")
            if successor := self.reload.carry_out(self.servers["origin"], start):
                self._successors.append(successor)
        return self._select(watched, until)

    def _select(self, watched: Sequence[Watched], until: float) -> list[Watched]:
        helpers = self.network.helpers
        everything: list[Any] = [*watched, *helpers]
        ready = select.select(everything, [], [], max(0, until - time.monotonic()))[0]
        if ended := next((each for each in helpers if each in ready), None):
            raise ended.failure(f"stopped, so {helpers[ended]}")
        return ready

    def stop_servers(self) -> None:
        """Gently, so that they write their reports."""
        for process in self.processes:  # the proxies before their clients can close anything
            process.stop(signal.SIGTERM)

    def logged(self, host: str) -> list[LoggedRequest]:
        """Its access log so far."""
        adapter = self._adapters.get(host, BACK_END)
        return adapter.requests(folder_for(host))[self._forgotten.get(host, 0) :]

    def replayed(self) -> list[LoggedRequest]:
        """The log of the nginx that has the site, even if another server stands before it."""
        own = self._back_ends["origin"].name if "origin" in self._back_ends else "origin"
        return self.logged(own) + (self.logged(OTHERS) if OTHERS in self._back_ends else [])

    def forget_requests(self) -> None:
        for name in [*self._adapters, *(each.name for each in self._back_ends.values())]:
            self._forgotten[name] = self._forgotten.get(name, 0) + len(self.logged(name))

    def publish(self, name: str, size_bytes: int) -> TextFile:
        """Puts a seeded text file on the origin."""
        return write_text(self.root, name, size_bytes, self.trial.seed)

    def fetch(self, name: str, outputs: Mapping[str, Path]) -> Fetch:
        """What the cell asks of a client, which is to run under this name."""
        scenario, options = self.scenario, self.trial.options
        return Fetch(
            host=scenario.front_name,
            address=self.network.front_address,
            protocol=scenario.settings.protocol or "h3",
            outputs=outputs,
            certificates=self.certificates,
            folder=folder_for(name),
            window_bytes=scenario.buffer_bytes,
            limit_s=options.timeout_s,
            migrate=scenario.handover.migrate and not scenario.hops,
            shows_headers=not scenario.front.has_log,
            group=scenario.stack.group,
            sends_priorities=scenario.stack.sends_priorities,
            qlog="qlog" in options.capture,
        )

    def requests(self, host: str, paths: Sequence[str]) -> list[LoggedRequest]:
        """What its access log says of these paths. Call it last: it may stop the server."""

        def logged() -> list[LoggedRequest]:
            return [request for request in self.logged(host) if request.path in paths]

        if not self._adapters[host].has_log:
            return []
        deadline = time.monotonic() + self.scenario.round_trip_s + _LOG_DELAY_S
        while {request.path for request in logged()} != set(paths):
            if time.monotonic() > deadline:
                # Envoy holds an h3 entry until the last acknowledgement, which may be lost.
                self.servers[host].stop(signal.SIGTERM)
                break
            time.sleep(0.005)
        return logged()

    def start(
        self,
        host: str,
        name: str,
        command: Command | Sequence[Word],
        descriptors: Mapping[int, int] | None = None,
    ) -> Process:
        """Starts an argv list on a host, as `nobody`. Its output goes to NAME/output.log."""
        if isinstance(command, str) or not command:
            raise LabError(
                f'lab.start takes a list of words, as in ["ping", "origin"]: {command!r}'
            )
        if host not in self.network.hosts:
            raise LabError(f"no host is called {host}; {suggest(host, self.network.hosts)}")
        if not isinstance(command, Command):
            authority = str(self.certificates.authority)
            known = dict.fromkeys(("QUICLAB_CA", "CURL_CA_BUNDLE", "SSL_CERT_FILE"), authority)
            command = Command(command, known | {"PATH": os.environ["PATH"]})
        environment = self.capture_environment(host, name) | dict(command.env)
        if self.scenario.settings.mptcp and host in ("client", self.scenario.front_name):
            environment["LD_PRELOAD"] = str(self.binary(MPTCPIZE))
        command = dataclasses.replace(command, env=environment)
        if self.trial.tracer and (program := self._users_program(host, name)):
            command = self.trial.tracer.traced(program, command)
        return Process(name, command, self.network.hosts[host].network, descriptors)

    def capture_environment(self, host: str, name: str) -> dict[str, str]:
        """The clients' keys are enough to read the record, so no server has to help."""
        keys = {"SSLKEYLOGFILE": str(_KEYS)} if host.startswith("client") else {}
        return keys | ({"QLOGDIR": str(folder_for(name))} if self._keeps_qlog else {})

    def binary(self, program: Program) -> Path:
        return program.reachable(self.trial.options.programs)

    def _users_program(self, host: str, name: str) -> Program | None:
        if name in self._adapters:
            program = self._adapters[name].program(self.scenario.stack)
        elif host.startswith("client") and not name.startswith("tunnel"):
            program = self.scenario.client.program
        else:
            return None
        return program if program.is_users(self.trial.options.programs) else None

    def _further_names(self) -> dict[str, str]:
        """For /etc/hosts and the certificate, with their addresses."""
        scenario, replay = self.scenario, self._content.replay
        if replay and scenario.browser.needs_real_names:
            return dict(replay.addresses)
        names = scenario.client.server_names or scenario.origin.server_names
        return dict.fromkeys(
            names, scenario.address(addresses.PROXY if scenario.proxy else addresses.ORIGIN)
        )

    def _start_server(self, host: str) -> Process:
        server = self._adapters[host]
        serving = self.scenario.serving(host, folder_for(host), self.root, self.certificates)
        serving = dataclasses.replace(
            serving,
            qlog=self._keeps_qlog,
            replay=self._content.replay,
            targets=self.network.targets_of(host) if serving.tunnel else (),
        )
        beyond_files = bool(serving.replay) or serving.has_application
        has_back_end = server.needs_back_end(beyond_files=beyond_files)
        if serving.has_application and (has_back_end or server.needs_sink):
            sink = self._start_sink(host, host, serving.think_s)
            serving = dataclasses.replace(serving, sink=sink)
        if has_back_end:
            serving = dataclasses.replace(serving, back_end=TEMPORARY / f"{host}.socket")
            self._start_back_end(host, serving)
        binary = self.binary(server.program(self.scenario.stack))
        command = server.command(binary, serving)
        if serving.reloads:
            self.reload = Reload(server, command, self.scenario.settings.reload_at_s or 0)
        return self.start(host, host, command)

    def _start_back_end(self, host: str, front: Serving) -> None:
        name, socket = f"{host}-files", front.back_end
        assert socket
        serving = dataclasses.replace(
            front,
            folder=folder_for(name),
            stack=MATCHED,
            directives=None,
            configuration=None,
            workers=None,
            reloads=False,
        )
        self._back_ends[host] = self._start_nginx(host, name, serving, socket)

    def _start_nginx(self, host: str, name: str, serving: Serving, last_file: Path) -> Process:
        command = BACK_END.command(self.binary(BACK_END.program(MATCHED)), serving)
        process = self.start(host, name, command)
        process.wait_until(lambda: last_file.exists() and process.is_asleep())
        return process

    def _start_third_parties(self) -> None:
        host, path_bytes = self.scenario.front_name, self.scenario.path_bytes
        serving = Serving(
            folder_for(OTHERS),
            self.root,
            self.certificates,
            MATCHED,
            path_bytes,
            MATCHED.cc,
            replay=self._content.replay,
            serves_others=True,
            has_ipv6=6 in self.scenario.families,
        )
        if serving.has_application:
            serving = dataclasses.replace(serving, sink=self._start_sink(host, OTHERS, 0))
        self.network.keep_usual_cc([OTHERS_PORT, OTHERS_H1_PORT])
        pid_file = serving.folder / "nginx.pid"
        self._back_ends[OTHERS] = self._start_nginx(host, OTHERS, serving, pid_file)

    def _start_sink(self, host: str, name: str, think_s: float) -> Path:
        socket = TEMPORARY / f"{name}-sink.socket"
        self._helpers.append(
            sink := self.start(host, f"{name}-sink", sink_command(socket, self.root, think_s))
        )
        sink.wait_until(lambda: socket.exists() and sink.is_asleep())
        return socket

    def _is_ready(self, name: str) -> bool:
        """Listening, and asleep: no start-up work is left to slow the first request."""
        sockets = open_sockets(self.network.hosts[name])
        asked, protocols = self.scenario.settings, self._adapters[name].protocols
        if name == "origin" and asked.configuration:  # which may have only what the cell needs
            protocols = (asked.upstream or asked.protocol or "h2",)
        wanted = {"UDP" if each == "h3" else "TCP" for each in protocols}
        return wanted <= sockets and self.servers[name].is_asleep()

    def _record(self) -> PacketRecord:
        keys = _KEYS.read_text(errors="replace")
        records, clients = self.network.records(), self.network.client_addresses
        scenario = self.scenario
        tunnels, timed = len(scenario.hops), self.trial.timed
        return PacketRecord(records, keys, tunnels, clients, scenario.client_sends, timed)
