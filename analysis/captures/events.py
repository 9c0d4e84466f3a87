"""The events of a log in JSON or JSON-SEQ, one at a time, so that a cut file has its first ones."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

import ijson
import msgspec

from analysis.captures.contents import Unreadable

SEPARATOR = b"\x1e"
_MOST_RECORD_BYTES, _MOST_NAME_BYTES, _MOST_FIELDS = 1 << 24, 1000, 100_000
_SCALARS = ("string", "number", "boolean")
_MOST = 1 << 62  # as QUIC's numbers

Header = dict[str, list[Any]]  # values by their dotted paths


def of_json(file: IO[bytes], owner: str) -> Iterator[tuple[Header, Any]]:
    """`owner` is the path of the objects that have `events`. Each has a header of its own, which
    goes on filling after its last event."""
    own = f"{owner}." if owner else ""
    events, headers = f"{own}events.item", [Header()]

    def watched() -> Iterator[tuple[str, str, Any]]:
        for token in ijson.parse(file, use_float=True):
            path, kind, value = token
            if len(path) > _MOST_NAME_BYTES:
                raise Unreadable("it is nested too deeply")
            if not path.startswith(events):
                if path == owner and kind == "start_map":
                    headers.append({})
                elif kind in _SCALARS and len(headers[-1]) < _MOST_FIELDS:
                    headers[-1].setdefault(path.removeprefix(own), []).append(value)
            yield token

    try:
        for event in ijson.items(watched(), events):
            yield headers[-1], event
    except (ijson.JSONError, UnicodeError):
        raise Unreadable("its JSON is damaged or cut short") from None


def of_sequence(file: IO[bytes]) -> Iterator[tuple[Header, Any]]:
    """Records lie behind a separator, or else on a line each. Damaged ones are passed over."""
    header, damaged = Header(), 0
    for record in _records(file):
        try:
            event = msgspec.json.decode(record)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            damaged += 1
            continue
        if "trace" in mapping(event):
            header = dict(_flat(mapping(event["trace"])))
        else:
            yield header, event
    if damaged:
        raise Unreadable(f"{damaged:,} of its records are damaged or cut short")


def _records(file: IO[bytes]) -> Iterator[bytes]:
    rest, separator = b"", None
    while chunk := file.read(1 << 20):
        separator = separator or (SEPARATOR if SEPARATOR in chunk else b"\n")
        *whole, rest = (rest + chunk).split(separator)
        yield from filter(bytes.strip, whole)
        if len(rest) > _MOST_RECORD_BYTES:
            raise Unreadable(f"it has a record of over {_MOST_RECORD_BYTES >> 20} MB")
    yield from filter(bytes.strip, [rest])


def _flat(fields: Mapping[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    for name, value in fields.items():
        yield from ((f"{name}.{inner}", [each]) for inner, each in mapping(value).items())
        if isinstance(value, list):
            yield f"{name}.item", value


def mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def number(value: Any, otherwise: float = 0) -> float:
    """Logs write some as text. No number of theirs is negative."""
    try:
        return found if 0 <= (found := float(value)) <= _MOST else otherwise
    except (TypeError, ValueError, OverflowError):
        return otherwise


def whole(value: Any, otherwise: int = 0) -> int:
    return int(number(value, otherwise))


def filler(length: Any) -> bytes:
    """In place of a frame's data, of which a log has only the length."""
    return bytes(min(whole(length), 1 << 16))
