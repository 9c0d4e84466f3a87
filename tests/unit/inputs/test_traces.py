import gzip

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from campaigns.catalogue import find
from cli.main import dispatch
from quiclab.errors import BadInput
from quiclab.plan import Request, make_plan
from quiclab.trial import Options
from testbed.scenario import Scenario
from topologies.link import schedule
from topologies.link.traces import parse_trace, read_trace


def megabits(capacity, *moments):
    return list(capacity.bytes_by(numpy.array(moments, dtype=float)) / 125_000)


@pytest.mark.parametrize(
    "text",
    [
        "0 1.5\n1 3\n",
        "0,1.5\n\n1,3",
        "0, 1.5\r\n1, 3\r\n",
        "\ufeff0;1,5\r1;3\r",
        "0\t1,5\n1\t3,0\n",
        "# a comment\n10  1,5\n# another\n11  3\n",
        "Drive 3, from the station\n\nTime (s);Rate (Mbit/s)\n0;1,5\n1;3\n",
        'time_ms,up_kbps,down_kbps\n0,1,"1500"\n1000,1,3000\n',
        "time (s) rate (Mbps)\n0 1.5\n1 3\n",
        "Mbit,Seconds,\n1.5,0,\n3,1,\n",
        "Zeit;Rate (kbit/s)\n0;1500\n1;3000\n",
        "time_msec,Mbps\n0,1.5\n1000,3\n",
    ],
)
def test_tables_as_people_save_them_give_one_trace(text):
    assert megabits(parse_trace(text.encode(), "down"), 0.5, 1, 2, 3) == [0.75, 1.5, 4.5, 6]


def test_a_ucc_log_has_gaps_and_repeats(tmp_path):
    rows = [("03", 1000), ("03", 3000), ("04", "-"), ("06", 500), ("07", 0)]
    lines = [f"2017.11.22_10.07.{second},-8.4,0,LTE;A,{rate},10,D" for second, rate in rows]
    header = "Timestamp,Longitude,Speed,NetworkMode,DL_bitrate,UL_bitrate,State"
    (path := tmp_path / "log.csv.gz").write_bytes(
        gzip.compress("\n".join([header, *lines]).encode())
    )
    assert megabits(read_trace(str(path), "down"), 1, 3, 4, 5, 6) == [2, 6, 6.5, 6.5, 8.5]
    assert "missing, as at line 4" in read_trace(str(path), "down").describe()
    assert read_trace(str(path), "up").mean_mbit == pytest.approx(0.01)


@pytest.mark.parametrize(
    "text",
    [
        "time_ms,rate_kbit\n# on the bus\n0,1500\n1000,2250\n2000,8000\n3000,800\n",
        "time,rate\nms,kbit/s\n0,1500\n1000,2250\n2000,8000\n3000,800\n",
        "time (µs),rate (Mbit/s)\n0,1.5\n1000000,2.25\n2000000,8\n3000000,0.8\n",
        "time_s;bps\n0;1.500.000\n1;2.250.000\n2;8.000.000\n3;800.000\n",
        "time_s\tbps\n0\t1,500,000\n1\t2,250,000\n2\t8,000,000\n3\t800,000\n",
    ],
)
def test_no_unit_gets_lost(text):
    trace = parse_trace(text.encode(), "down")
    assert (trace.curve[-1][0], trace.mean_mbit) == pytest.approx((4, 3.1375))


def test_a_clock_that_was_set_back_is_noted():
    rows = "".join(f"2024.03.01_08.00.0{second},4000,1\n" for second in (0, 1, 2, 1, 2, 3))
    trace = parse_trace(f"Timestamp,DL_bitrate,UL_bitrate\n{rows}".encode(), "down")
    assert trace.mean_mbit == pytest.approx(4)
    assert "steps back at line 5" in trace.describe()


