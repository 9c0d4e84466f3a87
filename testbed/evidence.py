"""What must be true of a download for its time to count. The client's own word is not enough."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from hosts.masque.program import REPORT
from quiclab.errors import LabError, TrialFailed
from testbed.lab import Lab
from testbed.probe import Body, Probe
from testbed.transfer import Transfer
from testbed.wire import Connection


def verify(transfer: Transfer) -> None:
    """Raises TrialFailed unless the logs, the wire and the bytes all agree with the cell."""
    scenario, protocol = transfer.lab.scenario, transfer.trial.cell["protocol"]
    transfer.trial.note(
        bodies=[
            {"bytes": body.position, "sha256": body.digest.hexdigest()}
            for body in transfer.probe.bodies
        ]
    )
    if scenario.front.has_log:
        _verify_log(transfer, scenario.front_name, protocol)
    elif protocol == "h2" and "HTTP/2 20" not in transfer.attempts[-1].log.read_text(
        errors="replace"
    ):
        raise TrialFailed("the origin did not answer over h2")  # only h2 can fall back unseen
    if scenario.upstream and scenario.origin.has_log:
        _verify_log(transfer, "origin", scenario.upstream)
    for body in transfer.probe.bodies:
        _verify_body(body)
    _verify_connections(transfer, protocol)
    verify_tunnels(transfer.lab, transfer.probe)


def verify_tunnels(lab: Lab, probe: Probe) -> None:
    """One outer connection, and payloads in the way that was asked. Ends the tunnels."""
    if not lab.scenario.hops:
        return
    if (count := len(probe.outer_connections)) != 1:
        raise TrialFailed(f"the tunnel took {count} connections, not 1")
    lab.stop_servers()
    for hop, process in zip(lab.scenario.hops, lab.tunnel_clients, strict=True):
        counters = process.report(REPORT)
        lab.trial.note(**{process.name: counters})
        received = {mode: counters[f"{mode}_bytes_received"] for mode in ("datagram", "stream")}
        # A proxy that has yet to hear the client's settings may send a few capsules.
        if received[hop.tunnel.mode] <= 0.99 * sum(received.values()):
            raise TrialFailed(f"the {hop.host} did not tunnel in {hop.tunnel.mode} mode")


def _verify_log(transfer: Transfer, host: str, protocol: str) -> None:
    logged = transfer.lab.requests(host, transfer.paths)
    transfer.trial.note(**{f"{host}_log": [asdict(request) for request in logged]})
    status = 206 if transfer.offset else 200
    for request in logged:
        if request.status != status:
            raise TrialFailed(f"the {host} answered {request.status}, not {status}")
        if request.protocol != protocol:
            raise TrialFailed(f"the {host} served {request.protocol}, not {protocol}")
    if len(logged) != len(transfer.paths):
        raise TrialFailed(f"the {host} logged {len(logged)} requests, not {len(transfer.paths)}")


def _verify_body(body: Body) -> None:
    if body.position != body.file.size_bytes:
        raise TrialFailed(f"the body has {body.position} bytes, not {body.file.size_bytes}")
    if body.digest.hexdigest() != body.file.sha256:
        raise TrialFailed("the body's SHA-256 is not the file's")


def _verify_connections(transfer: Transfer, protocol: str) -> None:
    trial, connections = transfer.trial, transfer.probe.connections
    transport = "quic" if protocol == "h3" else "tcp"
    if others := [each for each in connections if each.transport != transport]:
        raise TrialFailed(f"the client opened a {others[0].transport} connection for {protocol}")
    if len(connections) != len(transfer.attempts):
        raise TrialFailed(
            f"the client opened {len(connections)} connections, not {len(transfer.attempts)}"
        )
    if trial.cell.get("resume_session"):
        if not connections[0].sent_early_data:
            raise TrialFailed("the client sent no 0-RTT packet")
        if not transfer.client.early_data_accepted(transfer.attempts[0].log.read_text()):
            raise TrialFailed("the server refused the 0-RTT data")

    verify_tcp_cc(transfer.lab, connections if transport == "tcp" else [])


def verify_tcp_cc(lab: Lab, connections: Sequence[Connection]) -> None:
    asked = lab.scenario.tcp_cc
    for connection in connections:
        if connection.sender_cc is None:
            lab.trial.disturbances.append(
                "the probe was too late to confirm TCP's congestion control"
            )
        elif connection.sender_cc != asked:
            raise LabError(f"the sender's socket used {connection.sender_cc}, not {asked}")


def verify_browser_protocols(
    lab: Lab, requests: Sequence[Mapping[str, Any]], allowed: set[str]
) -> None:
    """Both the browser and the server have to name an allowed protocol for every request."""
    front = lab.scenario.front_name
    used = [(each["url"], each["protocol"]) for each in requests if "protocol" in each]
    for url, protocol in used + [(each.path, each.protocol) for each in lab.logged(front)]:
        if protocol.replace("http/1.1", "h1") not in allowed:
            raise TrialFailed(f"{url[:100]} came over {protocol}, not {max(allowed)}")
