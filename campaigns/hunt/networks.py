"""The networks that are searched. Their bounds are those of real access links; see docs/gate.md."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_ABSENT = 0.7  # of its axis, an impairment is not there
_CHANGES = ("rate step", "delay step", "outage")  # which all go into --schedule


def _between(low: float, high: float, place: float) -> float:
    """On a logarithmic scale, to two digits."""
    return float(f"{low * (high / low) ** place:.2g}")


class _Draw(NamedTuple):
    """An impairment's size and a detail of it, each from 0 to 1, and the link that it is on."""

    size: float
    detail: float
    rate_mbit: float
    delay_ms: float

    def sized(self, low: float, high: float) -> str:
        return f"{_between(low, high, self.size):g}"

    @property
    def moment(self) -> str:
        return f"{_between(0.2, 2, self.detail):g}s"


def _jitter(draw: _Draw) -> dict[str, str]:
    jitter = {"jitter": draw.sized(0.5, min(draw.delay_ms / 2, 20))}
    return jitter | ({"jitter-reorders": "yes"} if draw.detail > _ABSENT else {})


def _loss(draw: _Draw) -> dict[str, str]:
    bursts = {"burst-down": f"{_between(1, 8, draw.detail):g}"} if draw.detail > 0.5 else {}
    return {"loss-down": draw.sized(0.1, 3)} | bursts


def _policer(draw: _Draw) -> dict[str, str]:
    rate = draw.sized(draw.rate_mbit / 2, max(draw.rate_mbit / 10, 0.4))
    return {"policer-down": f"{rate}:{_between(20, 200, draw.detail):g}KB"}


_IMPAIRMENTS: list[Callable[[_Draw], dict[str, str]]] = [
    _loss,
    _jitter,
    _policer,
    lambda e: {"loss-up": e.sized(0.1, 3)},
    lambda e: {"reorder-down": e.sized(0.1, 3)},
    lambda e: {"aggregate": f"{e.sized(2, 30)}ms"},
    lambda e: {"rate-up": e.sized(e.rate_mbit / 5, max(e.rate_mbit / 50, 0.1))},
    lambda e: {
        "rate step": f"{e.moment}:rate={e.sized(max(e.rate_mbit / 10, 0.5), 10 * e.rate_mbit)}"
    },
    lambda e: {"delay step": f"{e.moment}:delay={e.sized(e.delay_ms + 10, e.delay_ms + 150)}"},
    lambda e: {"outage": f"{e.moment}:outage={e.sized(0.1, 2)}s"},
]
DIMENSIONS = 3 + 2 * len(_IMPAIRMENTS)


@dataclass(frozen=True)
class Network:
    settings: tuple[tuple[str, str], ...]  # each a flag, or one of _CHANGES, with its value

    @classmethod
    def at(cls, point: Sequence[float]) -> "Network":
        """Each of the DIMENSIONS lies between 0 and 1."""
        rate, delay = _between(1, 100, point[0]), _between(5, 150, point[1])
        found = {
            "rate": f"{rate:g}",
            "delay": f"{delay:g}",
            "queue": f"{_between(0.25, 8, point[2]):g}bdp",
        }
        for make, place, detail in zip(_IMPAIRMENTS, point[3::2], point[4::2], strict=True):
            if place > _ABSENT:
                found |= make(_Draw((place - _ABSENT) / (1 - _ABSENT), detail, rate, delay))
        return cls(tuple(found.items()))

    def without(self, names: Collection[str]) -> "Network":
        """What is left out has the lab's default."""
        return Network(tuple(each for each in self.settings if each[0] not in names))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.settings]

    @property
    def flags(self) -> dict[str, str]:
        flags = {name: value for name, value in self.settings if name not in _CHANGES}
        changes = [value for name, value in self.settings if name in _CHANGES]
        changes.sort(key=lambda each: float(each.partition("s")[0]))
        return flags | ({"schedule": "+".join(changes)} if changes else {})
