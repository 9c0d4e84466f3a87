"""The programs on the client's host that lead into its tunnels."""

import functools
import signal
from collections.abc import Callable
from pathlib import Path

from hosts.masque.adapter import client_command
from quiclab.process import Command, Process, folder_for
from testbed.network.layout import Network
from topologies.nodes import open_sockets


class TunnelClients:
    def __init__(
        self,
        network: Network,
        start: Callable[[str, str, Command], Process],
        authority: Path,
        *,
        keeps_qlog: bool,
    ) -> None:
        self._network, self._start = network, start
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
            command = client_command(
                hop.host,
                self._network.targets_of(hop.host),
                hop.tunnel,
                self._authority,
                migrates=not number and scenario.handover.migrate,
                qlog=folder_for(name) if self._keeps_qlog else None,
            )
            process = self._start("client", name, command)
            process.wait_until(functools.partial(self._is_ready, process))
            self.processes.append(process)

    def _is_ready(self, process: Process) -> bool:
        return process.is_asleep() and "UDP" in open_sockets(self._network.client)
