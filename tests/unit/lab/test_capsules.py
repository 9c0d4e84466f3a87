"""The MASQUE parsers. benchmarks/fuzz.py runs the same properties under atheris."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.workloads.fuzz import check_any_input
from hosts.masque.capsules import CapsuleReader, Malformed, capsule, unwrap, wrap
from hosts.masque.targets import WELL_KNOWN_PATH, Target, Template, target_in

KINDS = st.sampled_from([0, 0, 0x17, 0x29 * 1000 + 0x17, 2**62 - 1])
TEMPLATE = Template.parse(f"https://proxy{WELL_KNOWN_PATH}")


@given(st.lists(st.tuples(KINDS, st.binary(max_size=90))), st.integers(1, 40))
def test_capsules_split_anywhere_and_unknown_ones_are_skipped(capsules, step):
    data = b"".join(capsule(kind, wrap(payload)) for kind, payload in capsules)
    reader = CapsuleReader()
    found = [each for at in range(0, len(data), step) for each in reader.feed(data[at : at + step])]
    assert found == [payload for kind, payload in capsules if kind == 0]
    assert reader.feed(b"", is_last=True) == []


@given(st.binary(max_size=200))
def test_any_bytes_are_parsed_or_refused_alike_however_they_are_split(data):
    check_any_input(data)


def test_a_huge_unknown_capsule_is_not_held():
    reader = CapsuleReader()
    reader.feed(b"\x17\xbf\xff\xff\xff")
    assert reader.feed(bytes(1 << 20)) == []
    assert not reader._held


def test_integers_need_not_be_short():
    assert CapsuleReader().feed(b"\x40\x00\x80\x00\x00\x03\x40\x00x") == [b"x"]


def test_the_largest_payload_is_65527_bytes():
    assert unwrap(wrap(bytes(65_527))) == bytes(65_527)
    with pytest.raises(Malformed):
        unwrap(wrap(bytes(65_528)))


@given(st.ip_addresses().map(str) | st.just("a-b.example"), st.integers(1, 65_535))
def test_the_proxy_reads_the_target_that_the_client_wrote(host, port):
    path = TEMPLATE.expand(Target(host, port))
    assert ":" not in path
    assert target_in(path) == (host, port)


def test_templates_expand_queries():
    template = Template.parse("https://p.example:4443/masque{?target_host,target_port,other}")
    assert template.proxy == ("p.example", 4443)
    assert template.expand(Target("::1", 53)) == "/masque?target_host=%3A%3A1&target_port=53"


@pytest.mark.parametrize(
    "text",
    [
        "/{target_host}/{target_port}/",
        "https:///{target_host}/{target_port}/",
        "https://p{?target_host,target_port}",
        "https://{target_host}/{target_port}/",
        "https://p/{target_host}/",
        "https://p/é/{target_host}/{target_port}/",
        "https://p/ {target_host}/{target_port}/",
        "https://p/{target_host:3}/{target_port*}/",
        *(f"https://p/{{{operator}target_host}}/{{target_port}}/" for operator in "+#./;"),
    ],
)
def test_a_template_that_breaks_a_rule_is_refused(text):
    with pytest.raises(ValueError, match="a template"):
        Template.parse(text)
