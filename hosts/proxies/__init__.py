"""The reverse proxy, and the proxies that end a MASQUE tunnel."""

from hosts.proxies.aioquic import AioquicTunnel
from hosts.proxies.envoy import Envoy, EnvoyTunnel
from hosts.server import Server

REVERSE_PROXY = Envoy()
TUNNEL_PROXIES: dict[str, Server] = {"aioquic": AioquicTunnel(), "envoy": EnvoyTunnel()}
