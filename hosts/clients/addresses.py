"""Tells when this host gains an address, as a phone's connectivity manager would."""

import ipaddress
import socket

from quiclab.engine.netlink import attributes

_RTMGRP_IPV4_IFADDR, _RTMGRP_IPV6_IFADDR = 0x10, 0x100
_RTM_NEWADDR = 20
_IFA_ADDRESS = 1
_IFADDRMSG_BYTES = 8


class AddressWatch(socket.socket):
    def __init__(self) -> None:
        super().__init__(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self.bind((0, _RTMGRP_IPV4_IFADDR | _RTMGRP_IPV6_IFADDR))

    def gained(self) -> str | None:
        """Reads one message; the address, if it tells of a new one."""
        address = attributes(self.recv(4096), _RTM_NEWADDR, _IFADDRMSG_BYTES).get(_IFA_ADDRESS)
        return str(ipaddress.ip_address(address)) if address else None
