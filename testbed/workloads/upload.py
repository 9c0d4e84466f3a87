"""Sending a file. It is a download with its ends exchanged: the server hands over each byte."""

from quiclab.errors import Unsupported
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import planning
from testbed.lab import Lab
from testbed.scenario import Scenario
from testbed.workloads import migration
from testbed.workloads.download import download

_SENDING = {"client_sends": True}


def _sending(cell: Cell) -> Cell:
    return {**cell, **_SENDING}


def upload(trial: Trial) -> None:
    """Records DOWNLOAD_METRICS, and those of a migration if the cell has a handover."""
    with Lab(trial, implied=_SENDING) as lab:
        migration.download_while_moving(lab) if lab.scenario.mobile else download(lab)


def check(cell: Cell, options: Options) -> None:
    scenario = Scenario.of(cell := _sending(cell))
    if not scenario.client.quic_ccs:
        name = scenario.settings.client
        raise Unsupported(f"{name} can't upload here; curl, aioquic, quiche and gtlsclient can")
    planning.check_uploads(cell)
    migration.check_handover(cell, options)


def programs(cell: Cell) -> list[Program]:
    return planning.download_programs(_sending(cell))


def cost(cell: Cell) -> Cost:
    return planning.download_cost(_sending(cell))
