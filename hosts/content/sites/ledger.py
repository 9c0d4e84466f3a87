"""An import's account: what was recorded, what will be replayed, and each change in between."""

from collections.abc import Sequence
from enum import StrEnum

from hosts.content.sites.exchange import Exchange, replayed_url
from hosts.content.sites.site import Site
from quiclab.units import counted

_LARGE_GAP = 0.1
_NAMED = 3  # in a note; the site's `changes` has all


class Change(StrEnum):
    NO_RESPONSE = "Left out, as there was no HTTP response (as for data: and WebSockets)"
    UPGRADE = "Left out, as a redirect from http:// to the same https:// address"
    ODD_METHOD = "Left out, as the method is CONNECT or not a word"
    BEFORE = "Left out, as asked for before the page"
    CACHED = "Left out, as taken from the browser's cache again"
    REPEATED = "Stored once, although asked for again"
    GUESSED = "Replayed as a download of a guessed size, although the browser's cache had it"
    CUT = "Taken as missing, since the body was scrubbed or cut short"
    PADDED = "Filler of the recorded size stands in for the body"
    NO_SIZE = "Warning: served empty, since the recording has neither its body nor its size"


class Ledger:
    def __init__(self, site: Site, recorded: Sequence[Exchange]) -> None:
        fetched = [e for e in recorded if not e.is_cached and replayed_url(e.url) and e.status]
        self._site, self._requests = site, len(fetched)
        self._bytes = sum(each.size_bytes or len(each.body or b"") for each in fetched)

    def enter(self, change: Change, exchange: Exchange) -> None:
        name = replayed_url(exchange.url) or f"{exchange.url.partition(':')[0][:20]}:…"
        self._site.changes.setdefault(change, []).append(name[:200])

    def close(self) -> None:
        site = self._site
        gap = abs(site.size_bytes - self._bytes) / max(self._bytes, 1)
        is_large = gap > _LARGE_GAP or len(site.resources) < (1 - _LARGE_GAP) * self._requests
        site.note(
            "Warning: the replay is not the page as it was recorded. "
            * is_large
            + f"It recorded {counted(self._requests, 'request')} with {self._bytes:,} bytes of "
            f"bodies, and replays {len(site.resources):,} with {site.size_bytes:,}."
        )
        for change, urls in site.changes.items():
            more = f", and {len(urls) - _NAMED:,} more" if urls[_NAMED:] else ""
            site.note(f"{change}: {', '.join(each[:100] for each in urls[:_NAMED])}{more}.")
