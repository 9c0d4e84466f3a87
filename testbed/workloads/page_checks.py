"""What must be true of a page's requests for its load to count."""

from collections.abc import Iterator, Sequence

from hosts.content.sites.site import Resource, Site
from quiclab.errors import TrialFailed
from testbed.workloads.browsing import Request

# The browser's rules kept the page from reading it, whichever protocol brought it.
_FORBIDDEN = ("BLOCKED", "blocked", "CACHE_MISS")


def is_forbidden(request: Request) -> bool:
    return any(word in request.get("error", "") for word in _FORBIDDEN)


def _with_recordings(
    site: Site, requests: Sequence[Request]
) -> Iterator[tuple[Request, list[Resource]]]:
    """A request for another query is answered as the first that was recorded for its path."""
    exact: dict[tuple[str, str], list[Resource]] = {}
    loose: dict[tuple[str, str], list[Resource]] = {}
    for resource in site.resources:
        exact.setdefault((resource.method, resource.url), []).append(resource)
        loose.setdefault((resource.method, resource.url.partition("?")[0]), [resource])
    for request in requests:
        method, url = request["method"], request["url"]
        yield request, exact.get((method, url)) or loose.get((method, url.partition("?")[0]), [])


def verify_statuses(site: Site, requests: Sequence[Request]) -> None:
    for request, known in _with_recordings(site, requests):
        url, status, error = request["url"][:100], request.get("status"), request.get("error")
        if error and not _is_harmless(request, known):
            raise TrialFailed(f"{error} for {url}")
        if known and status not in {None, 206, 304, *(each.status for each in known)}:
            raise TrialFailed(f"{url} was answered with {status}, not {known[0].status}")


def _is_harmless(request: Request, known: Sequence[Resource]) -> bool:
    """Whether a request that ended in an error still did all that its recording asks for."""
    error, status = request["error"], request.get("status")
    if is_forbidden(request):
        return True
    if not known:  # it is counted as missing
        return any(word in error for word in ("ABORTED", "NAME_NOT_RESOLVED", "ERR_FAILED"))
    if "ABORTED" not in error or status is None:
        return False
    # A browser drops the body of a redirect or an error page, and says so.
    has_no_use = status not in (200, 206) or request["method"] == "HEAD"
    return has_no_use or request["decoded_bytes"] in _due_bytes(request, known)


def _due_bytes(request: Request, known: Sequence[Resource]) -> set[int | None]:
    return {e.size_bytes if request.get("is_undecoded") else e.decoded_bytes for e in known}


def verify_lengths(site: Site, requests: Sequence[Request]) -> None:
    for request, known in _with_recordings(site, requests):
        if known and request.get("status") == 200 and "ended_at" in request:
            sizes, size = _due_bytes(request, known), request["decoded_bytes"]
            if not (sizes & {None, size} or "error" in request):
                raise TrialFailed(f"{request['url'][:100]} has {size} bytes, not {sizes.pop()}")
