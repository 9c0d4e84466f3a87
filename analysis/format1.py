"""What folders of quiclab 0.1 don't say of themselves, and later ones do."""

from collections.abc import Mapping
from typing import Any

from analysis.labels import is_better_when_lower
from quiclab.experiment import Metric

CEILINGS = {"jain_index": 1, "score": 100, "score_v6": 100, "h3_requests_pct": 100}
_GAINS = ("goodput_mbit", "peak_mbit", "bitrate_mbit", "jain_index", "score", "score_v6")
# Factors that came later, with the only value that they had then.
IMPLIED = {"browser": "chromium"}
# The factors that have a value wherever they apply.
CONDITIONAL = frozenset(
    [
        "abr",
        "backhaul_delay_ms",
        "buffer",
        "client_timeout_s",
        "detect",
        "discovery",
        "ecn",
        "hops",
        "inner_size",
        "jitter_reorders",
        "migrate",
        "mode",
        "move_at_s",
        "moves",
        "outage_asked_s",
        "outer_size",
        "overlap_s",
        "proxy",
        "rate_mbit",
        "scheduler",
        "segment_s",
        "study",
        "trace_offset_s",
        "tunnel_cc",
        "upstream",
    ]
)


def metric(column: str, label: str = "") -> Metric:
    """Also for a user's metric that declares nothing: a time is better when it is shorter."""
    if is_better_when_lower(column):
        return Metric(column, label, better="lower")
    bounds = (0, CEILINGS[column]) if column in CEILINGS else (None, None)
    return Metric(column, label, better="higher" if column in _GAINS else None, bounds=bounds)


def quirks(factors: Mapping[str, Any]) -> list[str]:
    if factors.get("topology") == "proxy":
        return ["keeps_bbr"]
    is_shipped = factors.get("stack") == "published" and factors.get("study") != "saif"
    if factors.get("server") == "aioquic":
        return ["only_h3"]
    found = ["resends_late"] if factors.get("server") == "nginx" else []
    is_nginx = factors.get("server", "nginx") == "nginx"
    return [*found, "as_shipped"] if is_shipped and is_nginx else found
