"""From recorded exchanges, whatever file they came in, to a site. Secrets stop here."""

import gzip
import io
import random
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, urljoin, urlsplit

import brotli
import zstandard

from hosts.content.sites.site import Resource, Site, require_small
from quiclab.errors import BadInput

# No other header is stored, and so no cookie and no authorisation.
_KEPT_HEADERS = re.compile(
    r"content-(type|encoding|language)|cache-control|vary|location|timing-allow-origin"
    r"|access-control-(allow-(origin|methods|headers|credentials)|expose-headers|max-age)"
)
_SECRET_PARAMETERS = re.compile(
    r"([?&;](?:[\w-]*(?:token|secret|passw(?:or)?d|api[_-]?key|session[_-]?id|signature|credential)"
    r"|auth|authorization|jwt|pwd|sid|sig|phpsessid)=)[^&;?]*",
    re.IGNORECASE,
)
_PLAIN = "!$%&()*+,/:;=?@[]^|~"  # which a browser leaves as they are, in paths and queries
# A browser upgrades links to https when told to, but not those to an address or to localhost.
_NEVER_UPGRADED = re.compile(rb"http(?=://(?:localhost|(?:\d+\.){3}\d+)\b)")
_HOST = re.compile(r"[a-z0-9_]([a-z0-9_.-]{0,252})")
_LONGEST_HEADER = 1900  # nginx reads words of up to 4096 bytes, and escaping may double these
_REDIRECTS = (301, 302, 303, 307, 308)
_ENCODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": lambda body: gzip.compress(body, 6, mtime=0),
    "deflate": zlib.compress,
    "br": lambda body: brotli.compress(body, quality=6),
    "zstd": zstandard.compress,
}


@dataclass
class Exchange:
    url: str
    method: str = "GET"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)  # by names in lower case
    body: bytes | None = None
    is_encoded: bool = False  # the body is still as content-encoding says
    size_bytes: int = 0  # of the body on the wire, for when it is missing
    upload_bytes: int = 0
    started_s: float = 0.0
    ended_s: float = 0.0
    initiator: str | None = None


def replayed_url(url: str) -> str | None:
    """As a browser would ask for it, over https and without credentials. None if none would."""
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        target = quote(parts.path.replace("\\", "/") or "/", safe=_PLAIN + "'")
        if "?" in url.partition("#")[0]:
            target += "?" + quote(parts.query, safe=_PLAIN + "\\`{}")
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not _HOST.fullmatch(host) or port == 0:
        return None
    authority = host if port in (None, 80, 443) else f"{host}:{port}"
    return f"https://{authority}" + _SECRET_PARAMETERS.sub(r"\1redacted", target)


def build(site: Site, exchanges: Iterable[Exchange]) -> None:
    """The first exchange is the page's own request."""
    usable = [each for each in exchanges if _is_usable(site, each)]
    if not usable:
        raise BadInput("it has no entries with an http or https response")
    site.start_url = replayed_url(usable[0].url) or ""
    if any(each.url.lower().startswith("http:") for each in usable):
        site.note("http:// is replayed as https://.")
    page = next((each for each in usable if each.status not in _REDIRECTS), usable[0])
    lacking = [each for each in usable if each.body is None and each.size_bytes]
    site.has_bodies = page.body is not None and all(
        not re.search("html|css|script", each.headers.get("content-type", "")) or each.status != 200
        for each in lacking
    )
    if site.has_bodies:
        _add_with_bodies(site, usable)
        if lacking:
            site.note(f"{len(lacking)} bodies were not recorded, and filler takes their place.")
    else:
        site.note(
            "It has no bodies: only its requests and sizes are replayed, and nothing renders."
        )
        _add_without_bodies(site, usable)


def _is_usable(site: Site, exchange: Exchange) -> bool:
    url = replayed_url(exchange.url)
    if url is None or not 200 <= exchange.status <= 599 or exchange.status in (408, 444, 499):
        site.note("Entries that got no HTTP response, such as data: and WebSockets, are left out.")
        return False
    if _location(exchange) == url:
        site.note("Redirects from http:// to the same https:// address are left out.")
        return False
    return bool(re.fullmatch(r"[A-Z]{1,20}", exchange.method)) and exchange.method != "CONNECT"


def _location(exchange: Exchange) -> str | None:
    if exchange.status not in _REDIRECTS or not exchange.headers.get("location"):
        return None
    try:
        return replayed_url(urljoin(exchange.url, exchange.headers["location"]))
    except ValueError:
        return None


