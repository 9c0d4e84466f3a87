"""The command that tests the studies' claims."""

import functools
from collections.abc import Sequence

from analysis.results import load
from campaigns import claims as published
from campaigns import settings
from campaigns.campaign import Campaign
from cli import display
from cli.measure import conclude, fill, measuring_parser
from quiclab.engine.store import Store
from quiclab.experiment import parse_flag

_RUNS = settings.PER_EXPERIMENT["runs"]


def claims(arguments: Sequence[str]) -> None:
    parser = measuring_parser("claims", "Runs the cells behind the seven studies' claims.")
    parser.add_argument("--only", metavar="L2,K6", help="these claims")
    parser.add_argument("--quick", action="store_true", help="only each claim's deciding cells")
    parser.add_settings({"runs": _RUNS})
    parser.add_factors(published.CHOICES, "how widely")
    parsed, texts = parser.read(arguments)
    texts = texts if parsed.quick else {"server": "all"} | texts
    servers, stacks = (
        [str(value) for value in each.values(texts.pop(each.name, each.default)) if value]
        for each in published.CHOICES
    )
    runs = parse_flag("runs", texts["runs"], _RUNS.parse) if "runs" in texts else None

    def parts_of(names: str | None) -> list[published.Part]:
        return published.parts(names, quick=parsed.quick, runs=runs, servers=servers, stacks=stacks)

    parts = parts_of(parsed.only)
    campaign = Campaign(
        "claims",
        published.requests_of(parts),
        settings.run_settings(texts),
        questions=functools.partial(published.questions, parts),
        usual_budget_s=published.QUICK_BUDGET_S,
    )
    if parsed.dry_run:
        display.show_plan(campaign)
        return
    fill(campaign, parsed, ["claims", *arguments])
    with Store(campaign.out) as store:
        if parsed.only:
            parts = parts_of(",".join([*published.judged_in(store.conclusions()), parsed.only]))
        results = load(store)
    judged, across = published.table(parts, results), published.table_across(parts, results)
    found = [published.sayings(parts, judged), judged]
    conclude(campaign.out, [*found, across] if across.rows else found)
