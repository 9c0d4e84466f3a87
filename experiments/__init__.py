"""One short script per question. Each defines EXPERIMENT."""

NAMES = (
    "migration",
    "single_stream",
    "multi_stream",
    "masque",
    "page_load",
    "lighthouse",
    "throughput",
    "video",
    "fairness",
)