def test_where_two_readings_differ_it_asks_and_then_shows_the_one_chosen(tmp_path, capsys):
    (tmp_path / "trace").write_text("0 8\n1 8\n10 1\n")
    plan = ["run", "single_stream", "--dry-run", "--trace-down", str(tmp_path / "trace")]
    with pytest.raises(BadInput, match="Add --trace-rates after or --trace-rates before"):
        dispatch(plan)
    for reading, words in ("after", "5.6667 Mbit/s"), ("before", "10 s long, with a mean of 1.7 "):
        dispatch([*plan, "--trace-rates", reading])
        assert words in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("last", [2, 18])
def test_stamps_that_come_in_batches_are_not_believed(last):
    rates = [2, *[20] * 8, last]
    rows = [
        f"2025-01-01T10:00:{batch}0.000{at}00,{e}" for batch in "123" for at, e in enumerate(rates)
    ]
    data = "\n".join(["time,throughput_mbps", *rows]).encode()
    with pytest.raises(ValueError, match="stamps come in batches"):
        parse_trace(data, "down")
    trace = parse_trace(data, "down", "even")
    assert (trace.curve[-1][0], trace.mean_mbit) == pytest.approx((30, sum(rates) / 10))


INTERVAL = "[  {}]   {}.00-{}.00   sec   488 KBytes  {}/sec"


@pytest.mark.parametrize(
    "text",
    [
        "time,throughput_mbps,retrans,cwnd_kb\n0,4,0,60\n1,8,1,90\n2,6,0,80",
        "time_s mbit rtt_ms\n0 4 30\n1 8 30\n2 6 30",
        "1700000000500 500 51.0 3.7 250000 500\n1700000003000 3000 51.0 3.7 2000000 2500",
        '[{"duration_ms": 1000, "bandwidth_kbps": 2000},'
        '{"duration_ms": 2000, "bandwidth_kbps": 8000}]',
        '{"intervals": [{"sum": {"seconds": 1, "bits_per_second": 1e9, "omitted": true}},'
        '{"sum": {"seconds": 3, "bits_per_second": 6e6}}]}',
        "\n".join(
            INTERVAL.format(*each)
            for each in [
                ("5", 0, 1, "2.00 Mbits"),
                ("SUM", 0, 1, "4000 Kbits"),
                ("SUM", 1, 3, "7.00 Mbits"),
                ("SUM", 0, 3, "9.00 Mbits"),
            ]
        ),
    ],
    ids=["window", "spaces", "ghent", "sabre", "iperf3-json", "iperf3"],
)
@pytest.mark.parametrize("save", [str.encode, lambda e: e.replace("\n", "\r\n").encode("utf-16")])
def test_traces_as_their_tools_write_them(text, save):
    trace = parse_trace(save(text), "down")
    assert (trace.curve[-1][0], trace.mean_mbit) == pytest.approx((3, 6))


def test_a_mahimahi_trace_gives_1500_bytes_a_line_and_repeats():
    trace = parse_trace(b"1\n1\n\n4\n", "down")
    assert list(trace.bytes_by(numpy.array([0.0005, 0.003, 0.0045, 0.0055]))) == [
        0,
        3000,
        4500,
        7500,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "line 1: the trace is empty"),
        ("1\n\n5\n4\n", "line 4: time runs backwards"),
        ("title\n0 1\n2 1\n1 1\n", "line 4: time runs backwards"),
        ("0,1\n1,-2\n", "line 2: a rate can't be negative"),
        ("0,0\n1,0\n", "lines 1 to 2: the trace has no capacity"),
        ("0\n0\n", "line 2: a trace has to end after 0 ms"),
        ("a title\ntime,rate\n0,1\n", "line 2: the unit of 'rate' is ambiguous"),
        ("time,rate MB/s\n0,1\n", "line 1: the unit of 'rate MB/s' is ambiguous"),
        ("# kbit/s\n0 1\n", "line 1: it names a unit"),
        ('time,kbps\n0,"12,500"\n', "line 2: its mark may be"),
        ("time_s;rate_kbit\n0;1.500\n1;800\n", "line 2: its mark may be"),
        ("time_s\trate_kbit\n0\t1,500\n1\t800\n", "line 2: its mark may be"),
        ("x,KBytes\n0,150\n1,225\n", "the unit of 'KBytes' is ambiguous"),
        ("0,1\n1000,2\n2000,3\n", "its times have no unit"),
        ("time,up_mbit,down\n0,1,2\n", "the unit of 'down' is ambiguous"),
        ("0,5,1,5\n", "line 1: 4 columns need a header"),
        ("0,1\n1,2,5\n", "line 2: it has more columns"),
        ("time_s,kbit\n0,about 1\n1,2\n", "line 2: this is not a rate"),
        ("time_s\n1\n2\n", "line 1: times in seconds need a column of rates"),
        ("0,1\n1,fast\n", "line 2: this is not a rate"),
        ("1\n2.5\n", "line 2: one column is Mahimahi's format"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "trace").write_text(text)
    with pytest.raises(BadInput, match=message):
        dispatch(["run", "single_stream", "--dry-run", "--trace-down", str(tmp_path / "trace")])


