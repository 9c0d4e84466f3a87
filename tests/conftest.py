import os
import time

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import settings

from testbed.audit import STEAL_S
from testbed.threads import stolen_s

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


def pytest_runtest_protocol(item, nextitem):
    """As with a trial, a failure while the hypervisor held the CPU back is tried again."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for pause_s in (15, 45, None):
        start, before_s = time.monotonic(), stolen_s()
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        was_disturbed = STEAL_S.is_passed(stolen_s() - before_s, time.monotonic() - start)
        if not (pause_s and was_disturbed and any(report.failed for report in reports)):
            break
        print(f"\n{item.nodeid} failed while CPU time was being stolen; trying again")
        time.sleep(pause_s)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
