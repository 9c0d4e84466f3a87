"""What was inferred of one direction."""

import math
from dataclasses import dataclass, field

from analysis.explain.reading.streams import Ranges
from analysis.explain.spans import Indexes, Numbers, numbers


@dataclass
class Way:
    rows: Indexes  # of those that got through, as they were sent
    sent: Numbers
    entered: Numbers  # the bottleneck's queue
    served: Numbers
    done: Numbers
    arrived: Numbers
    rate: float = math.inf  # in bytes a second
    # The queueing that was measured, and when. Other waits are modelled.
    waits_at: Numbers = field(default_factory=lambda: numbers([]))
    waits_s: Numbers = field(default_factory=lambda: numbers([]))


@dataclass
class Unseen:
    """Packets that the capture lacks, although they must have been sent."""

    like: Indexes  # a row that each is taken to be like
    pieces: Ranges  # by their places here
    keys: Indexes
    sent: Numbers
    arrived: Numbers  # if only the capture missed it
