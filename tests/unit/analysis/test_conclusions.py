"""Verdicts, comparisons and the crossover search, on made-up numbers."""

import random
import statistics

import pytest

from analysis.report import markup
from analysis.report.tables import Table, outcome_of
from analysis.results import CellResult, ExperimentResult, Results
from analysis.stats.comparison import Comparisons
from analysis.stats.medians import Ratio
from analysis.stats.verdicts import Verdict, of_ratio, overall, within
from campaigns import claims
from campaigns.catalogue import find
from campaigns.crossover import Search
from quiclab.engine.store import StoredCell, StoredTrial
from quiclab.errors import BadInput
from quiclab.plan import make_plan
from quiclab.trial import Options, Status


@pytest.mark.parametrize(
    ("interval", "expected", "published", "verdict"),
    [
        ((0.1, 0.2), "below", 0.142, Verdict.REPRODUCED),
        ((0.5, 0.6), "below", 0.142, Verdict.DIRECTION_ONLY),
        ((0.8, 1.3), "below", 0.142, Verdict.NOT_REPRODUCED),
        ((0.8, 1.3), "below", None, Verdict.TOO_FEW_RUNS),
        ((1.001, 1.01), "above", None, Verdict.NOT_REPRODUCED),
        ((1.009, 1.021), "above", None, Verdict.NOT_REPRODUCED),
        ((1.03, 1.05), "above", None, Verdict.REPRODUCED),
        ((0.99, 9), "above", 7, Verdict.TOO_FEW_RUNS),
        ((1.5, 9), "above", 7, Verdict.DIRECTION_ONLY),
        ((0.11, 0.99), "below", 0.142, Verdict.DIRECTION_ONLY),
        ((0.9, 1.1), "same", None, Verdict.REPRODUCED),
        ((1.2, 1.9), "same", None, Verdict.NOT_REPRODUCED),
        (None, "above", None, Verdict.TOO_FEW_RUNS),
    ],
)
def test_the_rule(interval, expected, published, verdict):
    ratio = Ratio(interval and statistics.geometric_mean(interval), interval)
    assert of_ratio(ratio, expected, published) is verdict


def test_a_claim_is_as_good_as_its_worst_part():
    assert overall([within((2, 3), 1, 4), within((3, 5), 1, 4)]) is Verdict.TOO_FEW_RUNS


def made_up(requests, time_s):
    generator, experiments = random.Random(1), {}
    for planned in make_plan(requests, Options()):
        trials = [
            StoredTrial("", "", run, run, Status.OK, "", False, 1, "", 0, {"time_s": value})
            for run in range(planned.runs)
            for value in [time_s(planned.cell) * generator.uniform(0.99, 1.01)]
        ]
        name = planned.experiment.name
        description = planned.experiment.describe() | {"optional": []}
        experiment = experiments.setdefault(name, ExperimentResult(name, description))
        experiment.cells.append(
            CellResult(
                StoredCell(planned.id, name, planned.cell, 0, None),
                trials,
                metrics=experiment.metrics,
            )
        )
    return Results(list(experiments.values()), [])


@pytest.mark.parametrize("quick", [True, False])
def test_every_claim_has_cells_that_exist(quick):
    parts = claims.parts(None, quick=quick, runs=None)
    assert len({part.claim for part in parts}) == 32
    assert not any(each.unsupported for each in make_plan(claims.requests_of(parts), Options()))
    assert {row[-1] for row in claims.table(parts, Results([], [])).rows} == {"too few runs", ""}


def test_a_claim_is_judged_as_published_and_shown_as_matched():
    parts = claims.parts("l2", quick=True, runs=None)
    results = made_up(
        claims.requests_of(parts),
        lambda cell: 15 if (cell["protocol"], cell["stack"]) == ("h3", "published") else 106,
    )
    ((_, _, published, ours, matched, verdict),) = claims.table(parts, results).rows
    assert (published, ours[:4], verdict) == ("0.142", "0.14", "reproduced")
    assert float(matched.split()[0]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("caddys_s", "expected"),
    [(50, ["holds", "2 of 2", "0"]), (200, ["depends", "1 of 2", "1"])],
)
def test_a_claim_is_judged_with_each_server(caddys_s, expected):
    parts = claims.parts("l2", quick=True, runs=None, servers=["nginx", "caddy"])
    times_s = {("h3", "nginx"): 25, ("h3", "caddy"): caddys_s}
    results = made_up(
        claims.requests_of(parts), lambda cell: times_s.get((cell["protocol"], cell["server"]), 100)
    )
    ((_, _, *verdict, spread),) = claims.table_across(parts, results).rows
    assert verdict == expected
    assert spread.startswith("0.2")
    assert spread.endswith("(caddy)")


@pytest.mark.parametrize(("slope", "count"), [(1, 1), (0, 0)])
def test_the_search_brackets_a_crossover_or_finds_none(slope, count):
    def time_s(cell):
        return 2 if cell["protocol"] == "h3" else 0.7 + slope * cell["loss_pct"]

    def measure(request):
        requests.append(request)
        return made_up(requests, time_s)

    search, requests = Search(find("single_stream"), "loss=0:8", {"runs": "10"}), []
    crossings = search.run(measure)
    (experiment,) = made_up(requests, time_s).experiments
    in_report = sorted(outcome_of(each) for each in Comparisons(experiment).contrast)
    assert sorted(row[1:] for row in search.tables()[0].rows) == in_report
    assert len(crossings) == count
    for each in crossings:
        assert 1 <= each.low < 1.3 < each.high <= 1.5
        assert each.estimate == pytest.approx(1.3, abs=0.03)


@pytest.mark.parametrize(
    "vary", ["loss", "loss=8:0", "protocol=h2:h3", "loss=0:200", "backhaul-delay=0:9"]
)
def test_a_search_that_cannot_be_is_refused(vary):
    with pytest.raises(BadInput, match="--vary"):
        Search(find("single_stream"), vary, {})


def test_tables_for_papers_keep_text_as_text():
    table = Table("", ["a_b"], [["<b>|50 % \\x"]])
    assert markup.markdown(table).endswith("| \\<b\\>\\|50 % \\\\x |\n")
    assert r"\textless{}b\textgreater{}\textbar{}50 \% \textbackslash{}x \\" in markup.latex(table)
