"""A network with its servers running: what a trial function starts from."""

import dataclasses
import functools
import os
import re
import signal
import stat
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from hosts.content import certificates
from hosts.content.sites.replay import Replay
from hosts.content.text import TextFile, write_text
from hosts.masque.adapter import client_command
from hosts.server import LoggedRequest, Server, Serving
from quiclab import linux
from quiclab.lane import SCRATCH
from quiclab.process import Command, Process, folder_for
from quiclab.programs import Program
from quiclab.trial import Options, Trial
from testbed.network import Network
from testbed.quota import Quota
from testbed.scenario import Scenario
from topologies import addresses
from topologies.nodes import Host, read_net

_LOG_DELAY_S = 0.3


class Lab:
    """Its lane removes it. Leaving the `with` block only lets captures finish their files."""

    def __init__(
        self,
        trial: Trial,
        *,
        serve_origin: bool = True,
        qlog_totals: bool = False,
        replay: Replay | None = None,
        folder: Path | None = None,
    ) -> None:
        self.trial, self._qlog_totals, self._replay = trial, qlog_totals, replay
        self.has_qlog = qlog_totals or "qlog" in trial.options.capture
        self.scenario = Scenario.of(trial.cell)
        self.network = Network(
            self.scenario, trial, list(replay.addresses.values()) if replay else ()
        )
        names = {
            name: at for name, at in self.network.addresses.items() if not name.startswith("client")
        }
        self.certificates = certificates.issue(SCRATCH / "certificates", names)
        self.root = SCRATCH / "www"
        self.root.mkdir()
        if served := replay.site.folder / "bodies" if replay else folder:
            linux.mount(served, self.root, flags=linux.MS_BIND)  # past closed folders on the way
        self._forgotten: dict[str, int] = {}
        self.servers: dict[str, Process] = {}
        self._adapters = {"origin": self.scenario.origin} if serve_origin else {}
        if self.scenario.proxy:
            self._adapters["proxy"] = self.scenario.proxy
        self._adapters |= {hop.host: hop.server for hop in self.scenario.hops}
        self._flows = {f"server{at}": flow for at, flow in enumerate(self.scenario.flows, 1)}
        self._adapters |= {name: flow.server for name, flow in self._flows.items()}
        for name, adapter in self._adapters.items():
            self.servers[name] = self._start_server(name, adapter)
        self.tunnel_clients: list[Process] = []
        self.restart_tunnels()
        for name, process in self.servers.items():
            process.wait_until(functools.partial(self._is_ready, name))
        self._capture = self._start_capture() if "pcap" in trial.options.capture else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "qlog" in self.trial.options.capture:
            self.stop_servers()
        if self._capture:
            self._capture.stop(signal.SIGTERM)

    @property
    def processes(self) -> list[Process]:
        """All that serve the client."""
        return [*self.servers.values(), *self.tunnel_clients]

    def quota(self) -> Quota | None:
        share_pct = self.trial.cell.get("server_cpu_pct")
        return Quota(self.servers[self.scenario.front_name], share_pct / 100) if share_pct else None

    def stop_servers(self) -> None:
        """Gently, so that they write their reports."""
        for process in self.processes:  # the proxies before their clients can close anything
            process.stop(signal.SIGTERM)

    def restart_tunnels(self) -> None:
        """So that the next visit has to open them anew."""
        for process in reversed(self.tunnel_clients):
            process.stop(signal.SIGTERM)
        self.tunnel_clients = []
        for number, hop in enumerate(self.scenario.hops):
            name = f"tunnel-to-{hop.host}"
            command = client_command(
                hop.host,
                self._targets(hop.host),
                hop.tunnel,
                self.certificates.authority,
                migrates=not number and self.trial.cell.get("migrate") is not False,
                qlog=folder_for(name) if "qlog" in self.trial.options.capture else None,
            )
            process = self.start("client", name, command)
            process.wait_until(functools.partial(self._is_tunnel_ready, process))
            self.tunnel_clients.append(process)

    def logged(self, host: str) -> list[LoggedRequest]:
        """Its access log so far."""
        return self._adapters[host].requests(folder_for(host))[self._forgotten.get(host, 0) :]

    def forget_requests(self) -> None:
        self._forgotten = {
            h: len(each.requests(folder_for(h))) for h, each in self._adapters.items()
        }

    def publish(self, name: str, size_bytes: int) -> TextFile:
        """Puts a seeded text file on the origin."""
        return write_text(self.root, name, size_bytes, self.trial.seed)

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
        self, host: str, name: str, command: Command, descriptors: Mapping[int, int] | None = None
    ) -> Process:
        environment = self.capture_environment(host, name) | dict(command.env)
        command = dataclasses.replace(command, env=environment)
        return Process(name, command, self.network.hosts[host].network, descriptors)

    def capture_environment(self, host: str, name: str) -> dict[str, str]:
        """A host's programs share one key file, since its capture holds all their connections."""
        capture, folder = self.trial.options.capture, folder_for(name)
        keys = {"SSLKEYLOGFILE": str(folder_for(host) / "tls.keys")} if "pcap" in capture else {}
        return keys | ({"QLOGDIR": str(folder)} if "qlog" in capture else {})

    def binary(self, program: Program) -> Path:
        return reachable(program, self.trial.options)

    def _targets(self, proxy: str) -> list[str]:
        """Where this proxy's tunnels lead."""
        hosts = [*(hop.host for hop in self.scenario.hops), "origin"]
        target = hosts[hosts.index(proxy) + 1]
        return [
            self.network.addresses[target],
            *(self.network.aliases if target == "origin" else ()),
        ]

    def _is_tunnel_ready(self, process: Process) -> bool:
        return process.is_asleep() and "UDP" in open_sockets(self.network.client)

    def _start_server(self, name: str, server: Server) -> Process:
        tunnel = next((hop.tunnel for hop in self.scenario.hops if hop.host == name), None)
        own = tunnel or self._flows.get(name)
        serving = Serving(
            folder=folder_for(name),
            root=self.root,
            certificates=self.certificates,
            stack=self.scenario.stack,
            path_bytes=self.scenario.path_bytes,
            quic_cc=own.cc if own else self.scenario.quic_cc(server),
            upstream=self.scenario.upstream or "h2",
            upstream_address=addresses.ORIGIN,
            qlog="qlog" in self.trial.options.capture,
            qlog_totals=self._qlog_totals,
            packet_bytes=self.trial.cell.get("inner_size"),
            stream_buffer_bytes=self.scenario.send_buffer_bytes
            if server is self.scenario.front
            else None,
            directives=self.trial.cell.get("nginx_directives"),
            configuration=self.trial.cell.get("nginx_config"),
            tunnel=tunnel,
            replay=self._replay,
            targets=self._targets(name) if tunnel else (),
        )
        binary = self.binary(server.program(self.scenario.stack))
        return self.start(name, name, server.command(binary, serving))

    def _is_ready(self, name: str) -> bool:
        """Listening, and asleep: no start-up work is left to slow the first request."""
        sockets = open_sockets(self.network.hosts[name])
        wanted = {"UDP" if each == "h3" else "TCP" for each in self._adapters[name].protocols}
        return wanted <= sockets and self.servers[name].is_asleep()

    def _start_capture(self) -> Process:
        # Through a descriptor of ours, since tcpdump gives up root before it opens a file.
        file = os.open(folder_for("client") / "packets.pcap", os.O_WRONLY | os.O_CREAT, 0o644)
        # No larger than it must be: while the kernel clears it, other lanes' packets come late.
        buffer_kib = min(max(round(200 * (self.scenario.down.rate_mbit or 100)), 2048), 16384)
        argv = ["tcpdump", "-i", "any", "-n", "--immediate-mode", "-s", "2048"]
        command = Command([*argv, "-B", buffer_kib, "-w", "-"], root=True)
        capture = Process("tcpdump", command, self.network.client.network, {1: file})
        os.close(file)
        capture.wait_until(lambda: any("listening on" in line for line in capture.last_lines(3)))
        return capture


def reachable(program: Program, options: Options) -> Path:
    """Where an unprivileged user can run it, even if it lies in a closed home folder."""
    path = program.path(options.programs)
    if all(folder.stat().st_mode & stat.S_IXOTH for folder in path.parents):
        return path
    # Its whole folder, for the scripts and libraries that it may have beside it.
    stand_in = SCRATCH / f"program-{program.name.replace(' ', '-')}"
    is_open = path.parent.stat().st_mode & stat.S_IXOTH
    if not stand_in.exists():
        stand_in.mkdir() if is_open else stand_in.touch()
        linux.mount(path.parent if is_open else path, stand_in, flags=linux.MS_BIND)
    return stand_in / path.name if is_open else stand_in


def open_sockets(host: Host) -> set[str]:
    """Which of TCP and UDP have a socket in use on this host."""
    tables = read_net(host.network, "sockstat")
    if Path("/proc/net/sockstat6").exists():
        tables += read_net(host.network, "sockstat6")
    return set(re.findall(r"^(TCP|UDP)6?: inuse [1-9]", tables, re.MULTILINE))
