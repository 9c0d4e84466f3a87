"""client ---access--- proxy ---backhaul--- origin"""

from topologies import addresses
from topologies.baseline import BaselineTopo
from topologies.link import Shape


class ProxyTopo(BaselineTopo):
    def add_servers(self, backhaul: Shape | None) -> str:
        proxy = self.addHost("proxy", ip=addresses.PROXY)
        self.addLink(proxy, super().add_servers(None), shape=backhaul)
        return str(proxy)
