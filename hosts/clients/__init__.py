"""Clients. A new one is one file and one line here."""

from hosts.client import Client
from hosts.clients.aioquic import Aioquic
from hosts.clients.chromium import Chromium
from hosts.clients.curl import Curl
from hosts.clients.gtlsclient import Gtlsclient
from hosts.clients.proxygen import Proxygen
from hosts.clients.quiche import Quiche
from hosts.clients.wget import ResumingWget, Wget

CLIENTS: dict[str, Client] = {
    "aioquic": Aioquic(),
    "quiche": Quiche(),
    "curl": Curl(),
    "wget": Wget(),
    "wget-resume": ResumingWget(),
    "chromium": Chromium(),
    "gtlsclient": Gtlsclient(),
    "proxygen": Proxygen(),
}
