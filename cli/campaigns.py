"""The commands that measure, analyse, and draw a conclusion."""

import dataclasses
from collections.abc import Sequence

from analysis.report.tables import Table
from analysis.results import Results, load
from campaigns import claims as published
from campaigns import settings
from campaigns.campaign import Campaign
from campaigns.catalogue import find
from campaigns.crossover import Search
from cli import display
from cli.measure import fill, measuring_parser
from quiclab.engine.store import Store
from quiclab.experiment import parse_flag
from quiclab.plan import Request


def claims(arguments: Sequence[str]) -> int:
    parser = measuring_parser("claims", "Runs the cells behind the six studies' claims.")
    parser.add_argument("--only", metavar="L2,K6", help="these claims")
    parser.add_argument("--quick", action="store_true", help="only each claim's deciding cells")
    parser.add_settings({"runs": settings.PER_EXPERIMENT["runs"]})
    parser.add_factors(published.CHOICES, "how widely")
    parsed, texts = parser.read(arguments)
    servers, stacks = (
        list(map(str, each.values(texts.pop(each.name, each.default))))
        for each in published.CHOICES
    )
    runs = (
        parse_flag("runs", texts["runs"], settings.PER_EXPERIMENT["runs"].parse)
        if "runs" in texts
        else None
    )
    parts = published.parts(
        parsed.only, quick=parsed.quick, runs=runs, servers=servers, stacks=stacks
    )
    campaign = Campaign("claims", published.requests_of(parts), settings.run_settings(texts))
    if parsed.dry_run:
        display.show_plan(campaign)
        return 0
    fill(campaign, parsed, ["claims", *arguments])
    with Store(campaign.out) as store:
        if parsed.only:
            names = [*published.judged_in(store.conclusions()), parsed.only]
            parts = published.parts(
                ",".join(names), quick=parsed.quick, runs=runs, servers=servers, stacks=stacks
            )
        found = [published.sayings(parts), published.table(parts, load(store))]
    return _conclude(campaign, found)


def crossover(arguments: Sequence[str]) -> int:
    has_name = bool(arguments) and not arguments[0].startswith("-")
    experiment = find(arguments[0] if has_name else "single_stream")
    parser = measuring_parser("crossover", "Finds where the better protocol changes.")
    parser.usage = "%(prog)s [EXPERIMENT] --vary FACTOR=LOW:HIGH [flags]"
    parser.add_argument("--vary", required=True, metavar="loss=0:8")
    parser.add_settings({"runs": settings.PER_EXPERIMENT["runs"]})
    parser.add_factors(experiment.factors, "the workload (one value each, and two protocols)")
    parsed, texts = parser.read(arguments[has_name:])
    search = Search(experiment, parsed.vary, texts)
    first = Campaign(
        "crossover", [search.request([search.low, search.high])], settings.run_settings(texts)
    )
    first.warn_of_idle_flags()
    if parsed.dry_run:
        display.show_plan(first)
        print("Those are the two ends; up to nine values between them follow.")
        return 0
    chosen = dataclasses.replace(first.settings, out=first.out)
    words = ["crossover", *arguments, *([] if first.settings.out else ["--out", str(first.out)])]

    def measure(request: Request) -> Results:
        fill(Campaign("crossover", [request], chosen), parsed, words)
        with Store(first.out) as store:
            return load(store)

    search.run(measure)
    return _conclude(first, search.tables())


def _conclude(campaign: Campaign, found: list[Table]) -> int:
    with Store(campaign.out) as store:
        store.conclude([table.as_data() for table in found])
    results = campaign.report()
    display.show_tables(found, most_rows=1000)
    print(f"\n{results.tally()}\nReport: {campaign.out / 'report.html'}")
    return 0
