"""The programs on the client's host that lead into its tunnels."""

import dataclasses
import functools
import signal
from collections.abc import Callable
from pathlib import Path

from quiclab.process import Command, Process, Word, folder_for
from quiclab.programs import Program
from quiclab.units import bracketed
from testbed.network.layout import Network
from testbed.network.tunnel import Hop
from topologies.nodes import open_sockets


class TunnelClients:
    def __init__(
        self,
        network: Network,
        start: Callable[[str, str, Command], Process],
        binary: Callable[[Program], Path],
        authority: Path,
        *,
        keeps_qlog: bool,
    ) -> None:
        self._network, self._start, self._binary = network, start, binary
        self._authority, self._keeps_qlog = authority, keeps_qlog
        self.processes: list[Process] = []
        self.restart()

    def restart(self) -> None:
        """So that the next visit has to open its tunnels anew."""
        scenario = self._network.scenario
        for process in reversed(self.processes):
            process.stop(signal.SIGTERM)
        self.processes = []
        for number, hop in enumerate(scenario.hops):
            name = f"tunnel-to-{hop.host}"
            command = self._command(name, hop, migrates=not number and scenario.handover.migrate)
            process = self._start("client", name, command)
            process.wait_until(functools.partial(self._is_ready, process))
            self.processes.append(process)

    def _command(self, name: str, hop: Hop, *, migrates: bool) -> Command:
        """It listens on each target's own address."""
        tunnel = hop.tunnel
        if tunnel.cc == "bbr":  # which only Envoy has; little but acknowledgements go this way
            tunnel = dataclasses.replace(tunnel, cc="cubic")
        argv: list[Word] = ["--ca", self._authority, "--mode", tunnel.mode, *tunnel.flags()]
        for target in self._network.targets_of(hop.host):
            argv += ["--forward", *[f"{bracketed(target)}:443"] * 2]
        argv += ["--no-migration"] if not migrates else []
        argv += ["--qlog", folder_for(name)] if self._keeps_qlog else []
        return hop.client.command(self._binary(hop.client.program), f"{hop.host}:443", argv)

    def _is_ready(self, process: Process) -> bool:
        return process.is_asleep() and "UDP" in open_sockets(self._network.client)
