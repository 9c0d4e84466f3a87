"""The command that searches for the networks on which a server does worst."""

import dataclasses
import json
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from analysis.report.stories import story
from analysis.report.templates import write_text
from analysis.results import load
from campaigns.campaign import Campaign
from campaigns.catalogue import find
from campaigns.hunt.networks import Network
from campaigns.hunt.search import LEAST_RATIO, Find, Hunt
from campaigns.survey import TCP
from cli import display
from cli.campaigns import builds as common
from cli.measure import fill
from hosts.servers import SERVERS, STAND_IN
from quiclab import components, units
from quiclab.engine.store import Store
from quiclab.errors import BadInput
from quiclab.experiment import parse_flag
from quiclab.plan import PlannedCell

_STACK, _SIZE, _LEAST_BUDGET_S, _CLOSING_S = "matched", "1MB", 30, 15


def hunt(arguments: Sequence[str]) -> None:
    parser = common.parser_for(
        "hunt", "Searches for the networks on which a server does worst.", _STACK
    )
    parser.add_argument("--server", required=True, metavar="NAME")
    parser.add_argument(
        "--against", default=TCP, metavar="NAME", help="another server, instead of Linux's TCP"
    )
    parser.add_argument("--size", default=_SIZE, metavar=_SIZE, help="of the download")
    parsed, texts = parser.read(arguments)
    shared = common.take_serving(texts, _STACK) | {"size": parsed.size, "loss": "0"}
    parse_flag("size", parsed.size, units.limited(units.size_bytes, 1, 10**8, "it is 1B to 100MB"))
    adapters, _, how = common.read(parsed.file, texts, {"budget": "10m"})
    server = parse_flag("server", parsed.server, units.choice(adapters.servers))
    against = parse_flag("against", parsed.against, units.choice([TCP, *adapters.servers]))
    if against == server or (how.budget_s or 0) < _LEAST_BUDGET_S:
        raise BadInput(
            f"a hunt needs two different servers, and a budget of {_LEAST_BUDGET_S}s or more"
        )
    own, other = (shared | {"server": each, "protocol": "h3"} for each in (server, against))
    if against == TCP:
        has_h2 = "h2" in adapters.servers[server].protocols and server in SERVERS
        other |= {"server": server if has_h2 else STAND_IN, "protocol": "h2"}
    # Each batch has other cells, and all need the same back end.
    budget_s, options = how.budget_s or 0, dataclasses.replace(how.options, link="userspace")
    how = dataclasses.replace(how, options=options, budget_s=None)
    experiment = find("single_stream", declared=adapters.declarations)
    plain = Hunt(experiment, (own, other), options, Path(), print).cells(Network(()))
    if reason := next(filter(None, (each.unsupported for each in plain)), None):
        raise BadInput(f"that can't be hunted: {reason}")
    first = Campaign("hunt", [], how, plain)
    if parsed.dry_run:
        display.show_plan(first)
        print(f"That is the plain network. Others follow for {units.format_duration(budget_s)}.")
        return
    words, how = (
        ["hunt", *arguments, *([] if how.out else ["--out", str(first.out)])],
        dataclasses.replace(how, out=first.out),
    )

    def measure(why: str, cells: Sequence[PlannedCell], until: float) -> None:
        print(why, flush=True)
        fill(Campaign("hunt", [], how, cells, until=until), parsed, words, is_brief=True)

    fill(Campaign("hunt", [], how, plain), parsed, words, is_brief=True)  # which installs, untimed
    _require_working(first.out, plain)
    search = Hunt(experiment, (own, other), options, first.out, measure)
    finds = search.run(budget_s - _CLOSING_S)
    whose = "Linux's TCP" if against == TCP else against
    held = units.counted(len(finds), "find")
    print(f"\nOf {len(search.tried)} networks, {held} held on fresh seeds.")
    if not finds:
        print(
            f"None was confirmed on which {server} takes {LEAST_RATIO:g} times as long as {whose}."
        )
    _tell(first.out, finds, (own, other), whose, options.clock.name)


def _require_working(folder: Path, cells: Sequence[PlannedCell]) -> None:
    with Store(folder) as store:
        for trial in (each for cell in cells for each in store.trials(cell.id) if each.reason):
            raise BadInput(f"even on a plain network, a trial is {trial.status}: {trial.reason}")


def _command(folder: Path, each: Find, sides: Sequence[Mapping[str, str]], clock: str) -> str:
    own, other = sides
    if not {own["server"], other["server"]} <= SERVERS.keys():
        words = [
            "rerun",
            str(folder),
            each.trial.trial,
            "--trust",
            "--out",
            f"{folder}-{each.trial.trial}",
        ]
        return shlex.join([*components.command(), *words])
    both = (
        {"protocol": "h2,h3"}
        if other["protocol"] == "h2"
        else {"server": f"{own['server']},{other['server']}"}
    )
    flags = {"clock": clock, **own, **both, **each.network.flags, "runs": "5"}
    flags = {name: text for name, text in flags.items() if (name, text) != ("stack", _STACK)}
    return shlex.join(
        [*components.command(), "run", "single_stream", *(f"--{k}={v}" for k, v in flags.items())]
    )


def _tell(
    folder: Path, finds: Sequence[Find], sides: Sequence[Mapping[str, str]], whose: str, clock: str
) -> None:
    with Store(folder) as store:
        subjects = {each.trial.trial: each for each in story.subjects(load(store))}
        stories = [story.story(store, subjects[each.trial.trial])[1:] for each in finds]
    rows, tables = [], []
    for each, sentences in zip(finds, stories, strict=True):
        low, high = each.comparison.ratio.interval or (None, None)
        told = f"{'over ' * each.is_bound}{each.ratio:.1f} times as long as {whose}"
        flags = " ".join(f"--{name} {text}" for name, text in each.network.flags.items())
        command = _command(folder, each, sides, clock)
        print(f"\n{each.cause}: {told}, with {flags or 'the plain network'}")
        for sentence in [*filter(None, [each.trial.reason]), *sentences]:
            print(textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  "))
        print(f"  {command}")
        rows.append(
            {"cause": each.cause, "settings": each.network.flags, "ratio": round(each.ratio, 3)}
            | {
                "is_lower_bound": each.is_bound,
                "low": low,
                "high": high if high != float("inf") else None,
            }
            | {"failed": each.comparison.failed[0], "runs": each.comparison.runs[0]}
            | {"trial": each.trial.trial, "story": sentences, "command": command}
        )
        values = {"experiment": "single_stream", **sides[0], **each.network.flags}
        lines = (
            f"{name} = {json.dumps(text)}" for name, text in values.items() if name != "server"
        )
        tables.append("\n".join(["", f"[[sweep]]  # {each.cause}: {told}", *lines, ""]))
    write_text(folder / "hunt.json", json.dumps({"finds": rows}, indent=2) + "\n")
    write_text(folder / "finds.toml", "".join(tables))
    if finds:
        print(f"\nTo add them to a gate, append {folder / 'finds.toml'} to its file.")
