"""What a tunnel costs: by the access link's counters and the proxy's own."""

from hosts.masque.program import REPORT
from hosts.masque.session import Counters
from quiclab.evidence import Evidence
from quiclab.experiment import Metric
from testbed.lab import Lab
from testbed.settings import DownloadSettings

METRICS = [
    Metric.cost("overhead_pct", "Bytes on the access link beyond the payload (%)"),
    Metric.cost("peak_buffer_bytes", "Most that waited at the proxy (bytes)"),
    Metric.cost("proxy_drops", "Packets that the proxy had no room for"),
]


def record_overheads(lab: Lab) -> None:
    """After a download. The packet record gives the inner and outer columns later."""
    trial, size_bytes = lab.trial, DownloadSettings.of(lab.trial.cell).size_bytes
    links = trial.outcome.evidence.links
    on_link = sum(link.sent_bytes for name, link in links.items() if name.startswith("client-"))
    if not any(way.cross_traffic_mbit for way in lab.scenario.directions):  # which counts too
        trial.record(overhead_pct=100 * (on_link - size_bytes) / size_bytes if size_bytes else None)
    if (hops := lab.scenario.hops) and hops[0].server.has_tunnel_queue:
        carried = [Counters(**lab.servers[hop.host].report(REPORT)) for hop in hops]
        trial.attest(Evidence(reports={"proxy": carried}))
        trial.record(
            peak_buffer_bytes=max(each.peak_buffer_bytes for each in carried),
            proxy_drops=sum(each.overflowed + each.oversized for each in carried),
        )
