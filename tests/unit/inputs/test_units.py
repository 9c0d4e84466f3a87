from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quiclab import units

PARSERS = [units.rate_mbit, units.delay_ms, units.duration_s, units.limit_s, units.percent]
PARSERS += [units.size_bytes, units.queue, units.switch, units.whole(1, 9)]


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.rate_mbit, "10", 10),
        (units.rate_mbit, "800kbit", 0.8),
        (units.rate_mbit, " 10 Mbps ", 10),
        (units.rate_mbit, "1GBIT/S", 1000),
        (units.delay_ms, "25", 25),
        (units.delay_ms, "0.5s", 500),
        (units.delay_ms, "-0", 0),
        (units.percent, "0.1 %", 0.1),
        (units.size_bytes, "5MB", 5_000_000),
        (units.size_bytes, "1.5mib", 1_572_864),
        (units.size_bytes, "0", 0),
        (units.duration_s, "0", 0),
        (units.limit_s, "5min", 300),
        (units.queue, "0.2s", "200ms"),
        (units.queue, "100 packets", "100p"),
        (units.queue, "64KB", "64000B"),
    ],
)
def test_values(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (units.rate_mbit, "10MBps", "bytes"),
        (units.rate_mbit, "10MB/s", "bytes"),
        (units.rate_mbit, "10ms", "not a unit"),
        (units.rate_mbit, "0", "between"),
        (units.percent, "140", "between 0 and 100"),
        (units.percent, "nan", "not a number"),
        (units.delay_ms, "-5", "between"),
        (units.size_bytes, "5", "needs a unit"),
        (units.size_bytes, "3GB", "2GiB"),
        (units.duration_s, "2", "needs a unit"),
        (units.queue, "100", "time, packets, bytes or BDPs"),
        (units.queue, "1.5p", "whole number"),
        (units.queue, "1KB", "one frame"),
    ],
)
def test_refusals(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@given(st.text() | st.from_regex(r"[-+]?[\d.]{1,40}(e-?\d{1,3})? ?[a-zA-Z%/]{0,5}", fullmatch=True))
def test_any_text_gives_a_value_or_a_refusal(text):
    for parse in PARSERS:
        with suppress(ValueError):
            assert parse(text) is not None


@given(st.integers(0, units.MAX_SIZE_BYTES))
def test_a_printed_size_reads_back(size):
    assert units.size_bytes(units.format_size(size)) == size


@given(st.integers(1, 60_000_000))
def test_a_stored_queue_reads_back(microseconds):
    stored = units.queue(f"{microseconds}us")
    assert units.queue(stored) == stored
