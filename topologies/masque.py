"""client ---access--- proxy --- proxy2 ---backhaul--- origin

That is the layout for two nested tunnels. With one tunnel, or none, it is the reverse proxy's.
"""

from topologies import addresses
from topologies.link import Shape
from topologies.proxy import ProxyTopo


class TwoHopTopo(ProxyTopo):
    def add_servers(self, backhaul: Shape | None) -> str:
        first = self.addHost("proxy", ip=addresses.PROXY)
        second = self.addHost("proxy2", ip=addresses.SECOND_PROXY)
        self.addLink(first, second)
        self.addLink(second, self.addHost("origin", ip=addresses.ORIGIN), shape=backhaul)
        return str(first)
