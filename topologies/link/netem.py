"""The kernel's back end. Each direction passes two stages, both away from the sender:

    sender -> loss (netem), queue (tbf) -> serialisation, delay (netem) -> receiver

One netem can't do it all: its limit also counts packets that are merely delayed, and never bytes.
On the sender's own interface, TCP would see the queue and its drops at once, and QUIC would not.
"""

import json
import socket

from quiclab.process import run
from quiclab.units import FRAME_BYTES
from topologies.link.qdiscs import Qdisc, Qdiscs
from topologies.link.shape import Counters, Direction, End, Shape
from topologies.link.veth import connect
from topologies.nodes import ip, tc

_NO_LIMIT = 10_000_000
_TIMER_SLACK_S = 0.0005


class Netem:
    def __init__(self, first: End, second: End, shape: Shape) -> None:
        # An interface's name has at most 15 characters, so the index stands in for the ends'.
        index = len(json.loads(run(["ip", "-json", "link"])))
        near, far, inner_near, inner_far = names = [f"wire{index}{letter}" for letter in "abcd"]
        connect(first, End(near, None))
        connect(second, End(far, None))
        connect(End(inner_near, None), End(inner_far, None))
        self._stages = (inner_near, far), (inner_far, near)

        commands = []
        for one, other in ((near, inner_near), (far, inner_far)):
            commands += _redirect(one, other) + _redirect(other, one)
        for stages, direction in zip(self._stages, (shape.up, shape.down), strict=True):
            commands += _shape(*stages, direction)
        tc(None, commands)
        ip(None, [f"link set {name} up" for name in names])
        self._indexes = {name: socket.if_nametoindex(name) for name in names}
        self._qdiscs = Qdiscs()

    def counters(self) -> tuple[Counters, Counters]:
        qdiscs = self._qdiscs.read()
        up, down = (
            _counters(qdiscs, self._indexes[entry], self._indexes[leaving])
            for entry, leaving in self._stages
        )
        return up, down


def _redirect(source: str, target: str) -> list[str]:
    return [
        f"qdisc add dev {source} ingress",
        f"filter add dev {source} ingress protocol all u32 match u32 0 0 "
        f"action mirred egress redirect dev {target}",
    ]


def _loss_model(direction: Direction) -> str:
    loss_pct = direction.loss_pct
    if not direction.burst or not 0 < loss_pct < 100:
        return f"{loss_pct:.8f}%"
    leaving_pct = 100 / direction.burst
    return f"gemodel {leaving_pct * loss_pct / (100 - loss_pct):.8f}% {leaving_pct:.8f}%"


def _shape(entry: str, leaving: str, direction: Direction) -> list[str]:
    # Given any rate, netem detaches a packet from its socket, which ends TCP small queues' hold.
    loss = f"loss {_loss_model(direction)} rate 1000gbit"
    commands = [f"qdisc add dev {entry} root handle 1: netem limit {_NO_LIMIT} {loss}"]
    wire = f"delay {direction.delay_ms * 1000:.0f}us"
    if direction.rate_mbit is not None:
        rate = f"rate {direction.rate_mbit * 1e6:.0f}bit"
        wire += f" {rate}"
        # The bucket rides out a late timer. What it lets through early waits in the second stage,
        # so that part comes off the queue.
        early = round(direction.rate_mbit * 125_000 * _TIMER_SLACK_S)
        early = min(early, direction.queue_bytes - FRAME_BYTES)
        frames = early // FRAME_BYTES
        limit = direction.queue_bytes - frames * FRAME_BYTES
        bucket = f"burst {FRAME_BYTES + early + 16} limit {limit}"
        commands.append(f"qdisc add dev {entry} parent 1:1 handle 2: tbf {rate} {bucket}")
        if direction.aqm != "droptail":
            # These count frames, whatever their size.
            limit = max(1, direction.queue_bytes // FRAME_BYTES - frames)
            aqm = f"{direction.aqm} limit {limit} {'ecn' if direction.ecn else 'noecn'}"
            commands.append(f"qdisc add dev {entry} parent 2:1 {aqm}")
        elif direction.queue_packets:
            limit = direction.queue_packets - frames
            commands.append(f"qdisc add dev {entry} parent 2:1 pfifo limit {limit}")
    return [*commands, f"qdisc add dev {leaving} root netem limit {_NO_LIMIT} {wire}"]


def _counters(qdiscs: dict[tuple[int, str], Qdisc], entry: int, leaving: int) -> Counters:
    queue, wire = qdiscs.get((entry, "tbf"), Qdisc()), qdiscs[leaving, "netem"]
    return Counters(
        sent=wire.packets,
        sent_bytes=wire.bytes,
        lost=qdiscs[entry, "netem"].drops - queue.drops,  # a qdisc counts its child's drops too
        dropped=queue.drops,
        late=None,
        stray=wire.drops,
        marked=sum(each.marks for (index, _), each in qdiscs.items() if index == entry),
        queued_bytes=queue.backlog_bytes,
    )
