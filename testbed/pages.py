"""Loading a site in Chromium, and what must be true of its requests for the load to count."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from PIL import Image

from hosts import browser
from hosts.content.sites import library
from hosts.content.sites.catalogue import RECIPES
from hosts.content.sites.replay import Replay
from hosts.content.sites.site import Site
from hosts.servers import SERVERS
from hosts.servers.nginx import Nginx
from quiclab.errors import TrialFailed, Unsupported
from quiclab.experiment import Factor, Figure, Metric
from quiclab.lane import TEMPORARY
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import factors, planning
from testbed.browsing import Browsing, timed
from testbed.evidence import verify_browser_protocols, verify_tcp_cc, verify_tunnels
from testbed.lab import Lab
from topologies import addresses

_THUMBNAIL = (192, 192)
# The page's own doing, or a host that the recording lacks.
_HARMLESS_ERRORS = (
    "ABORTED",
    "BLOCKED",
    "blocked",
    "NAME_NOT_RESOLVED",
    "ERR_FAILED",
    "CACHE_MISS",
)

FACTORS = [
    Factor("site", "site", library.parse, "saif", "built in, imported, or a folder, HAR or WARC"),
    factors.PROTOCOL,
    *factors.NETWORK,
    *factors.SERVING,
    Factor.among("visit", ("cold", "warm"), "cold", "the first, or one with the first's profile"),
    Factor.among(
        "discovery",
        ("forced", "alt-svc"),
        "forced",
        "QUIC from the first packet, or once a response over TCP has offered it",
        applies=lambda cell: cell["protocol"] == "h3",
    ),
]

METRICS = [
    Metric("speed_index_s", "Speed Index (s)"),
    Metric("fcp_s", "First Contentful Paint (s)"),
    Metric("lcp_s", "Largest Contentful Paint (s)"),
    Metric("cls", "Cumulative Layout Shift"),
    Metric("requests", "Requests that reached the network"),
    Metric("body_bytes", "Their bodies, as sent (bytes)"),
    Metric("transfer_bytes", "Received with headers, as the browser counts it (bytes)"),
    Metric("connections", "Connections"),
    Metric("h3_requests_pct", "Requests over h3 (%)"),
    Metric("missing_requests", "Requests that the recording lacks"),
    Metric("inexact_requests", "Requests answered as recorded for another query"),
    Metric("replay", "What is replayed: bodies, or sizes only"),
    Metric("sender_cc", "Sender's congestion control"),
]

FIGURES = [
    Figure("filmstrip", "What the visitor sees", "filmstrip", y="frames"),
    Figure("waterfall", "Each request, from asking to its last byte", "waterfall", y="requests"),
]


def load_page(trial: Trial, script: str, **job: Any) -> dict[str, Any]:
    """Records METRICS, and returns the script's whole result."""
    cell = trial.cell
    site = library.find(cell["site"])
    places = {origin: addresses.site_address(at) for at, origin in enumerate(site.origins)}
    is_forced = cell["discovery"] != "alt-svc"
    with Lab(trial, replay=Replay(site, places, advertises_h3=not is_forced)) as lab:
        flags = browser.flags(cell["protocol"], places, lab.certificates, forced=is_forced)
        job |= {"url": site.start_url, "profile": str(TEMPORARY / "profile")}
        if not site.has_bodies:
            flags.append("--disable-web-security")  # our script reads what the page's tags would
            first = sum(each.after is None for each in site.resources) - 1
            job |= {"resources": list(map(asdict, site.resources)), "first": first}
        if cell["visit"] == "warm":
            earlier = Browsing(lab, "page.mjs", flags, job | {"closes": True}, "first-visit")
            earlier.result(trial.options.timeout_s + 60)
            lab.restart_tunnels()
            lab.forget_requests()
        job |= {"timed": True, "screenshot": cell["site"] not in RECIPES}
        result, probe = timed(lab, Browsing(lab, script, flags, job), extra_s=job.get("wait_s", 0))
        allowed = {cell["protocol"]} if is_forced else {"h2", "h3"}
        _record_requests(lab, site, result, allowed)
        verify_tcp_cc(lab, [each for each in probe.connections if each.sender_cc])
        verify_tunnels(lab, probe)
    trial.record(
        connections=len(probe.connections),
        sender_cc=lab.scenario.sender_cc(cell["protocol"]),
        replay="bodies" if site.has_bodies else "sizes only",
        cls=result.get("cls"),
        **{f"{name}_s": seconds(result, name) for name in ("speed_index", "fcp", "lcp")},
    )
    trial.attach("frames", [[round(at, 3), _small(jpeg)] for at, jpeg in result.get("frames", ())])
    return result


def seconds(result: Mapping[str, Any], name: str) -> float | None:
    milliseconds = result.get(f"{name}_ms")
    return None if milliseconds is None else milliseconds / 1000


