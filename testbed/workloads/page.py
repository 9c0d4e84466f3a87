"""Loading a site in a browser."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from PIL import Image

from hosts import browser, name_server
from hosts.browser.adapter import Visit
from hosts.content.sites import library, owners
from hosts.content.sites.catalogue import RECIPES
from hosts.content.sites.replay import Replay
from hosts.content.sites.site import Site
from quiclab.engine import linux
from quiclab.engine.lane import SCRATCH, TEMPORARY
from quiclab.errors import BadInput, TrialFailed, Unsupported
from quiclab.evidence import Evidence
from quiclab.experiment import Factor, Figure, Metric
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import factors, planning, production
from testbed.lab import OTHERS, Lab
from testbed.measure import Checks, Span, Workload, measure
from testbed.scenario import Scenario
from testbed.settings import Settings
from testbed.workloads.browsing import Browsing, Request, verify_browser_protocols
from testbed.workloads.page_checks import is_forbidden, verify_lengths, verify_statuses
from topologies import addresses

_HOST_NAME = re.compile(r"(?!localhost$)([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9-]*")
_THUMBNAIL = (192, 192)
_LEAST_LOADED = 0.5  # of a recording's bytes; a replayed page may not ask for all of them
_WITHHELD = (
    "The recording may have been logged in, so no picture of it is kept; --capture pictures would."
)
_FORCED = (
    "h3 is forced from the first packet, which flatters a first visit: a real one starts over TCP. "
    "--discovery alt-svc measures that."
)
_ALL_SWITCH = "Over h1, in Firefox and through a tunnel, third parties change protocol too."
_VISITS = {"cold": "a first visit", "warm": "a return visit"}

SITE = Factor(
    "site",
    "site",
    library.parse,
    "saif",
    "built in, imported, or a folder, HAR, WARC or WACZ",
    wording="the page “{}”",
)
OWN_HOSTS = Factor(
    "own-hosts",
    "own_hosts",
    owners.parse,
    None,
    "the hosts that change protocol, as in shop.test,*.shop.test; by default the page's domain",
    takes_one=True,
)
FACTORS = [
    SITE,
    factors.PROTOCOL,
    *factors.NETWORK,
    *factors.SERVING,
    Factor.among(
        "visit", _VISITS, "cold", "the first, or one with the first's profile", wording=_VISITS
    ),
    Factor.among(
        "discovery",
        ("forced", "alt-svc", "dns"),
        "forced",
        "QUIC alone, or once a response over TCP or an HTTPS record has offered it",
        applies=lambda cell: cell["protocol"] == "h3",
        needs="--protocol h3",
    ),
    OWN_HOSTS,
]

METRICS = [
    Metric.cost("speed_index_s", "Speed Index (s)"),
    Metric.cost("fcp_s", "First Contentful Paint (s)"),
    Metric.cost("lcp_s", "Largest Contentful Paint (s)"),
    Metric.cost("cls", "Cumulative Layout Shift"),
    Metric.amount("requests", "Requests that reached the network"),
    Metric.amount("body_bytes", "Their bodies, as sent (bytes)"),
    Metric.amount("transfer_bytes", "Received with headers, as the browser counts it (bytes)"),
    Metric.amount("connections", "Connections"),
    Metric.amount("h3_requests_pct", "Requests over h3 (%)", 100),
    Metric.cost("missing_requests", "Requests that the recording lacks"),
    Metric.cost("inexact_requests", "Requests answered as recorded for another query"),
    Metric("replay", "What is replayed: bodies, or sizes only"),
    Metric("sender_cc", "Sender's congestion control"),
]

FIGURES = [
    Figure("filmstrip", "What the visitor sees", "filmstrip", y="frames"),
    Figure("waterfall", "Each request, from asking to its last byte", "waterfall", y="requests"),
]


@dataclass(frozen=True)
class PageSettings(Settings):
    site: str = "saif"
    browser: str = "chromium"
    protocol: str = "h3"
    visit: str = "cold"
    discovery: str | None = None  # of h3
    own_hosts: str | None = None
    udp: str = "open"


def _must_all_switch(scenario: Scenario) -> bool:
    """A tunnel carries only QUIC, and only Chromium can be sent to another port for some hosts."""
    is_h1 = scenario.settings.protocol == "h1"  # which a browser has for all hosts or for none
    return bool(scenario.hops) or scenario.browser.needs_real_names or is_h1


def _replay(cell: Cell) -> Replay:
    asked, scenario = PageSettings.of(cell), Scenario.of(cell)
    site = library.find(asked.site)
    own = {e: scenario.address(addresses.site_address(at)) for at, e in enumerate(site.origins)}
    places = {origin: own.get(site.shares.get(origin, ""), own[origin]) for origin in own}
    own_hosts = owners.ALL if _must_all_switch(scenario) else asked.own_hosts or owners.guess(site)
    others = owners.others(site, own_hosts)
    if asked.udp == "blocked":  # a host that had h3 from the start can still fall back
        others = {origin: way.replace("h3", "alt-svc") for origin, way in others.items()}
    # Even where h3 is forced: without Alt-Svc, Chromium lets images trickle as over HTTP/1.1.
    return Replay(site, places, asked.protocol == "h3", others)


def load_page(trial: Trial, script: str, **job: Any) -> dict[str, Any]:
    """Records METRICS, and returns the script's whole result."""
    replay = _replay(trial.cell)
    with Lab(trial, replay=replay) as lab:
        measure(workload := _PageLoad(lab, replay, script, job))
    return workload.result


