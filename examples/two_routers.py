"""sudo quiclab run single_stream --topology examples/two_routers.py"""

from mininet.topo import Topo


class TwoRouters(Topo):  # type: ignore[misc]
    def build(self) -> None:
        home, provider = self.addHost("home"), self.addHost("provider")
        self.addLink(self.addHost("client"), home)  # the access link, shaped by the flags
        self.addLink(home, provider, bw=50, delay="10ms")
        self.addLink(provider, self.addSwitch("s1"))
        self.addLink("s1", self.addHost("origin"), delay="5ms")
