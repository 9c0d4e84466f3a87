"""What tests share: the command as a user runs it, and single trials without the scheduler."""

import dataclasses
import subprocess
import sys

from experiments.campaigns import settings
from experiments.campaigns.catalogue import find
from quiclab import components
from quiclab.attempt import Attempt
from quiclab.awake import Awake
from quiclab.plan import make_plan
from quiclab.trial import Status
from testbed.machine import choose_link, prepare

QUICLAB = [sys.executable, "-B", components.LAUNCHER]


def quiclab(*arguments, **more):
    argv = [*QUICLAB, *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, timeout=300, **more)


def one_trial(folder, name, trial=None, *, retry=True, **flags):
    """Its outcome. Like the scheduler, this tries again if the machine disturbed it."""
    experiment = find(name)
    if trial:
        experiment = dataclasses.replace(experiment, trial=trial)
    texts = {key.replace("_", "-"): str(value) for key, value in {"timeout": 20, **flags}.items()}
    options = settings.run_settings(texts).options
    (planned,) = make_plan([settings.request(experiment, texts)], options)
    assert planned.unsupported is None
    options = choose_link(options, [planned.cell])
    options, _ = prepare(options, list(experiment.programs(planned.cell)), may_install=False)
    experiment.prepare(planned.cell)
    for _ in range(5 if retry else 1):
        with Awake(), Attempt(experiment, planned.trial(1, options), folder) as attempt:
            outcome = attempt.outcome()
        if outcome.status is not Status.INVALID:
            break
    return outcome