class _PageLoad(Workload):
    has_browser = True
    result: dict[str, Any]

    def __init__(self, lab: Lab, replay: Replay, script: str, job: Mapping[str, Any]) -> None:
        super().__init__(lab)
        self._replay, self._site, self._script, self._job = replay, replay.site, script, job
        self._asked = PageSettings.of(lab.trial.cell)
        self._is_private = self._site.is_logged_in and "pictures" not in lab.trial.options.capture

    def prepare(self) -> None:
        lab, site, asked = self.lab, self._site, self._asked
        visit = Visit(
            asked.protocol,
            self._replay.addresses,
            lab.certificates,
            asked.discovery or "forced",
            reads_any_origin=not site.has_bodies,  # our script then reads what the tags would
            others=self._replay.others,
            ports=self._replay.ports,
        )
        if asked.discovery == "dns":
            self._start_name_server()
        job = lab.scenario.browser.setup(visit)
        job |= {**self._job, "url": site.start_url, "profile": str(TEMPORARY / "profile")}
        job["is_private"] = self._is_private
        if not site.has_bodies:
            first = sum(each.after is None for each in site.resources) - 1
            job |= {"resources": list(map(asdict, site.resources)), "first": first}
        if asked.visit == "warm":
            earlier = Browsing(lab, "page.mjs", job | {"closes": True}, "first-visit")
            earlier.result(self.trial.options.timeout_s + 60)
            lab.tunnels.restart()
            lab.forget_requests()
        job |= {"timed": True, "screenshot": asked.site not in RECIPES and not self._is_private}
        self._visit = Browsing(lab, self._script, job)
        self._visit.await_start()

    def _start_name_server(self) -> None:
        (settings := SCRATCH / "resolv.conf").write_text(f"nameserver {name_server.ADDRESS}\n")
        linux.mount(settings, "/etc/resolv.conf", flags=linux.MS_BIND)
        server = self.lab.start("client", "names", name_server.command(self._replay.addresses))
        server.wait_until(lambda: bool(server.last_lines(1)))

    def run(self, span: Span) -> None:
        self._span = span
        self._visit.begin(span)
        self._visit.await_end(span, self._job.get("wait_s", 0))

    def collect(self) -> None:
        self.result = self._visit.finish()
        recorded = {each.url for each in self._site.resources}
        self._requests: list[Request] = [
            each
            for each in self.result["requests"]
            if not each.get("is_cached") and (each["url"] in recorded or not _is_icon(each["url"]))
        ]
        started_at = self.result["started_at"]
        self.trial.attach("requests", _rows(self._site, self._requests, started_at))
        moments = {"navigation": 0.0, **{e: seconds(self.result, e) for e in ("fcp", "load")}}
        offset_s = started_at - self._span.started_at
        events = {name: round(offset_s + at, 4) for name, at in moments.items() if at is not None}
        self.trial.attest(Evidence(events=events))
        logged = self.lab.replayed()
        self._served = [each for each in logged if each.resource or not _is_icon(each.path)]

    def checks(self, span: Span) -> Checks:
        site, asked = self._site, self._asked
        allowed = {"h2", "h3"} if asked.discovery in ("alt-svc", "dns") else {asked.protocol}
        others = {
            origin: {"h2", "h3"} if way == "alt-svc" else {way}
            for origin, way in self._replay.others.items()
        }
        checks = {
            "status": lambda: verify_statuses(site, self._requests),
            "length": lambda: verify_lengths(site, self._requests),
            "protocol": lambda: verify_browser_protocols(
                self.lab, self._requests, allowed, others=others
            ),
        }
        # A recording may hold requests that its page no longer makes.
        if (not site.has_bodies or asked.site in RECIPES) and asked.visit == "cold":
            checks["requests"] = self._verify_all_came
        elif site.page_bytes and asked.visit == "cold":
            checks["recording"] = self._verify_most_came
        return checks

    def _verify_most_came(self) -> None:
        loaded, due = (
            sum(each.body_bytes for each in self._served if each.resource),
            self._site.page_bytes,
        )
        if loaded < _LEAST_LOADED * due:
            raise TrialFailed(f"the page loaded only {loaded:,} of its recording's {due:,} bytes")

    def _verify_all_came(self) -> None:
        early = {at: each for at, each in enumerate(self._site.resources) if not each.is_after_load}
        came = {int(each.resource.partition("/")[0]) for each in self._served if each.resource}
        if missing := early.keys() - came:
            count = len(early) - len(missing)
            raise TrialFailed(f"only {count} of the page's {len(early)} requests came")
        late = {each.url for each in self._site.resources if each.is_after_load}
        for url in (e["url"] for e in self._requests if "ended_at" not in e):
            if url not in late:
                raise TrialFailed(f"{url[:100]} had not arrived when the page was left")

    def record(self, span: Span) -> None:
        lab, result, requests, served = self.lab, self.result, self._requests, self._served
        found = [each for each in served if each.resource]
        missing = [each.path for each in served if not each.resource]
        missing += [each["url"] for each in requests if "NOT_RESOLVED" in each.get("error", "")]
        self._warn(missing)
        # For a response that it has only revalidated, the browser names the first visit's protocol.
        answered = lab.logged(lab.scenario.front_name)
        answered += lab.logged(OTHERS) if self._replay.others else []
        self.trial.attest(Evidence(reports={"missing": [url[:200] for url in missing[:50]]}))
        self.trial.record(
            requests=len(served),
            body_bytes=sum(each.body_bytes for each in found),
            transfer_bytes=sum(each.get("transfer_bytes", 0) for each in requests),
            h3_requests_pct=100 * sum(e.protocol == "h3" for e in answered) / max(len(answered), 1),
            missing_requests=len(missing),
            inexact_requests=sum("/" in each.resource for each in found),
            connections=len(span.probe.connections),
            sender_cc=lab.scenario.sender_cc(self._asked.protocol),
            replay="bodies" if self._site.has_bodies else "sizes only",
            cls=result.get("cls"),
            **{f"{name}_s": seconds(result, name) for name in ("speed_index", "fcp", "lcp")},
        )
        frames = result.get("frames", ())
        self.trial.attach("frames", [[round(at, 3), _small(jpeg)] for at, jpeg in frames])

    def _warn(self, missing: Sequence[str]) -> None:
        notes, asked = list(self._site.notes), self._asked
        if self._is_private and self._site.has_bodies:
            notes.append(_WITHHELD)
        if blocked := [each["url"] for each in self._requests if is_forbidden(each)]:
            notes.append(f"The browser blocked {len(blocked)} requests, as of {blocked[0][:100]}.")
        if late := [each["url"] for each in self._requests if "ended_at" not in each]:
            notes.append(
                f"{len(late)} requests were unfinished 10 s after the load event and are left out "
                f"of the bytes, as of {late[0][:100]}."
            )
        if missing:
            some = ", ".join(url[:200] for url in missing[:5])
            notes.append(f"The recording lacks {len(missing)} requests: {some}")
        guess = owners.guess(self._site)
        if self._replay.others and not asked.own_hosts:
            told = f"Site {asked.site}: {owners.describe(self._site, guess)}"
            self.trial.warn(f"hosts of {asked.site}", told)
        elif _must_all_switch(self.lab.scenario) and owners.others(self._site, guess):
            self.trial.warn("all hosts", _ALL_SWITCH)
        if notes:
            self.trial.warn(asked.site, f"Site {asked.site}: {' '.join(notes)}")
        if asked.discovery == "forced":
            self.trial.warn("forced", _FORCED)
        if asked.browser == "firefox":
            self.trial.warn("firefox", "Firefox gives no Speed Index, layout shifts or filmstrip.")


