"""The ways to time and check a trial that earlier releases had, in terms of `measure`'s parts.

Only users' scripts reach these, by their old import paths.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

from hosts.content.text import TextFile
from testbed.checks import verify_tcp_cc, verify_tunnels
from testbed.instruments.probe import Probe
from testbed.lab import Lab
from testbed.measure import Span
from testbed.workloads import transfer as current
from testbed.workloads.browsing import Browsing, verify_browser_protocols
from testbed.workloads.download import Evidence

__all__ = ["Transfer", "timed", "verify", "verify_browser_protocols"]


class Transfer(current.Transfer):
    """With a span of its own, which lasts for its `with` block."""

    def __init__(
        self, lab: Lab, files: Sequence[TextFile], give_up_s: float | None = None, clients: int = 1
    ) -> None:
        super().__init__(lab, files, give_up_s, clients)
        self.attach(Span(lab, files, has_browser=self.client.is_browser, follows_sender=True))

    def __enter__(self) -> Self:
        self.span.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.span.__exit__()


def verify(transfer: current.Transfer) -> None:
    for check in Evidence(transfer).checks().values():
        check()
    verify_tcp_cc(transfer.lab, transfer.probe.connections)
    verify_tunnels(transfer.lab, transfer.probe)


def timed(
    lab: Lab,
    visit: Browsing,
    *,
    extra_s: float = 0.0,
    during: Callable[[float], None] = lambda started_at: None,
) -> tuple[dict[str, Any], Probe]:
    visit.await_start()
    with Span(lab, has_browser=True) as span:
        visit.begin(span)
        during(span.started_at)
        visit.await_end(span, extra_s)
    return visit.finish(), span.probe
