"""Reverse proxies."""

from hosts.proxies.envoy import Envoy

REVERSE_PROXY = Envoy()
