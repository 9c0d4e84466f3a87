"""The checks that hold for every workload."""

from collections.abc import Sequence

from hosts.masque.program import REPORT
from quiclab.errors import LabError, TrialFailed
from quiclab.evidence import Evidence
from testbed.instruments.openings import Connection
from testbed.instruments.probe import Probe
from testbed.lab import Lab


def verify_tunnels(lab: Lab, probe: Probe, *, is_warm: bool = False) -> None:
    """One outer connection, and payloads in the way that was asked. Ends the tunnels."""
    if (count := len(probe.outer_connections) + is_warm) != 1:
        raise TrialFailed(f"the tunnel took {count} connections, not 1")
    lab.stop_servers()
    for hop, process in zip(lab.scenario.hops, lab.tunnels.processes, strict=True):
        counters = process.report(REPORT)
        lab.trial.attest(Evidence(reports={process.name: counters}))
        received = {mode: counters[f"{mode}_bytes_received"] for mode in ("datagram", "stream")}
        # A proxy that has yet to hear the client's settings may send a few capsules.
        if received[hop.tunnel.mode] <= 0.99 * sum(received.values()):
            raise TrialFailed(f"the {hop.host} did not tunnel in {hop.tunnel.mode} mode")


def verify_tcp_cc(lab: Lab, connections: Sequence[Connection]) -> None:
    """The route decides it, so one live socket proves it for all between the same addresses.

    A browser drops spare connections before their sockets can be read.
    """
    used, confirmed = set(), set()
    for connection in connections:
        path = connection.client[0], connection.server[0]
        if connection.was_answered:
            used.add(path)
        if connection.sender_cc:
            confirmed.add(path)
            asked = lab.network.tcp_cc_between(connection.client[0], connection.server[1])
            if connection.sender_cc != asked:
                raise LabError(f"the sender's socket used {connection.sender_cc}, not {asked}")
    is_all_tcp = {each.transport for each in connections} == {"tcp"}
    if used - confirmed or (is_all_tcp and not confirmed):
        lab.trial.disturbances.append("the probe was too late to confirm TCP's congestion control")
