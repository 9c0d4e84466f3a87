import os
import time

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import settings

from quiclab.awake import Awake
from testbed.audit import Limit
from testbed.threads import stolen_s

STEAL_S = Limit(0.01, 0.02)  # enough to make more packets late than the audit allows
TRIES, CALM_S, PATIENCE_S = 6, 5, 1800
PATIENCE_LEFT_S = pytest.StashKey()

settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    if os.geteuid() != 0:
        for item in items:
            if "integration" in item.path.parts:
                item.add_marker(pytest.mark.skip(reason="namespaces need root"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.geteuid() == 0:
        report.outcome, report.longrepr = "failed", f"skipped with root: {report.longrepr}"
    return report


def was_stolen_from(work):
    start, before_s = time.monotonic(), stolen_s()
    result = work()
    return STEAL_S.is_passed(stolen_s() - before_s, time.monotonic() - start), result


def wait_for_calm(session):
    """False once the whole run's patience is used up."""
    left_s = session.stash.get(PATIENCE_LEFT_S, PATIENCE_S)
    with Awake():
        while (left_s := left_s - CALM_S) > 0 and was_stolen_from(lambda: time.sleep(CALM_S))[0]:
            pass
    session.stash[PATIENCE_LEFT_S] = left_s
    return left_s > 0


def pytest_runtest_protocol(item, nextitem):
    """As with a trial, a failure while the hypervisor held the CPU back is tried again."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for tries_left in reversed(range(TRIES)):
        was_disturbed, reports = was_stolen_from(
            lambda: runtestprotocol(item, nextitem=nextitem, log=False)
        )
        if not (tries_left and was_disturbed and any(report.failed for report in reports)):
            break
        print(f"\n{item.nodeid} failed while CPU time was being stolen; waiting", flush=True)
        if not wait_for_calm(item.session):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
