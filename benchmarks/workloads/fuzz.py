"""Fuzzes the MASQUE parsers.

Needs atheris: python -m benchmarks.workloads.fuzz -max_total_time=600
"""

import sys
from contextlib import suppress

from hosts.masque import capsules, targets


def _read(data: bytes, step: int) -> list[bytes] | None:
    reader = capsules.CapsuleReader()
    try:
        found = [reader.feed(data[at : at + step]) for at in range(0, len(data), step)]
        reader.feed(b"", is_last=True)
    except capsules.Malformed:
        return None
    return [payload for payloads in found for payload in payloads]


def check_any_input(data: bytes) -> None:
    assert _read(data, 1) == _read(data, 7) == _read(data, len(data) + 1)
    with suppress(capsules.Malformed):
        payload = capsules.unwrap(data)
        assert payload is None or data.endswith(payload)
    text = data.decode("latin-1")
    usual = targets.Template.parse(f"https://proxy{targets.WELL_KNOWN_PATH}")
    try:
        target = targets.target_in(f"/.well-known/masque/udp/{text}/")
    except ValueError:
        target = None
    assert target is None or targets.target_in(usual.expand(target)) == target
    try:
        template = targets.Template.parse(f"https://p/{text}{{?target_host,target_port}}")
    except ValueError:
        return
    assert template.expand(targets.Target("a", 1)).endswith("target_port=1")


if __name__ == "__main__":
    import atheris

    atheris.instrument_all()
    atheris.Setup(sys.argv, check_any_input)
    atheris.Fuzz()
