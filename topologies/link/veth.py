"""Pairs of virtual interfaces that carry frames as a wire would."""

import os
from pathlib import Path

from quiclab.process import run
from topologies.link.shape import End

# A loss would otherwise drop a whole batch of segments.
_BATCHING = ("tso", "gso", "gro", "tx-udp-segmentation")


def connect(first: End, second: End) -> None:
    # The lane's thread is about to enter the first namespace, so its own is held open here.
    with Path("/proc/self/ns/net").open() as own:
        place = f"/proc/{os.getpid()}/fd/{second.network or own.fileno()}"
        peer = ["peer", "name", second.interface, "netns", place]
        run(["ip", "link", "add", "name", first.interface, "type", "veth", *peer], first.network)
    for end in (first, second):
        switch_off(end, *_BATCHING)


def switch_off(end: End, *features: str) -> None:
    settings = [word for feature in features for word in (feature, "off")]
    run(["ethtool", "--features", end.interface, *settings], end.network)
