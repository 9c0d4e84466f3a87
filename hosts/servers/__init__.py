"""Origin servers. A new one is one file and one line here."""

from hosts.server import Server
from hosts.servers.aioquic import Aioquic
from hosts.servers.caddy import Caddy
from hosts.servers.nginx import Nginx

SERVERS: dict[str, Server] = {
    "nginx": Nginx(),
    "aioquic": Aioquic(),
    "caddy": Caddy(),
}
