"""Asks the kernel about one live TCP socket. `ss` would come too late for a short transfer."""

import socket
import struct

from quiclab import linux, netlink
from testbed.wire import Endpoint

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_INET_DIAG_CONG = 4
_INET_DIAG_MSG_BYTES = 72
_ANY = 0xFFFFFFFF


class SocketTable:
    def __init__(self, network: int) -> None:
        with linux.inside(network):
            self._netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)

    def congestion_control(self, local: Endpoint, remote: Endpoint) -> str | None:
        wanted = 1 << (_INET_DIAG_CONG - 1)
        request = struct.pack("BBBxI", socket.AF_INET, socket.IPPROTO_TCP, wanted, _ANY)
        addresses = socket.inet_aton(local[0]), socket.inet_aton(remote[0])
        request += struct.pack("!HH16s16sIII", local[1], remote[1], *addresses, 0, _ANY, _ANY)
        length = netlink.HEADER.size + len(request)
        self._netlink.send(
            netlink.HEADER.pack(length, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request
        )
        answer = self._netlink.recv(8192)
        name = netlink.attributes(answer, _SOCK_DIAG_BY_FAMILY, _INET_DIAG_MSG_BYTES)
        return name[_INET_DIAG_CONG].rstrip(b"\0").decode() if _INET_DIAG_CONG in name else None
