"""The ways in which a run or a trial ends early."""

import difflib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


class BadInput(Exception):
    """The user asked for something that can't be done. Exit status 2."""


class LabError(Exception):
    """The lab could not do its job. Exit status 1."""


class DiskFull(LabError):
    """The results folder can take no more, so trying again is pointless."""


class Unsupported(Exception):
    """This combination of factors does not exist."""


class TrialFailed(Exception):
    """The programs under test failed, which is a finding."""


class TimedOut(TrialFailed):
    """The trial reached its time limit, so its time is a lower bound."""


class OutOfTime(Exception):
    """The time that the user allowed for the whole run is over."""


class Misplanned(Exception):
    """The plan left the trial nothing to measure. No program failed, and no repeat would help."""


def exit_status(work: Callable[[], int]) -> int:
    """Runs a whole command, and turns what a user can expect to meet into a line and a status."""
    try:
        return work()
    except (BadInput, LabError) as error:
        print(f"quiclab: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        return 130


@contextmanager
def interrupt_put_off() -> Iterator[None]:
    """In the hooks that Python runs around a fork, Ctrl-C would be printed and then forgotten."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)


def suggest(word: str, known: Iterable[str]) -> str:
    """The way out of a misspelt name: the nearest known one, or else all of them."""
    names = list(known)
    if nearest := difflib.get_close_matches(word, names, n=1, cutoff=0.7):
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(names)}"
