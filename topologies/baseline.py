"""client ---access--- origin"""

from mininet.topo import Topo

from topologies import addresses
from topologies.link import Shape


class BaselineTopo(Topo):  # type: ignore[misc]
    def build(self, access: Shape, backhaul: Shape | None = None) -> None:
        client = self.addHost("client", ip=addresses.client_address(1))
        self.addLink(client, self.add_servers(backhaul), shape=access)

    def add_servers(self, backhaul: Shape | None) -> str:
        """Adds what lies beyond the access link, and names the host that the client talks to."""
        return str(self.addHost("origin", ip=addresses.ORIGIN))
