import pytest

from quiclab.engine import admission
from quiclab.engine.admission import Capacity
from quiclab.trial import Cost

LIGHT = Cost(measured_s=10, measured_cpu_s=1, memory_bytes=1e8)


@pytest.fixture(autouse=True)
def two_cores_and_ten_gigabytes(monkeypatch):
    monkeypatch.setattr(admission, "cores", lambda: 2)
    monkeypatch.setattr(admission, "available_memory", lambda: 1e10)


def fits(capacity, cost):
    return next(count for count in range(999) if not capacity.admits(cost, [cost] * count, 0))


def test_cpu_memory_and_the_number_of_jobs_each_limit():
    assert fits(Capacity(None), LIGHT) == pytest.approx(20 * admission.LOAD_SHARE, abs=1)
    assert fits(Capacity(None), Cost(10, 0.01, 0, 3e9)) == 2
    assert fits(Capacity(30), LIGHT) == 30
    assert fits(Capacity(None), Cost(1, 99, 0, 1e12)) == 1  # or it would never run


def test_disturbed_trials_bring_fewer_lanes():
    capacity = Capacity(None)
    before = fits(capacity, LIGHT)
    for _ in range(5):
        capacity.adapt(10, disturbed=True)
    assert fits(capacity, LIGHT) < before


def test_short_disturbed_trials_hardly_slow_a_sweep_of_long_ones():
    capacity = Capacity(None)
    before = fits(capacity, LIGHT)
    for _ in range(10):
        capacity.adapt(100, disturbed=False)
        capacity.adapt(0.2, disturbed=True)
    assert fits(capacity, LIGHT) >= before - 1
