"""Takes credentials out of a recording's addresses and texts."""

import re
from collections.abc import Iterable

_NAMES = (
    r"[\w-]*(?:token|secret|passw(?:or)?d|api[_-]?key|session[_-]?id|signature|credential)"
    r"|auth|authorization|code|jwt|key|pass|pwd|session|sid|sig|phpsessid"
)
_PARAMETER = re.compile(rf"([?&;](?:{_NAMES})=)([^&;?#]+)", re.IGNORECASE)
_JSON_FIELD = re.compile(
    rb'("[\w-]*(?:token|secret|password|api_?key)"\s*:\s*")([\w.+/=-]{8,})', re.IGNORECASE
)
_LEAST_SECRET = 8  # a shorter value can't be told from ordinary text


class Secrets:
    """Each value gets a stand-in of its own, so that addresses which differed still do."""

    def __init__(self) -> None:
        self._stand_ins: dict[str, str] = {}

    def learn(self, values: Iterable[str]) -> None:
        for value in values:
            self._stand_ins.setdefault(
                value, f"redacted{len(self._stand_ins)}".ljust(len(value), "x")
            )

    def in_url(self, url: str) -> str:
        self.learn(value for _, value in _PARAMETER.findall(url))
        return _PARAMETER.sub(lambda found: found[1] + self._stand_ins[found[2]], url)

    def in_text(self, body: bytes) -> bytes:
        def known(found: re.Match[str]) -> str:
            value = re.split(r"""["'\s<>)\\]""", found[2])[0]
            return found[1] + self._stand_ins.get(value, value) + found[2][len(value) :]

        body = _PARAMETER.sub(known, body.decode("latin-1")).encode("latin-1")
        for value, stand_in in self._stand_ins.items():
            # Cookies also hold plain words, which the page needs.
            if len(value) >= _LEAST_SECRET and re.search(r"\d", value):
                body = body.replace(value.encode(errors="replace"), stand_in.encode())
        return _JSON_FIELD.sub(lambda found: found[1] + b"x" * len(found[2]), body)


def values_in(headers: Iterable[tuple[str, str]]) -> list[str]:
    """Of cookies and authorisations, which a page may repeat in its text."""
    values = []
    for name, value in headers:
        if name.lower() == "cookie":
            values += re.findall(r"=([^;]+)", value)
        elif name.lower() == "set-cookie":
            values += re.findall(r"(?m)^[^=;]*=([^;\n]+)", value)
        elif name.lower().endswith("authorization"):
            values += value.split()[-1:]
    return values