@given(st.text('0123456789.,;- \n\t"#et', max_size=30))
def test_any_text_is_a_usable_trace_or_refused(text):
    try:
        trace = parse_trace(text.encode(), "down")
    except ValueError as error:
        assert "line" in str(error) or "not a table" in str(error)
    else:
        assert trace.mean_mbit > 0
        assert (numpy.diff(trace.curve, axis=0) >= 0).all()


@given(st.text("0123456789.:=+s ratedlyoug", max_size=25))
def test_a_schedule_has_one_spelling(text):
    try:
        spelt = schedule.parse(f"1s:rate=2+{text}")
    except ValueError:
        return
    assert schedule.parse(spelt) == spelt


def test_an_outage_gives_way_to_the_loss_of_the_moment():
    changes = schedule.changes("1s:outage=2s+2s:loss=5:delay=9")
    assert schedule.conditions(changes, 1, 0) == [(0, 1, 0), (1, 1, 100), (2, 9, 100), (3, 9, 5)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--link netem --jitter 5", "--link netem can't do --jitter"),
        ("--link netem --schedule 1s:loss=1", "can't do --schedule"),
        ("--loss 60 --burst 1", "can't add up"),
        ("--jitter 30", "can't exceed"),
        ("--schedule 2s:rate=1+1s:rate=2", "backwards"),
    ],
)
def test_a_link_that_cannot_be_is_refused_by_name(flags, words):
    with pytest.raises(BadInput, match=words):
        dispatch(["run", "single_stream", "--dry-run", *flags.split()])


def test_a_named_network_sets_what_the_user_does_not(capsys):
    dispatch(["run", "throughput", "--dry-run", "--network", "Wi-Fi,3G", "--delay", "7"])
    lines = {
        line.split()[0]: line.split(None, 1)[1] for line in capsys.readouterr().out.splitlines()
    }
    assert (lines["--rate"], lines["--delay"]) == ("30 Mbit/s, 1.6 Mbit/s", "7 ms")
    assert lines["throughput:"].startswith("4 cells")


@pytest.mark.parametrize("name", ["page_load", "lighthouse", "single_stream", "video"])
def test_a_named_network_has_no_loss_unless_the_user_gives_one(name):
    def losses(**flags):
        plan = make_plan([Request(find(name), values={"network": "4g", **flags})], Options())
        return {way.loss_pct for each in plan for way in Scenario.of(each.cell).directions}

    assert (losses(), losses(loss="3")) == ({0}, {3})


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ({"next-network": "5g"}, ["loss", "outage"]),
        ({"next-rate": "50"}, ["delay", "loss", "outage"]),
        ({"next-loss": "0"}, ["rate", "delay", "outage"]),
    ],
)
def test_a_schedule_does_not_undo_what_was_asked_of_the_next_link(flags, left):
    values = {"handover": "break", "schedule": "1s:rate=2:delay=9:loss=1:outage=1s", **flags}
    scenario = Scenario.of(
        make_plan([Request(find("migration"), values=values)], Options())[0].cell
    )
    assert len(scenario.down.schedule) == 4
    assert [each.setting for each in scenario.next_down.schedule] == left
