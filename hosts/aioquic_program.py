"""What the adapters of our aioquic programs share."""

from hosts.server import Serving
from quiclab.process import Word
from quiclab.programs import Program

# Its version is aioquic's, which a folder's provenance has among the libraries.
AIOQUIC = Program("python", "python", "python", replaceable=False)


def log_flags(serving: Serving) -> list[Word]:
    kept: list[Word] = ["--qlog", serving.folder] if serving.qlog else []
    return [*kept, *(["--totals"] if serving.qlog_totals else [])]
