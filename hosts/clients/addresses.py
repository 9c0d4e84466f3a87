"""Tells when this host gains an IPv4 address, as a phone's connectivity manager would."""

import socket

from quiclab.engine.netlink import attributes

_RTMGRP_IPV4_IFADDR = 0x10
_RTM_NEWADDR = 20
_IFA_LOCAL = 2
_IFADDRMSG_BYTES = 8


class AddressWatch(socket.socket):
    def __init__(self) -> None:
        super().__init__(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self.bind((0, _RTMGRP_IPV4_IFADDR))

    def gained(self) -> str | None:
        """Reads one message; the address, if it tells of a new one."""
        address = attributes(self.recv(4096), _RTM_NEWADDR, _IFADDRMSG_BYTES).get(_IFA_LOCAL)
        return socket.inet_ntoa(address) if address else None
