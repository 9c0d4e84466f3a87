"""client1 --.                                 ,-- server1
client2 --- client ---access--- proxy ----- server2
                                           `-- origin

Each flow has a client and a server of its own. `client` and `proxy` only route.
"""

from collections.abc import Sequence

from mininet.topo import Topo

from topologies import addresses
from topologies.link import Shape


class DumbbellTopo(Topo):  # type: ignore[misc]
    def build(self, access: Shape, extra_delays: Sequence[Shape | None]) -> None:
        near = self.addHost("client", ip=addresses.client_address(1))
        far = self.addHost("proxy", ip=addresses.PROXY)
        self.addLink(near, far, shape=access)
        self.addLink(far, self.addHost("origin", ip=addresses.ORIGIN))
        for number, shape in enumerate(extra_delays, 1):
            self.addLink(self.addHost(f"client{number}", ip=f"10.0.3.{number}"), near, shape=shape)
            self.addLink(far, self.addHost(f"server{number}", ip=f"10.0.4.{number}"))
