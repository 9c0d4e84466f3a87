"""An import agrees with its recording, or says where it doesn't."""

import io
import json
import zipfile

import pytest
from warcio import StatusAndHeaders, WARCWriter

from cli.main import dispatch
from hosts.content.sites.ledger import Change
from hosts.content.sites.sources import import_site
from quiclab.errors import BadInput
from tests.sites import entry, write_har

PAGE = "https://a.test/"


def imported(folder, *entries):
    return import_site(str(write_har(folder, *entries)), folder / "site")


def sized(recorded, size):
    recorded["response"]["content"]["size"] = size
    return recorded


@pytest.mark.parametrize("mark", [{"_fromCache": "memory"}, {}])
def test_a_cache_hit_is_no_download(tmp_path, mark):
    first, again = (entry(f"{PAGE}a.png", size=size, at=1) for size in (100_000, 0))
    found = imported(tmp_path, entry(PAGE, size=1000), first, sized(again, 100_000) | mark)
    assert (len(found.resources), found.size_bytes) == (2, 101_000)
    assert found.changes[Change.CACHED] == [f"{PAGE}a.png"]


@pytest.mark.parametrize("text", ["[scrubbed]", "x" * 2**20], ids=["scrubbed", "cut"])
def test_a_body_that_is_not_whole_keeps_its_size(tmp_path, text):
    script = sized(entry(f"{PAGE}a.js", text, size=2_000_000, at=1), 2_000_000)
    found = imported(tmp_path, entry(PAGE, "<p>", size=3), script)
    assert (found.has_bodies, found.size_bytes) == (False, 2_000_003)
    assert found.changes[Change.CUT] == [f"{PAGE}a.js"]


def test_what_has_neither_body_nor_size_is_named(tmp_path):
    picture = entry(f"{PAGE}a.png", size=-1, at=1)
    found = imported(tmp_path, entry(PAGE, "<img src=a.png>"), picture)
    assert any(each.startswith("Warning") and "a.png" in each for each in found.notes)


def test_a_repeated_header_keeps_all_its_values(tmp_path):
    page = entry(PAGE, "<p>")
    values = ("public", "max-age=60")
    page["response"]["headers"] = [{"name": "Cache-Control", "value": each} for each in values]
    assert imported(tmp_path, page).resources[0].headers["cache-control"] == "public, max-age=60"


def test_freshness_counts_from_the_responses_own_date(tmp_path):
    day = "Wed, 01 Jan 2020 {}:00:00 GMT".format
    headers = {"Date": day(10), "Expires": day(12), "Last-Modified": day("09")}
    (page,) = imported(tmp_path, entry(PAGE, "<p>", headers=headers)).resources
    assert page.dates == {"expires": 7200, "last-modified": -3600}


def test_lighthouse_plans_no_trial_for_a_page_that_cannot_render(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("QUICLAB_SITES", str(tmp_path / "sites"))
    recording = write_har(tmp_path, entry(PAGE, size=500))
    dispatch(["run", "lighthouse", "--dry-run", "--site", str(recording)])
    assert "without bodies shows Lighthouse nothing\n0 trials to run" in capsys.readouterr().out


def warc(*records):
    """Each record is its kind, its path, its first line and its body; or a body's length."""
    file = io.BytesIO()
    writer = WARCWriter(file, gzip=False)
    for kind, path, line, body in records:
        is_absent = isinstance(body, int)
        fields = [("Content-Type", "text/html" if not path else "image/png")]
        fields += [("Content-Length", str(body if is_absent else len(body)))]
        http = StatusAndHeaders(line, fields, "HTTP/1.1", is_http_request=kind == "request")
        if is_absent:
            when = "2020-01-01T00:00:00Z"
            record = writer.create_revisit_record(PAGE + path, "sha1:A", PAGE + path, when, http)
        else:
            record = writer.create_warc_record(
                PAGE + path, kind, io.BytesIO(body), http_headers=http
            )
        writer.write_record(record)
    return file.getvalue()


FRONT = ("response", "", "200 OK", b"<img src=a.png>")


def from_bytes(folder, data):
    (folder / "archive").write_bytes(data)
    return import_site(str(folder / "archive"), folder / "site")


def test_a_revisit_without_its_original_keeps_its_size(tmp_path):
    found = from_bytes(tmp_path, warc(FRONT, ("revisit", "a.png", "200 OK", 200_000)))
    assert found.size_bytes == 200_000 + len(FRONT[3])
    assert found.changes[Change.PADDED] == [f"{PAGE}a.png"]


def test_a_post_stays_a_post(tmp_path):
    asked = ("request", "api", "POST /api HTTP/1.1", b"q=1")
    found = from_bytes(tmp_path, warc(FRONT, ("response", "api", "200 OK", b"{}"), asked))
    assert [each.method for each in found.resources] == ["GET", "POST"]


def test_a_wacz_is_read_as_it_was_saved(tmp_path):
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w") as archive:
        archive.writestr("archive/data.warc", warc(("response", "a.png", "200 OK", b"xy"), FRONT))
        archive.writestr("pages/pages.jsonl", '{"id": "pages"}\n' + json.dumps({"url": PAGE}))
    found = from_bytes(tmp_path, package.getvalue())
    assert (found.start_url, found.size_bytes) == (PAGE, len(FRONT[3]) + 2)
    with pytest.raises(BadInput, match="cut short"):
        from_bytes(tmp_path, package.getvalue()[:-30])


def test_a_large_gap_is_a_warning(tmp_path):
    before = entry(f"{PAGE}early.png", size=90_000)
    found = imported(tmp_path, before, entry(PAGE, size=10_000, at=1))
    (note,) = (each for each in found.notes if each.startswith("Warning"))
    assert "2 requests with 100,000 bytes of bodies, and replays 1 with 10,000" in note
