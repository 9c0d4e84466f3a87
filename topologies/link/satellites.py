"""What a change of satellite does to a link. docs/links.md gives the sources of these numbers."""

import random
from collections.abc import Iterator

from topologies.link.schedule import Change

STEP_MS, SPIKE_MS = 5.0, 15.0  # each way
_SPIKE_S, _SPIKE_LOSS_PCT = 0.1, 10.0
_MOST_CHANGES = 1000


def changes(every_s: float, delay_ms: float, loss_pct: float, seed: int) -> Iterator[Change]:
    """The seed decides when in its cycle a trial begins, alike for both directions."""
    dice = random.Random(seed)
    first_s = dice.uniform(0, every_s)
    for at_s in (first_s + number * every_s for number in range(_MOST_CHANGES if every_s else 0)):
        level_ms = max(delay_ms + dice.uniform(-STEP_MS, STEP_MS), 0)
        yield Change(at_s, "delay", level_ms + SPIKE_MS)
        yield Change(at_s, "loss", max(loss_pct, _SPIKE_LOSS_PCT))
        yield Change(at_s + _SPIKE_S, "delay", level_ms)
        yield Change(at_s + _SPIKE_S, "loss", loss_pct)
