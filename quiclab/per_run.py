"""What a run learns from a user's files holds for that run, and no later one in the process."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_resets: list[Callable[[], object]] = []


def on_reset(reset: Callable[[], object]) -> None:
    _resets.append(reset)


def cached(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lanes inherit the cache, so all trials of a run see a file as it was at the start."""
    remembering = functools.cache(function)
    on_reset(remembering.cache_clear)
    return cast(Callable[Arguments, Result], remembering)


def _reset() -> None:
    for reset in _resets:
        reset()


@contextmanager
def scope() -> Iterator[None]:
    _reset()
    try:
        yield
    finally:
        _reset()
