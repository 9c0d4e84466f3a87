"""Opens a capture or a log, whatever it is called."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, cast

from analysis.captures import containers, events
from analysis.captures.contents import Contents, Unreadable
from analysis.captures.frames import Sorter
from analysis.captures.netlog import read_netlog
from analysis.captures.qlog import read_qlog
from analysis.explain.reading.keys import Secrets, read_key_log
from quiclab.errors import BadInput
from quiclab.text_files import decode, read_text
from quiclab.units import counted

KINDS = "a pcap, a pcapng, a qlog or Chrome's netlog"
_MOST_KEY_BYTES = 500_000_000
_HEAD_BYTES = 1 << 16
_FAILURES = OSError, EOFError, zlib.error


class NoCapture(BadInput):
    pass


def read_keys(path: Path | None) -> dict[bytes, Secrets]:
    try:
        found = read_key_log(read_text(path, _MOST_KEY_BYTES)) if path else {}
    except ValueError as error:
        raise BadInput(f"--keys {path}: {error}") from None
    if path and not found:
        raise BadInput(
            f"--keys {path}: it has no TLS secrets; give the file that SSLKEYLOGFILE named"
        )
    return found


def read_file(path: Path, key_log: dict[bytes, Secrets]) -> Contents:
    try:
        with io.BufferedReader(io.FileIO(path), _HEAD_BYTES) as file:
            return read_stream(file, key_log)
    except NoCapture:
        raise NoCapture(f"{path} is not {KINDS}") from None
    except _FAILURES as error:
        raise BadInput(
            f"{path} can't be read: {getattr(error, 'strerror', None) or error}"
        ) from None


def read_stream(file: "io.BufferedReader[Any]", key_log: dict[bytes, Secrets]) -> Contents:
    """Of a cut or damaged file, it gives what could be read, with a note."""
    head, stream = file.peek(_HEAD_BYTES), file
    if head.startswith(b"\x1f\x8b"):
        head = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, _HEAD_BYTES)
        stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=file))
    if head.startswith(codecs.BOM_UTF8):
        head = head[len(stream.read(len(codecs.BOM_UTF8))) :]
    contents, read = _reader(head, stream, dict(key_log))
    try:
        read()
    except (Unreadable, *_FAILURES) as error:
        why = error if isinstance(error, Unreadable) else "its compression is damaged or cut short"
        contents.notes.append(
            f"Only {counted(len(contents.moments), 'packet')} could be read: {why}."
        )
    return contents


def _reader(
    head: bytes, file: IO[bytes], key_log: dict[bytes, Secrets]
) -> tuple[Contents, Callable[[], None]]:
    def take_keys(text: bytes) -> None:
        for name, secrets in read_key_log(decode(text)).items():
            key_log[name] = key_log.get(name, {}) | secrets

    if containers.is_pcap(head):
        contents, frames = Contents("pcap"), containers.pcap_frames(file)
        return contents, lambda: Sorter(contents, key_log).read(frames)
    if head.startswith(containers.PCAPNG_MAGIC):
        contents, frames = Contents("pcapng"), containers.pcapng_frames(file, take_keys)
        return contents, lambda: Sorter(contents, key_log).read(frames)
    if head.lstrip()[:1] not in (b"{", events.SEPARATOR):
        raise NoCapture
    if b'"constants"' in head[:100]:
        contents = Contents("netlog")
        return contents, lambda: read_netlog(events.of_json(file, ""), contents)
    if b'"traces"' in head:
        logged = events.of_json(file, "traces.item")
    elif b'"trace"' in head:
        logged = events.of_sequence(file)
    else:
        raise NoCapture
    contents = Contents("qlog")
    return contents, lambda: read_qlog(logged, contents)
