"""The command that tells where the time went. It needs neither root nor Mininet."""

import dataclasses
import importlib.util
import json
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from analysis.captures import explanation, files
from analysis.captures.explanation import Explained
from analysis.report.stories import captured, story
from analysis.report.stories.story import Account
from analysis.results import load
from cli.flags import Parser
from quiclab import units
from quiclab.engine.folder import STORE, require_writable
from quiclab.engine.store import Store
from quiclab.errors import BadInput
from quiclab.experiment import parse_flag
from quiclab.trial import Status

_MOST_EXPLAINED, _MOST_LISTED = 300, 10
_OF_A_FILE = ("keys", "connection", "json", "beside")


def explain(arguments: Sequence[str]) -> None:
    about = "Tells where the time of a trial or a capture went, and writes a page of its packets."
    parser = Parser("explain", about)
    parser.add_argument("source", type=Path, metavar="DIR|FILE", help=f"results, or {files.KINDS}")
    parser.add_argument(
        "trial",
        nargs="?",
        metavar="TRIAL",
        help="instead of the one furthest from its cell's median",
    )
    parser.add_argument("--out", type=Path, metavar="FILE.html", help="the page's name")
    add_capture_flags(parser)
    parser.add_argument("--json", action="store_true", help="print all of a file's connections")
    parser.add_argument("--beside", type=Path, metavar="DIR", help="the file's reproduction")
    parsed, _ = parser.read(arguments)
    if parsed.out and parsed.out.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"--out {parsed.out}: name a file that ends in .html")
    if not parsed.source.exists():
        raise BadInput(f"{parsed.source}: there is no such file or folder")
    if parsed.source.is_dir() or parsed.source.name == STORE:
        if flag := next((each for each in _OF_A_FILE if getattr(parsed, each)), None):
            raise BadInput(f"--{flag} is for a capture, and {parsed.source} has results")
        tell_of_trial(parsed.source, parsed.trial, parsed.out)
    elif parsed.trial:
        raise BadInput(f"{parsed.source} has no trials; choose with --connection N")
    else:
        number = connection_number(parsed.connection)
        _tell_of_file(parsed.source, parsed.keys, number, parsed.beside, parsed.out, parsed.json)


def add_capture_flags(parser: Parser) -> None:
    parser.add_argument("--keys", type=Path, metavar="FILE", help="what SSLKEYLOGFILE named")
    parser.add_argument("--connection", metavar="N", help="its number, instead of the largest")


def connection_number(text: str | None) -> int:
    return int(parse_flag("connection", text or "1", units.whole(1, 10**9)))


def tell_of_trial(folder: Path, trial: str | None, path: Path | None = None) -> None:
    with Store(folder) as store:
        if trial:
            store.require_trial(trial)
        results = load(store)
        named = (each for each in story.subjects(results) if each.trial.trial == trial)
        subject = next(named, None) or story.furthest(results)
        shown = [story.account(store, e) for e in (subject, story.counterpart(subject)) if e]
        _tell(shown[0].title, shown[0].story)
        print(f"Page: {_write_page(shown, path or folder / subject.page_name)}")


def _tell(title: str, sentences: Sequence[str]) -> None:
    print(title)
    for sentence in sentences:
        print(textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  "))


def _write_page(accounts: Sequence[Account], path: Path) -> Path:
    try:
        require_writable(path.parent)
    except BadInput as error:
        raise BadInput(f"{error} for its page, with --out FILE.html") from None
    from analysis.report.stories.packet_page import write_page  # slow to load

    write_page(accounts, path)
    return path


def _tell_of_file(
    source: Path,
    keys: Path | None,
    number: int,
    beside: Path | None,
    page: Path | None,
    as_json: bool,
) -> None:
    if beside:
        with Store(beside):  # refuses a wrong folder before the long reading
            pass
    contents = files.read_file(source, files.read_keys(keys))
    found = explanation.sightings(contents)
    chosen = explanation.chosen(source, contents, found, number)
    wanted = [chosen, *found[: _MOST_EXPLAINED if as_json else _MOST_LISTED]]
    known = {each: explanation.explain(each) for each in dict.fromkeys(wanted)}
    data = captured.as_data(contents, found, known)
    if as_json:
        print(json.dumps(data, indent=2))
        if not page:
            return
    shown = [captured.account(number, known[chosen])]
    if not as_json:
        _list(source, data)
        _tell(shown[0].title, shown[0].story)
    if not page and not importlib.util.find_spec("bokeh") and not beside:
        print("quiclab-reader[report] would also draw its packets.")
        return
    page = page or Path(f"explain-{source.name.partition('.')[0]}-{number}.html")
    if not beside:
        _write_page(shown, page)
    else:
        with Store(beside) as store:
            shown.append(_reproduction(store, known[chosen]))
            if not as_json:
                _tell(f"\n{shown[1].title}", shown[1].story[:1])
            _write_page(shown, page)
    if not as_json:
        print(f"Page: {page}")


def _list(source: Path, data: Mapping[str, Any]) -> None:
    rows = data["connections"]
    packets, size = units.counted(data["packets"], "packet"), units.counted(data["bytes"], "byte")
    print(f"{source} has {packets} ({size}) and {units.counted(len(rows), 'connection')}.")
    for each in rows[:_MOST_LISTED] if rows[1:] else ():
        kind, size = each.get("protocol") or each["transport"], units.format_size(each["bytes"])
        ends = f"  {each['client']} to {each['server']}" if each["client"] else ""
        print(f"{each['number']:4}  {kind:5}{size:>10}  {each['limited_by']:13}{ends}")
    if rows[_MOST_LISTED:]:
        print("--json lists all, and --connection N tells of any.")
    print(*data["notes"], "", sep="\n")


def _reproduction(store: Store, explained: Explained) -> Account:
    """Its trial at the median, of the capture's transport, with how well they agree."""
    is_quic = explained.sighting.conversation.transport == "quic"
    alike = [
        each
        for each in story.subjects(load(store))
        if each.trial.status is Status.OK and "limited_by" in each.trial.metrics
        if "link_s" in each.trial.metrics and (each.cell.factors.get("protocol") == "h3") == is_quic
    ]
    if not alike or not explained.facts.budget:
        raise BadInput("--beside needs a time budget on both sides, and the same transport")
    alike = sorted(
        (e for e in alike if e.cell is alike[0].cell), key=lambda e: e.trial.metrics["time_s"]
    )
    middle = story.account(store, alike[(len(alike) - 1) // 2])
    times_s = [each.trial.metrics["time_s"] for each in alike]
    causes = [each.trial.metrics["limited_by"] for each in alike]
    told = captured.agreement(explained, middle.facts.budget, times_s, causes)
    return dataclasses.replace(middle, story=[told, *middle.story])