def _small(jpeg: str) -> str:
    picture, file = Image.open(io.BytesIO(base64.b64decode(jpeg))), io.BytesIO()
    picture.thumbnail(_THUMBNAIL)
    picture.save(file, "JPEG", quality=60)
    return base64.b64encode(file.getvalue()).decode()


def _record_requests(lab: Lab, site: Site, result: Mapping[str, Any], allowed: set[str]) -> None:
    recorded = {each.url for each in site.resources}
    requests = [
        each
        for each in result["requests"]
        if not each.get("is_cached") and (each["url"] in recorded or not _is_icon(each["url"]))
    ]
    moments = ("started", "answered", "ended")
    lab.trial.attach(
        "requests",
        [
            {
                "url": each["url"][:200],
                "protocol": each.get("protocol"),
                "status": each.get("status"),
            }
            | {
                f"{name}_s": round(each[f"{name}_at"] - result["started_at"], 4)
                for name in moments
                if f"{name}_at" in each
            }
            for each in requests
        ],
    )
    _verify_responses(site, requests)
    verify_browser_protocols(lab, requests, allowed)

    served = [each for each in lab.logged("origin") if each.resource or not _is_icon(each.path)]
    found = [each for each in served if each.resource]
    unknown_hosts = [each["url"] for each in requests if "NOT_RESOLVED" in each.get("error", "")]
    missing = [each.path for each in served if not each.resource] + unknown_hosts
    sent = (site.resources[int(e.resource.partition("/")[0])] for e in found if e.status != 304)
    # For a response that it has only revalidated, the browser names the first visit's protocol.
    answered = lab.logged(lab.scenario.front_name)
    lab.trial.note(missing=[url[:200] for url in missing[:50]], site_notes=site.notes)
    lab.trial.record(
        requests=len(served),
        body_bytes=sum(resource.size_bytes for resource in sent),
        transfer_bytes=sum(each.get("transfer_bytes", 0) for each in requests),
        h3_requests_pct=100 * sum(e.protocol == "h3" for e in answered) / max(len(answered), 1),
        missing_requests=len(missing),
        inexact_requests=sum("/" in each.resource for each in found),
    )
    is_whole = not site.has_bodies or lab.trial.cell["site"] in RECIPES  # all of it gets asked for
    if is_whole and lab.trial.cell["visit"] == "cold" and len(found) < len(site.resources):
        raise TrialFailed(f"only {len(found)} of the page's {len(site.resources)} requests came")


def _is_icon(url: str) -> bool:
    """The browser asks for that of its own accord."""
    return url.endswith("/favicon.ico")


def _verify_responses(site: Site, requests: Sequence[Mapping[str, Any]]) -> None:
    recorded: dict[tuple[str, str], list[Any]] = {}
    for resource in site.resources:
        recorded.setdefault((resource.method, resource.url), []).append(resource)
    for request in requests:
        url, error = request["url"][:100], request.get("error")
        if error and not any(word in error for word in _HARMLESS_ERRORS):
            raise TrialFailed(f"{error} for {url}")
        known = recorded.get((request["method"], request["url"]))
        status = request.get("status")
        if error or not known or "ended_at" not in request or status in (206, 304):
            continue
        if status not in {each.status for each in known}:
            raise TrialFailed(f"{url} was answered with {status}, not {known[0].status}")
        sizes = {each.decoded_bytes for each in known}
        if status == 200 and not sizes & {None, request["decoded_bytes"]}:
            raise TrialFailed(f"{url} has {request['decoded_bytes']} bytes, not {sizes.pop()}")


def check(cell: Cell, options: Options) -> None:
    if not isinstance(SERVERS[cell["server"]], Nginx) or cell["nginx_config"]:
        raise Unsupported("only nginx replays sites, and only with the lab's configuration")
    if cell["discovery"] == "alt-svc" and cell["mode"] not in (None, "none"):
        raise Unsupported("Alt-Svc comes over TCP, which a CONNECT-UDP tunnel doesn't carry")
    planning.check_network({**cell, "client": "chromium"})
    planning.check_sender(cell)


def prepare(cell: Cell) -> dict[str, str]:
    return {f"site {cell['site']}": library.find(cell["site"]).digest}


def programs(cell: Cell) -> list[Program]:
    return [*planning.network_programs(cell), browser.CHROMIUM, browser.NODE]


def cost(cell: Cell) -> Cost:
    recipe = RECIPES.get(cell["site"], RECIPES["shop"])
    transfer = planning.download_cost({**cell, "client": "curl", "size_bytes": recipe.size_bytes})
    return Cost(
        measured_s=transfer.measured_s + 1,
        measured_cpu_s=transfer.measured_cpu_s + 0.6 + 0.01 * recipe.requests,
        setup_cpu_s=transfer.setup_cpu_s + 3 * (1 + (cell["visit"] == "warm")),
        memory_bytes=transfer.memory_bytes + 600e6,
        is_bursty=True,
    )
