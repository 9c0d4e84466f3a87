"""One short script per question. Each defines EXPERIMENT."""

import quiclab  # noqa: F401 (for the import paths of earlier releases)

NAMES = (
    "migration",
    "single_stream",
    "multi_stream",
    "upload",
    "requests",
    "masque",
    "page_load",
    "lighthouse",
    "throughput",
    "video",
    "fairness",
)
