"""The commands about one trial."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from analysis.report import story
from analysis.results import load
from cli.flags import Parser
from quiclab.engine.folder import require_writable
from quiclab.engine.store import Store
from quiclab.errors import BadInput


def explain(arguments: Sequence[str]) -> int:
    parser = Parser("explain", "Tells where a trial's time went, and writes a page of its packets.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "trial",
        nargs="?",
        metavar="TRIAL",
        help="instead of the one furthest from its cell's median",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE.html", help="instead of DIR/explain-TRIAL.html"
    )
    parsed, _ = parser.read(arguments)
    if parsed.out and parsed.out.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"--out {parsed.out}: name a file that ends in .html")
    _explain(parsed.folder, parsed.trial, parsed.out)
    return 0


def _explain(folder: Path, trial: str | None, path: Path | None = None) -> None:
    with Store(folder) as store:
        if trial:
            store.require_trial(trial)
        results = load(store)
        named = (each for each in story.subjects(results) if each.trial.trial == trial)
        subject = next(named, None) or story.furthest(results)
        print(subject.title)
        for sentence in story.story(store, subject):
            print(textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  "))
        try:
            require_writable(path.parent if path else folder)
        except BadInput as error:
            raise BadInput(f"{error} for its page, with --out FILE.html") from None
        from analysis.report.trial_page import write_trial_page  # slow to load

        path = path or folder / f"explain-{story.file_name(subject)}.html"
        write_trial_page(store, [subject, *filter(None, [story.counterpart(subject)])], path)
    print(f"Page: {path}")


def rerun(arguments: Sequence[str]) -> int:
    # Only now, since explaining must not need Mininet.
    from campaigns import rerun as repeating
    from campaigns import settings
    from cli.measure import fill

    parser = Parser("rerun", "Repeats one trial with its seed, and keeps its packets.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("trial", metavar="TRIAL")
    parser.add_no_setup()
    parser.add_settings(
        {name: settings.PER_RUN[name] for name in ("out", "timeout", "link", "program")}
    )
    parsed, texts = parser.read(arguments)
    if "out" not in texts:
        raise BadInput("name a new folder for it with --out DIR")
    with Store(parsed.folder) as store:
        before = store.settings()
    campaign = repeating.campaign_of(parsed.folder, parsed.trial, texts)
    fill(campaign, parsed, ["rerun", *arguments])
    with Store(campaign.out) as store:
        repeating.warn_of_changes(before, store.settings())
    _explain(campaign.out, parsed.trial)
    if (capture := campaign.out / "trials" / parsed.trial / "packets.pcapng").exists():
        print(f"Capture: {capture}")
    return 0
