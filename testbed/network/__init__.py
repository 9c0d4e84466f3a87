"""Addresses, links, handovers and tunnels."""

from quiclab.released import forward_names

__getattr__ = forward_names("testbed.network.layout", "Network")
