"""Fuzzes the readers of captures, logs, ping and iperf3. Needs atheris, and a folder of examples:

python -m benchmarks.captures.fuzz EXAMPLES -max_total_time=600
"""

import gc
import io
import json
import sys
import types
import zlib
from contextlib import suppress

from analysis.captures.explanation import explain, sightings
from analysis.captures.files import NoCapture, read_stream
from analysis.report.stories import captured
from campaigns.fit import captures, tools
from hosts.servers import SERVERS
from topologies.link.traces import parse_trace

_OURS = ("analysis.", "campaigns.fit", "topologies.link.traces")


def check_any_input(data: bytes) -> None:
    """Raises nothing but what a user is told in one line, and each budget adds up."""
    try:
        contents = read_stream(io.BufferedReader(io.BytesIO(data)), {})
    except (NoCapture, zlib.error):
        with suppress(ValueError):
            tools.estimates(data.decode(errors="replace"))
        with suppress(ValueError):
            assert parse_trace(data, "down").mean_mbit >= 0
        return
    found = sightings(contents)
    known = {each: explain(each) for each in found[:3]}
    json.dumps(captured.as_data(contents, found, known), allow_nan=False)
    for each in known.values():
        assert all(0 <= part_s <= each.facts.span_s + 1e-5 for part_s in each.facts.budget.values())
        estimates = [*captures.of_network(each), *captures.of_transfer(each, SERVERS["nginx"])]
        json.dumps([estimate.value for estimate in estimates], allow_nan=False)
        assert captured.account(1, each).story


if __name__ == "__main__":
    import atheris

    # Only ours, since instrumenting pandas and scipy would take longer than the run.
    for each in gc.get_objects():
        if type(each) is types.FunctionType and str(each.__module__).startswith(_OURS):
            atheris.instrument_func(each)
    atheris.Setup(sys.argv, check_any_input)
    atheris.Fuzz()
