"""The hunt's search, against a made-up server whose weakness is known."""

import pytest
from hypothesis import given, settings, strategies

from campaigns.catalogue import find
from campaigns.hunt.networks import DIMENSIONS, Network
from campaigns.hunt.search import Hunt
from quiclab.trial import Options

SIDES = (
    {"protocol": "h3", "size": "1MB", "loss": "0"},
    {"protocol": "h2", "size": "1MB", "loss": "0"},
)


@pytest.fixture(scope="module")
def hunt(tmp_path_factory):
    return Hunt(find("single_stream"), SIDES, Options(), tmp_path_factory.mktemp("hunt"), print)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(strategies.lists(strategies.floats(0, 1), min_size=DIMENSIONS, max_size=DIMENSIONS))
def test_each_network_can_be_planned_whichever_setting_it_lacks(hunt, point):
    network = Network.at(point)
    for lacking in [[], *([each] for each in network.names)]:
        assert [each.unsupported for each in hunt.cells(network.without(lacking))] == [None, None]


def test_a_find_is_shrunk_to_the_settings_that_show_it(hunt, monkeypatch):
    def ratios(why, networks, runs, until):
        return [9.0 if {"reorder-down", "rate"} <= set(e.names) else 1.1 for e in networks]

    monkeypatch.setattr(hunt, "_ratios", ratios)
    hunt._shrink(networks := [Network.at([0.9] * DIMENSIONS)], 0)
    assert networks[0].names == ["rate", "reorder-down"]
