import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.series import goodput_mbit, longest_gap, thin


def test_a_gap_counts_from_the_move_on():
    series = [(0.0, 1), (5.0, 2), (5.1, 3), (5.5, 4)]
    assert longest_gap(series, 5.05) == pytest.approx(0.4)
    assert longest_gap(series, 4.0) == pytest.approx(1.0)


def test_goodput_leaves_out_the_last_part_of_a_window():
    series = [(0.5, 125_000), (1.5, 375_000), (2.01, 9_000_000)]
    assert goodput_mbit(series, 1.0) == [(1.0, 1.0), (2.0, 2.0)]


@given(st.lists(st.sampled_from([0.001, 0.002, 0.5]), min_size=3, max_size=400))
def test_thinning_keeps_the_ends_and_the_stalls(pauses):
    series = [(at, count) for count, at in enumerate(itertools.accumulate(pauses))]
    thinned = thin(series, 20)
    assert (thinned[0], thinned[-1]) == (series[0], series[-1])
    assert len(thinned) <= 43
    slack_s = 2 * (series[-1][0] - series[0][0]) / 20
    assert longest_gap(series, 0) <= longest_gap(thinned, 0) <= max(longest_gap(series, 0), slack_s)
