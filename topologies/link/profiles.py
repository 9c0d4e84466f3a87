"""Named kinds of access link. docs/links.md gives the source of each one's numbers."""

from typing import NamedTuple


class Profile(NamedTuple):
    down_mbit: float
    up_mbit: float
    round_trip_ms: float
    satellite_s: float = 0  # between two changes


PROFILES = {
    "3g": Profile(1.6, 0.768, 300),
    "4g": Profile(9, 9, 170),
    "5g": Profile(100, 50, 8),
    "dsl": Profile(1.5, 0.384, 50),
    "cable": Profile(5, 1, 28),
    "wifi": Profile(30, 15, 2),
    "leo": Profile(100, 10, 50),
    "starlink": Profile(100, 10, 50, 15),
    "geo": Profile(50, 10, 650),
}