def _headers(exchange: Exchange) -> dict[str, str]:
    kept = {k: v for k, v in exchange.headers.items() if _KEPT_HEADERS.fullmatch(k)}
    kept["location"] = _location(exchange) or ""
    if (allowed := kept.get("access-control-allow-origin", "")).startswith("http:"):
        kept["access-control-allow-origin"] = (replayed_url(allowed) or "").removesuffix("/")
    printable = re.compile(rf"[ -~]{{1,{_LONGEST_HEADER}}}")
    return {name: value for name, value in kept.items() if printable.fullmatch(value)}


def _add(site: Site, exchange: Exchange, body: bytes, headers: dict[str, str]) -> Resource:
    resource = site.add(replayed_url(exchange.url) or "", body, headers)
    # An answer that relied on the recording browser's cache would be useless to a fresh one.
    resource.status = 200 if exchange.status in (206, 304) else exchange.status
    resource.method = exchange.method
    return resource


def _filler(site: Site, size_bytes: int) -> bytes:
    require_small(site.size_bytes + size_bytes)
    return random.Random(size_bytes).randbytes((size_bytes + 1) // 2).hex()[:size_bytes].encode()


def _add_with_bodies(site: Site, exchanges: Sequence[Exchange]) -> None:
    best: dict[tuple[str, str | None], Exchange] = {}
    for exchange in exchanges:
        key = exchange.method, replayed_url(exchange.url)
        if key not in best or (best[key].body is None and exchange.body):
            best[key] = exchange
    for exchange in best.values():
        headers, body = _headers(exchange), exchange.body
        encoding = headers.get("content-encoding", "").lower()
        is_text = re.search("html|css|script|json", headers.get("content-type", ""))
        if body and is_text and not (exchange.is_encoded and encoding):
            body = _NEVER_UPGRADED.sub(b"https", body)
        decoded_bytes: int | None = len(body or b"")
        if body and exchange.is_encoded and encoding:
            decoded_bytes = None
        elif body and encoding in _ENCODERS:
            body = _ENCODERS[encoding](body)
        else:
            headers.pop("content-encoding", None)
            body = _filler(site, exchange.size_bytes) if body is None else body
            decoded_bytes = len(body)
        _add(site, exchange, body, headers).decoded_bytes = decoded_bytes


def _add_without_bodies(site: Site, exchanges: Sequence[Exchange]) -> None:
    page = 0  # the end of the opening redirects
    while page + 1 < len(exchanges) and _location(exchanges[page]) == replayed_url(
        exchanges[page + 1].url
    ):
        page += 1
    for number, exchange in enumerate(exchanges):
        headers = _headers(exchange)
        headers.pop("content-encoding", None)
        is_empty = exchange.method == "HEAD" or exchange.status in (204, 205)
        body = _filler(site, 0 if is_empty else exchange.size_bytes)
        if number == page:  # which the browser navigates to, and must neither draw nor download
            headers.pop("location", None)
            headers["content-type"], body = "text/html", (b"<!--" + body)[: len(body)]
        resource = _add(site, exchange, body, headers)
        resource.upload_bytes = min(exchange.upload_bytes, 10_000_000)
        if number == page:
            resource.status = 200
        if number <= page:
            resource.method = "GET"
        else:
            resource.after = _cause(exchanges, site.resources, number, page)
        earlier = site.resources[:number]
        resource.repeat = sum((e.method, e.url) == (resource.method, resource.url) for e in earlier)


def _cause(
    exchanges: Sequence[Exchange], resources: Sequence[Resource], number: int, page: int
) -> int:
    """The redirect to it, its initiator, or else what last ended before it began."""
    exchange, earlier = exchanges[number], range(number - 1, page - 1, -1)
    initiator = replayed_url(exchange.initiator or "")
    for each in earlier:
        if resources[each].headers.get("location") == resources[number].url:
            return each
    for each in earlier:
        if resources[each].url == initiator:
            return each
    # Only documents, styles and scripts can name other resources.
    causes = [
        each
        for each in earlier
        if exchanges[each].ended_s <= exchange.started_s
        and re.search("html|css|script|json", resources[each].headers.get("content-type", ""))
    ]
    return max(causes, key=lambda each: exchanges[each].ended_s, default=page)


def unpacked(data: bytes) -> bytes:
    """A file's bytes, out of gzip if they are in it."""
    if data[:2] == b"\x1f\x8b":
        pieces, total = [], 0
        try:
            with gzip.open(io.BytesIO(data)) as packed:
                while piece := packed.read(1 << 24):
                    require_small(total := total + len(piece))
                    pieces.append(piece)
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"its gzip is damaged or cut short ({error})") from None
        return b"".join(pieces)
    return data
