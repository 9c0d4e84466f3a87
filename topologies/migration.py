"""Two access switches and a core, in front of the servers of another topology.

         ,--access-- s1 --.
    client                 s3 --- origin, or proxy --- origin
         `- access - s2 --'

The client is attached to one access switch at a time. Each attachment has a link of its own, so
that packets queued for the old address can't delay the new path.
"""

from topologies import addresses
from topologies.baseline import BaselineTopo
from topologies.link import Shape
from topologies.masque import TwoHopTopo
from topologies.proxy import ProxyTopo


class MigrationTopo(BaselineTopo):
    def build(
        self, access: Shape, backhaul: Shape | None = None, second: Shape | None = None
    ) -> None:
        client = self.addHost("client", ip=addresses.client_address(1))
        core = self.addSwitch(f"s{addresses.CORE_SWITCH}")
        for number in addresses.ACCESS_SWITCHES:
            switch = self.addSwitch(f"s{number}")
            shape = (second or access) if number > 1 else access
            self.addLink(client, switch, port2=addresses.CLIENT_PORT, shape=shape)
            # Over a veth pair, each packet would pass through the datapath twice.
            self.addLink(switch, core, port1=addresses.UPLINK_PORT, port2=number, is_patch=True)
        self.addLink(core, self.add_servers(backhaul), port1=addresses.SERVER_PORT)


class ProxyMigrationTopo(MigrationTopo, ProxyTopo):
    pass


class TwoHopMigrationTopo(MigrationTopo, TwoHopTopo):
    pass
