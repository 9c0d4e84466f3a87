"""The command that holds a new build against the old one."""

import functools
import shlex
from collections.abc import Sequence

from analysis.results import load
from analysis.stats.outcomes import parse_margin
from campaigns.campaign import Campaign
from campaigns.gate import cases, judging, outputs
from cli import display
from cli.campaigns import builds as common
from cli.measure import fill
from hosts.declared import Adapters
from quiclab import components
from quiclab.engine.store import Store
from quiclab.errors import BadInput, suggest
from quiclab.experiment import Factor, parse_flag
from quiclab.plan import Request

_BUDGET, _MARGIN, _STACK = "9m", "5%", "shipped"
_NOT_REPEATED = ("out", "capture", "budget", "retry-invalid")


def gate(arguments: Sequence[str]) -> int:
    parser = common.parser_for(
        "gate", "Tells whether a new build behaves as the old one did.", _STACK
    )
    parser.add_argument("--base", required=True, metavar="NAME", help="the old server or client")
    parser.add_argument("--new", required=True, metavar="NAME", help="the one to be tested")
    parser.add_argument("--only", metavar="X", help="these scenarios")
    parser.add_argument(
        "--margin", metavar=_MARGIN, default=_MARGIN, help="a smaller change makes none"
    )
    parsed, texts = parser.read(arguments)
    given, margin_pct = dict(texts), parse_flag("margin", parsed.margin, parse_margin)
    serving = common.take_serving(texts, _STACK)
    adapters, sweeps, how = common.read(parsed.file, texts, {"budget": _BUDGET})
    names = parsed.base.strip().lower(), parsed.new.strip().lower()
    builds = cases.Builds(_kind(adapters, names, sweeps), *names, adapters, how.options)
    if builds.kind == "client" and "stack" not in given:  # so that no server holds it back
        serving["stack"] = "matched"
    chosen = [*cases.built_in(builds, serving), *cases.of_sweeps(builds, sweeps)]
    if parsed.only:
        wanted = Factor.among("only", [each.name for each in chosen], None, "").values(parsed.only)
        chosen = [each for each in chosen if each.name in wanted]
    plan = list({cell.id: cell for each in chosen for cell in (each.base, each.new)}.values())
    questions = functools.partial(judging.questions, chosen, margin_pct)
    campaign = Campaign("gate", [], how, plan, questions=questions)
    if parsed.dry_run:
        print(f"Scenarios: {', '.join(each.name for each in chosen)}")
        display.show_plan(campaign)
        return 0
    fill(campaign, parsed, ["gate", *arguments], is_brief=True)

    def again(name: str) -> str:
        words = [*components.command(), "gate", *filter(None, [parsed.file])]
        words += ["--base", builds.base, "--new", builds.new, "--only", name]
        words += [f"--{flag}={text}" for flag, text in given.items() if flag not in _NOT_REPEATED]
        words += ["--margin", parsed.margin] * (parsed.margin != _MARGIN)
        words += ["--budget", "2m", "--capture", "pcap,qlog", "--out", f"{campaign.out}-{name}"]
        return shlex.join(map(str, words))

    with Store(campaign.out) as store:
        results = load(store)
    data = outputs.as_data(builds, judging.judge(chosen, results, margin_pct), again)
    outputs.write(campaign.out, data)
    print(f"\n{outputs.headline(data)}")
    for each in outputs.troubles(data):
        print(
            f"\n{each['name']}: {each['status']}",
            *each["changes"] or [each["reason"]],
            each["command"],
            sep="\n  ",
        )
    print(*filter(None, ["", outputs.sensitivity(data), results.tally()]), sep="\n")
    print(f"For a pull request: {campaign.out / 'gate.md'}")
    return int(not data["passed"])


def _kind(adapters: Adapters, names: Sequence[str], sweeps: Sequence[Request]) -> str:
    """A name that both a server and a client have is the server's."""
    known = {"server": adapters.servers, "client": adapters.clients}
    for flag, name in zip(("base", "new"), names, strict=True):
        if not any(name in each for each in known.values()):
            way_out = suggest(name, [*adapters.servers, *adapters.clients])
            raise BadInput(f"--{flag} {name}: no server or client has that name; {way_out}")
    if names[0] == names[1]:
        raise BadInput("--base and --new are the same; declare the other build in a file")
    kind = next((kind for kind, each in known.items() if set(names) <= each.keys()), None)
    if not kind:
        raise BadInput("--base and --new have to be two servers, or two clients")
    for each in sweeps:
        if kind not in (factor.name for factor in each.experiment.factors):
            raise BadInput(f"the file's {each.experiment.name} has no {kind} to choose")
    return kind
