"""Tables of numbers that take about two bytes a row in the store."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import zstandard

from analysis.explain.spans import Numbers, numbers

Table = dict[str, Numbers]
_MISSING = -1  # in place of what is not finite


def pack(table: Mapping[str, Numbers], steps: Mapping[str, float]) -> list[dict[str, Any]]:
    """An attachment. Each column is rounded to its step, or to whole numbers."""
    own = {name: steps.get(name, 1) for name in table}
    columns = numpy.array([numbers(table[name]) / step for name, step in own.items()])
    whole = numpy.where(numpy.isfinite(columns), columns.round().clip(0), _MISSING)
    changes = numpy.diff(whole.astype("<i8"), prepend=0)
    unsigned = (changes << 1) ^ (changes >> 63)
    # Each byte of the numbers by itself, since most of the upper ones are zero.
    planes = unsigned.view(numpy.uint8).reshape(len(own), -1, 8).transpose(0, 2, 1)
    text = base64.b85encode(zstandard.compress(planes.tobytes(), 3)).decode()
    return [{"steps": own, "packed": text}]


def is_packed(attachment: Sequence[Any]) -> bool:
    return len(attachment) == 1 and isinstance(attachment[0], dict) and "packed" in attachment[0]


def unpack(attachment: Sequence[Any]) -> Table:
    """Raises ValueError if it is damaged."""
    try:
        steps, text = attachment[0]["steps"], attachment[0]["packed"]
        planes = numpy.frombuffer(zstandard.decompress(base64.b85decode(text)), numpy.uint8)
        unsigned = planes.reshape(len(steps), 8, -1).transpose(0, 2, 1).copy().view("<i8")[..., 0]
        whole = ((unsigned >> 1) ^ -(unsigned & 1)).cumsum(axis=1)
        columns = numpy.where(whole == _MISSING, numpy.nan, whole)
        return {
            name: (e * step).round(6)
            for (name, step), e in zip(steps.items(), columns, strict=True)
        }
    except (LookupError, TypeError, AttributeError, zstandard.ZstdError) as error:
        raise ValueError(str(error)) from None
