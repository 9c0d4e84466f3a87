"""A user's own Topo class, rebuilt with the lab's addresses and links."""

import inspect
import re
import runpy
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from mininet.topo import Topo

from quiclab import per_run, units
from topologies import addresses
from topologies.link import Direction, Shape

MAX_NODES = 100
_LINK_OPTIONS = {"bw", "delay", "loss", "max_queue_size"}
_NAMING = {"node1", "node2", "port1", "port2", "cls", "use_htb"}


@per_run.cached
def load(path: str) -> Any:
    """Raises ValueError for a file that the lab can't build."""
    try:
        found = [
            each
            for each in runpy.run_path(path, run_name="topology").values()
            if inspect.isclass(each) and issubclass(each, Topo) and each.__module__ == "topology"
        ]
        topo: Any = found[-1]() if found else None
    except Exception as error:  # the user's code may raise anything
        raise ValueError(f"{type(error).__name__}: {error}") from None
    if topo is None or not {"client", "origin"} <= set(topo.hosts()):
        raise ValueError("it has to define a Topo class with hosts called client and origin")
    if len(topo.nodes()) > MAX_NODES:
        raise ValueError(f"it has over {MAX_NODES} nodes, which is the limit")
    if odd := [
        name for name in topo.nodes() if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,8}", name)
    ]:
        raise ValueError(f"{odd[0]}: a name has up to nine letters and digits")
    if sum("client" in pair for pair in topo.links()) != 1:
        raise ValueError("the client needs exactly one link, which becomes the access link")
    if len(_steps(topo)) != len(topo.nodes()) or len(topo.links()) != len(topo.nodes()) - 1:
        raise ValueError("its nodes have to be connected, without a loop")
    for *ends, options in topo.links(withInfo=True):
        if _direction(options) and "client" in ends:
            raise ValueError("the client's link follows --rate, --delay and --loss; leave it plain")
    return topo


def _direction(options: Mapping[str, Any]) -> Direction | None:
    """From TCLink's options."""
    if unknown := options.keys() - _LINK_OPTIONS - _NAMING:
        raise ValueError(
            f"a link can't have {min(unknown)}, only {', '.join(sorted(_LINK_OPTIONS))}"
        )
    if isinstance(options.get("delay"), int | float) and options["delay"]:
        raise ValueError("give a link's delay with its unit, as in '5ms'")
    direction = Direction(
        units.rate_mbit(str(options["bw"])) if options.get("bw") else None,
        units.delay_ms(str(options.get("delay") or 0)),
        units.percent(str(options.get("loss") or 0)),
        units.queue(f"{options['max_queue_size']}p") if options.get("max_queue_size") else "200ms",
    )
    return None if direction == Direction() else direction


def _steps(topo: Any) -> dict[str, tuple[str, Direction | None]]:
    """For each node, the next one towards the client and the link to it. Nearer ones come first."""
    found: dict[str, tuple[str, Direction | None]] = {"client": ("", None)}
    waiting = deque(["client"])
    while waiting:
        here = waiting.popleft()
        for *ends, options in topo.links(withInfo=True):
            for there in (each for each in ends if here in ends and each not in found):
                found[there] = here, _direction(options)
                waiting.append(there)
    return found


def beyond_access(path: str) -> Direction:
    """The rest of the way to the origin as one link: its delays together, and its lowest rate."""
    steps, here, ways = _steps(load(path)), "origin", []
    while here:
        here, way = steps[here]
        ways += [way] if way else []
    rates = [way.rate_mbit for way in ways if way.rate_mbit]
    return Direction(min(rates, default=None), sum(way.delay_ms for way in ways))


def rebuild(path: str, access: Shape, shape: Callable[[Direction, Direction], Shape]) -> Any:
    source, topo = load(path), Topo()
    fixed = {"client": addresses.client_address(1), "origin": addresses.ORIGIN}
    for number, (name, (nearer, way)) in enumerate(_steps(source).items(), 1):
        if source.isSwitch(name):
            topo.addSwitch(name, dpid=f"{number:x}")
        else:
            topo.addHost(name, ip=fixed.get(name, f"10.0.5.{number}"))
        if nearer:
            topo.addLink(
                nearer, name, shape=access if nearer == "client" else way and shape(way, way)
            )
    return topo
