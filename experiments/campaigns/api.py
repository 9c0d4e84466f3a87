"""Running experiments from Python. Keywords are the flags' names, with _ for -."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.export import trials_frame
from experiments.campaigns import settings, sweep_file
from experiments.campaigns.campaign import Campaign
from experiments.campaigns.catalogue import find
from quiclab.experiment import Experiment
from quiclab.scheduler import Observer
from quiclab.store import Store

if TYPE_CHECKING:
    import pandas


def run(
    experiment: str | Experiment,
    *,
    exclude: Sequence[Mapping[str, object]] = (),
    report: bool = True,
    **flags: object,
) -> "pandas.DataFrame":
    """Like `quiclab run`. Returns the folder's trials; `attrs["folder"]` says where they are."""
    found = find(experiment) if isinstance(experiment, str) else experiment
    texts = _texts(flags)
    request = settings.request(found, texts, tuple(map(_texts, exclude)))
    campaign = Campaign(found.name, [request], settings.run_settings(texts))
    return _complete(campaign, ["run", found.name], texts, report)


def sweep(file: str | Path, *, report: bool = True, **flags: object) -> "pandas.DataFrame":
    """Like `quiclab sweep`; the keywords win over the file."""
    texts = _texts(flags)
    campaign = Campaign(Path(file).stem, *sweep_file.read(Path(file), texts))
    return _complete(campaign, ["sweep", str(file)], texts, report)


def _texts(flags: Mapping[str, object]) -> dict[str, str]:
    given = {name: value for name, value in flags.items() if value is not None}
    return {name.replace("_", "-"): settings.as_text(value) for name, value in given.items()}


def _complete(
    campaign: Campaign, command: list[str], texts: Mapping[str, str], report: bool
) -> "pandas.DataFrame":
    flags = [f"--{name}={text}" for name, text in texts.items()]
    campaign.measure(shlex.join(["quiclab", *command, *flags]), Observer())
    if report:
        campaign.report()
    with Store(campaign.out) as store:
        trials = trials_frame(store)
    trials.attrs["folder"] = str(campaign.out)
    return trials
