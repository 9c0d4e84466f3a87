"""Picks the subcommand. Each is imported on demand, so that none waits for another's libraries."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence

from quiclab import __version__, per_run
from quiclab.errors import BadInput, exit_status, suggest

# name -> (module in cli, function, what it does). A function may return an exit status.
COMMANDS = {
    "run": ("measure", "run", "run an experiment, ours by NAME or your own FILE.py"),
    "sweep": ("measure", "sweep", "run the batch of experiments in FILE.toml"),
    "advise": ("campaigns.advice", "advise", "tell whether a site should switch HTTP/3 on"),
    "claims": ("campaigns.claims", "claims", "test seven studies' claims"),
    "survey": ("campaigns.survey", "survey", "score how each server behaves, from its packets"),
    "gate": ("campaigns.gate", "gate", "tell whether a new build of a stack has regressed"),
    "hunt": ("campaigns.hunt", "hunt", "search for the networks on which a server does worst"),
    "crossover": ("campaigns.crossover", "crossover", "find where the better protocol changes"),
    "python": ("measure", "python", "run a script of yours that uses quiclab from Python"),
    "exec": ("explore", "execute", "run a command on the client of a shaped network"),
    "shell": ("explore", "shell", "open Mininet's prompt in a shaped network"),
    "report": ("analyse", "report", "write a results folder's report and trials.csv again"),
    "export": ("analyse", "export", "write a results folder's trials as CSV, JSON or Parquet"),
    "explain": ("explain", "explain", "tell where the time of a trial or of your capture went"),
    "fit": ("campaigns.fit", "fit", "turn a capture, ping or iperf3 into a network for the lab"),
    "rerun": ("measure", "rerun", "repeat a run, or one trial with full captures"),
    "compare": ("analyse", "compare", "list the cells that changed between two runs"),
    "import-site": ("sites", "import_", "store a page from a folder, a HAR, a WARC or a URL"),
    "scheduler": ("cluster", "scheduler", "start the meeting point of a cluster"),
    "worker": ("cluster", "worker", "lend this machine to a cluster"),
    "certificates": ("cluster", "certificates", "make a cluster's certificates"),
    "completion": ("completion", "completion", "print the script for shell completion"),
    "doctor": ("machine", "doctor", "show what this machine can do"),
    "calibrate": ("machine", "calibrate", "measure this machine's links"),
    "setup": ("machine", "setup", "install components ahead of time"),
}


def dispatch(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print("usage: quiclab COMMAND [--help]\n\nIs HTTP/3 faster here, by how much, and why?\n")
        for name, (_, _, about) in COMMANDS.items():
            print(f"  {name:14}{about}")
        return 0 if arguments else 2
    if arguments[0] == "--version":
        print(f"quiclab {__version__}")
        return 0
    if arguments[0] not in COMMANDS:
        raise BadInput(f"{arguments[0]} is not a command; {suggest(arguments[0], COMMANDS)}")
    module, function, _ = COMMANDS[arguments[0]]
    with per_run.scope():
        return getattr(importlib.import_module(f"cli.{module}"), function)(arguments[1:]) or 0


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = exit_status(lambda: dispatch(sys.argv[1:]))
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    sys.exit(status)