def seconds(result: Mapping[str, Any], name: str) -> float | None:
    milliseconds = result.get(f"{name}_ms")
    return None if milliseconds is None else milliseconds / 1000


def _small(jpeg: str) -> str:
    picture, file = Image.open(io.BytesIO(base64.b64decode(jpeg))), io.BytesIO()
    picture.thumbnail(_THUMBNAIL)
    picture.save(file, "JPEG", quality=60)
    return base64.b64encode(file.getvalue()).decode()


def _rows(site: Site, requests: Sequence[Request], started_at: float) -> list[dict[str, Any]]:
    """`cause` is the row of the request that led to each."""
    rows: list[dict[str, Any]] = []
    latest: dict[str | None, int] = {}
    for request in requests:
        row = {"url": request["url"][:200]}
        row |= {key: request.get(key) for key in ("protocol", "status", "kind")}
        for name in ("started", "connecting", "sent", "answered", "ended"):
            if f"{name}_at" in request:
                row[f"{name}_s"] = round(request[f"{name}_at"] - started_at, 4)
        initiator = request.get("initiator")
        if not site.has_bodies and (number := request.get("resource", "")).isdigit():
            initiator = site.resources[site.resources[int(number)].after or 0].url
        row["cause"] = latest.get(initiator, 0 if rows else None)
        latest[request["url"]] = len(rows)
        rows.append(row)
    return rows


