"""The reverse proxy, and the proxies that end a MASQUE tunnel."""

from collections.abc import Mapping

from hosts.proxies.envoy import Envoy, EnvoyTunnel
from hosts.proxies.own import AioquicTunnel, QuicheTunnel
from hosts.server import Server

REVERSE_PROXY = Envoy()
TUNNEL_PROXIES: Mapping[str, Server] = {
    "quiche": QuicheTunnel(),
    "aioquic": AioquicTunnel(),
    "envoy": EnvoyTunnel(),
}
