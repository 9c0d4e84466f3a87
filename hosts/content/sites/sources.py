"""Imports a folder, a HAR, a WARC or a live URL."""

import contextlib
import io
import mimetypes
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from warcio.archiveiterator import ArchiveIterator
from warcio.bufferedreaders import ChunkedDataReader

from hosts.browser.recorder import record
from hosts.content.sites import har, recording
from hosts.content.sites.recording import Exchange, replayed_url
from hosts.content.sites.secrets import values_in
from hosts.content.sites.site import Site, require_small
from quiclab.errors import BadInput

FOLDER_ORIGIN = "https://site.test"
SCREENSHOT = "recorded.png"

_TYPES = mimetypes.MimeTypes()  # Python's own table, and not this machine's
for _ending, _kind in {".woff": "font/woff", ".woff2": "font/woff2", ".webp": "image/webp"}.items():
    _TYPES.add_type(_kind, _ending)


def is_url(source: str) -> bool:
    return bool(re.match(r"https?://", source, re.IGNORECASE))


def import_site(
    source: str, folder: Path, page: str | None = None, *, insecure: bool = False
) -> Site:
    """`folder` is replaced only once the whole site is there."""
    site = Site(folder.with_name(f".{os.getpid()}.draft"))
    try:
        screenshot = None
        if is_url(source):
            data, screenshot = record(source, insecure=insecure)
            recording.build(site, _read_file(site, data, None))
        elif Path(source).is_dir():
            recording.build(site, _read_folder(Path(source), page or "index.html"))
        elif Path(source).is_file():
            require_small(Path(source).stat().st_size)
            recording.build(site, _read_file(site, Path(source).read_bytes(), page))
        else:
            raise BadInput("there is no such file or folder")
        if screenshot:
            (site.folder / SCREENSHOT).write_bytes(screenshot)
        site.save(folder)
    except (BadInput, OSError) as error:
        shown = re.sub(r"//[^/]*@", "//", source) if is_url(source) else source
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
        raise BadInput(f"{shown} can't be imported: {cause}") from None
    finally:
        if site.folder != folder:
            shutil.rmtree(site.folder, ignore_errors=True)
    return site


def _read_file(site: Site, data: bytes, page: str | None) -> list[Exchange]:
    data = recording.unpacked(data)
    if data.lstrip()[:5] == b"WARC/":
        return _page_first(_read_warc(data), page)
    if data.startswith(b"PK"):
        raise BadInput("it is a zip archive; unpack it first")
    exchanges, notes = har.read(data, page)
    site.notes += notes
    return exchanges


def _read_warc(data: bytes) -> list[Exchange]:
    exchanges = []
    by_digest: dict[str, bytes] = {}
    with contextlib.redirect_stderr(io.StringIO()):  # warcio prints its warnings
        try:
            for entry in ArchiveIterator(io.BytesIO(data)):
                if entry.rec_type not in ("response", "revisit") or not entry.http_headers:
                    continue
                headers = {name.lower(): value for name, value in entry.http_headers.headers}
                body = entry.raw_stream.read()
                if entry.raw_stream.limit:
                    raise ValueError("a record ends early")
                if "chunked" in headers.get("transfer-encoding", "").lower():
                    body = ChunkedDataReader(io.BytesIO(body)).read()
                digest = entry.rec_headers.get_header("WARC-Payload-Digest") or ""
                if entry.rec_type == "revisit":
                    body = by_digest.get(digest, b"")
                by_digest[digest] = body
                url = entry.rec_headers.get_header("WARC-Target-URI")
                status = int(entry.http_headers.get_statuscode())
                exchanges.append(
                    Exchange(
                        url,
                        "GET",
                        status,
                        headers,
                        body,
                        is_encoded=True,
                        secrets=values_in(entry.http_headers.headers),
                    )
                )
        except Exception as error:  # warcio raises plain ones too
            raise BadInput(f"its WARC records are damaged or cut short ({error})") from None
    return exchanges


def _page_first(exchanges: list[Exchange], page: str | None) -> list[Exchange]:
    """A crawl may begin with robots.txt."""
    for exchange in exchanges:
        is_document = exchange.status == 200 and "html" in exchange.headers.get("content-type", "")
        if replayed_url(exchange.url) == replayed_url(page) if page else is_document:
            return [exchange, *(each for each in exchanges if each is not exchange)]
    raise BadInput(f"it has no page {page}" if page else "it has no entries with an HTML page")


def _read_folder(folder: Path, page: str) -> Iterator[Exchange]:
    """Hidden files, which may hold secrets, and links that lead outside stay behind."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.resolve().is_relative_to(folder.resolve())
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    require_small(sum(path.stat().st_size for path in files))
    first = [path for path in files if path.relative_to(folder).as_posix().lower() == page.lower()]
    if not first:
        raise BadInput(f"it has no {page}; name the first page's file with --page")
    for path in dict.fromkeys(first + files):
        url = f"{FOLDER_ORIGIN}/" + quote(os.fsencode(path.relative_to(folder)), "/!$&'()*+,;=:@[]")
        headers = {"content-type": _TYPES.guess_type(path.name)[0] or "application/octet-stream"}
        body = path.read_bytes()
        if path.name.lower() == "index.html":
            yield Exchange(url[: -len(path.name)], headers=headers, body=body)
        yield Exchange(url, headers=headers, body=body)