def _is_icon(url: str) -> bool:
    """The browser asks for that of its own accord."""
    return url.endswith("/favicon.ico")


def check(cell: Cell, options: Options) -> None:
    scenario = Scenario.of(cell)
    if not scenario.origin.replays_sites:
        raise Unsupported(f"the {scenario.settings.server} server can't stand before a replay")
    production.check_replay(scenario)
    asked = PageSettings.of(cell)
    if asked.discovery in ("alt-svc", "dns") and scenario.hops:
        raise Unsupported("that discovery needs TCP, which a CONNECT-UDP tunnel doesn't carry")
    if asked.discovery == "dns" and scenario.browser.needs_real_names:
        raise Unsupported("only Chromium takes the lab's HTTPS records")
    if asked.own_hosts:
        site = library.find(asked.site)
        others = owners.others(site, asked.own_hosts)
        if len(others) == len(site.origins):
            hosts = ", ".join(site.origins[:5])
            raise BadInput(f"--own-hosts {asked.own_hosts}: the page has no such host, but {hosts}")
        if others and _must_all_switch(scenario):
            raise Unsupported("over h1, in Firefox and through a tunnel, all hosts have to change")
    _check_browser(cell)
    planning.check_network({"browser": "chromium", **cell}, options)
    planning.check_sender(cell)


def _check_browser(cell: Cell) -> None:
    asked, chosen = PageSettings.of(cell), Scenario.of(cell).browser
    if asked.site in RECIPES or (chosen.has_devtools and not chosen.needs_real_names):
        return
    site = library.find(asked.site)
    if not site.has_bodies and not chosen.has_devtools:
        raise Unsupported(f"{asked.browser} can't replay a recording that lacks its bodies")
    odd = next((each for each in site.origins if not _HOST_NAME.fullmatch(each)), None)
    if odd and chosen.needs_real_names:
        raise Unsupported(f"{asked.browser} replays only host names without a port, not {odd}")


def prepare(cell: Cell) -> dict[str, str]:
    site = PageSettings.of(cell).site
    owners.guess(library.find(site))  # so that no lane has to load the list of suffixes
    return {f"site {site}": library.find(site).digest}


def programs(cell: Cell) -> list[Program]:
    drivers = browser.NODE, browser.PUPPETEER, browser.SPEEDLINE
    return [
        *planning.network_programs(cell, replays=True),
        Scenario.of(cell).browser.program,
        *drivers,
    ]


def cost(cell: Cell) -> Cost:
    asked = PageSettings.of(cell)
    if recipe := RECIPES.get(asked.site):
        size_bytes, requests = recipe.size_bytes, recipe.requests
    else:
        site = library.find(asked.site)
        size_bytes, requests = site.page_bytes or site.size_bytes, len(site.resources)
    transfer = planning.download_cost({**cell, "browser": None, "size_bytes": size_bytes})
    visit_s = 2 + Scenario.of(cell).browser.start_cpu_s
    return Cost(
        measured_s=transfer.measured_s + 1,
        measured_cpu_s=transfer.measured_cpu_s + 1.5 + 0.02 * requests,
        setup_cpu_s=transfer.setup_cpu_s + visit_s * (1 + (asked.visit == "warm")),
        memory_bytes=transfer.memory_bytes + 600e6,
        is_bursty=True,
    )
