import os

import pytest
from hypothesis import settings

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
