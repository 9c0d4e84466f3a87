"""One short script per question. Each defines EXPERIMENT."""

NAMES = ("migration",)
