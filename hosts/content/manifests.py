"""Checks a ready DASH or HLS folder: every segment that its manifest names has to be there."""

import hashlib
import itertools
import math
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit
from xml.etree import ElementTree

from quiclab.errors import BadInput
from quiclab.text_files import read_text

ENDINGS = {"dash": ".mpd", "hls": ".m3u8"}
MAX_BYTES = 20_000_000  # of a manifest
MAX_SEGMENTS = 1_000_000
_ROOT = "https://origin/"

_Named = tuple[list[str], float]  # addresses, and the video's length


def find_manifest(source: Path, player: str) -> tuple[Path, str]:
    """The folder to serve, and the player's manifest in it."""
    ending = ENDINGS[player]
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    found = [path for path in files if path.suffix.lower() == ending]
    masters = [path for path in found if "#EXT-X-STREAM-INF" in _text(path)]
    if len(masters or found) != 1:
        way_out = "name the one to play" if found else "choose the other --player"
        raise BadInput(f"--video {source}: it has {len(found)} {ending} files; {way_out}")
    manifest = (masters or found)[0]
    return manifest.parent.resolve(), manifest.name


def length_of(folder: Path, manifest: str) -> tuple[float, str]:
    """In seconds, and a digest of its files' names and sizes."""
    return contents_of(folder, manifest)[:2]


def contents_of(folder: Path, manifest: str) -> tuple[float, str, dict[str, int]]:
    """As `length_of`, and each file's size by the path of its URL."""
    try:
        read = _dash if manifest.lower().endswith(".mpd") else _hls
        urls, length_s = read(folder, _ROOT + manifest.replace("%", "%25"))
        if not urls or not length_s > 0:
            raise ValueError("it names no segments, or no length")
        sizes = [(url, _file(folder, url).stat().st_size) for url in [_ROOT + manifest, *urls]]
    except (ValueError, KeyError, ArithmeticError, ElementTree.ParseError) as error:
        cause = f"it lacks the attribute {error}" if isinstance(error, KeyError) else error
        raise BadInput(f"--video {folder / manifest}: {cause}") from None
    by_path = {unquote(urlsplit(url).path): size for url, size in sizes}
    return length_s, hashlib.sha256(repr(sizes).encode()).hexdigest()[:12], by_path


def _file(folder: Path, url: str) -> Path:
    name = unquote(urlsplit(url).path).lstrip("/")
    path = folder / name
    if not url.startswith(_ROOT) or not path.resolve().is_relative_to(folder):
        raise ValueError(f"{url.removeprefix(_ROOT)} is outside its folder")
    if not path.is_file():
        raise ValueError(f"its segment {name} is missing")
    folders = [each for each in path.parents if each.is_relative_to(folder)]
    if not path.stat().st_mode & stat.S_IROTH or not all(
        e.stat().st_mode & stat.S_IXOTH for e in folders
    ):
        raise ValueError(f"nginx runs unprivileged and can't read {name}; run chmod -R a+rX on it")
    return path


def _text(path: Path) -> str:
    try:
        return read_text(path, MAX_BYTES)
    except ValueError as error:
        raise BadInput(f"--video {path}: {error}") from None


def _hls(folder: Path, url: str, *, is_master: bool = True) -> _Named:
    text = _text(_file(folder, url))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    names = [line for line in lines if not line.startswith("#")] + re.findall(
        r'[:,]URI="(.*?)"', text
    )
    urls = [urljoin(url, name) for name in names]
    if is_master:
        if "#EXT-X-STREAM-INF" not in text:
            raise ValueError("it is no master playlist, and only those tell bitrates")
        playlists = [_hls(folder, each, is_master=False) for each in urls]
        named = [each for found, _ in playlists for each in found]
        return named, max((length_s for _, length_s in playlists), default=0)
    if "#EXT-X-ENDLIST" not in text:
        raise ValueError("a playlist has no #EXT-X-ENDLIST: it is live, or cut short")
    return urls, sum(map(float, re.findall(r"#EXTINF:\s*([\d.]+)", text)))


def _dash(folder: Path, url: str) -> _Named:
    root = ElementTree.fromstring(_text(_file(folder, url)).strip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.get("type") == "dynamic":
        raise ValueError("it is live")
    periods, urls = root.findall("Period"), list[str]()
    length_s = _seconds(root.get("mediaPresentationDuration", "")) or sum(
        _seconds(period.get("duration", "")) for period in periods
    )
    starts = [_seconds(period.get("start", "")) for period in periods] + [length_s]
    for period, (start_s, end_s) in zip(periods, itertools.pairwise(starts), strict=False):
        period_s = _seconds(period.get("duration", "")) or end_s - start_s
        for group in period.findall("AdaptationSet"):
            for rung in group.findall("Representation"):
                levels, base = [root, period, group, rung], url
                for level in levels:
                    base = urljoin(base, (level.findtext("BaseURL") or "").strip())
                names = itertools.islice(_segments(levels, period_s), MAX_SEGMENTS + 1)
                urls += [urljoin(base, name) for name in names] or [base]
                if len(urls) > MAX_SEGMENTS:
                    raise ValueError(f"it names over {MAX_SEGMENTS:,} segments, which is the limit")
    return urls, length_s


def _seconds(text: str) -> float:
    days, _, rest = text.partition("T")
    units = [(days, "D", 86_400), (rest, "H", 3600), (rest, "M", 60), (rest, "S", 1)]
    return sum(
        float(n) * s for part, unit, s in units for n in re.findall(rf"([\d.]+){unit}", part)
    )


def _segments(levels: list[ElementTree.Element], period_s: float) -> Iterator[str]:
    rung = levels[-1]
    for element in rung.iterfind("SegmentList/*"):
        yield from filter(None, [element.get("media") or element.get("sourceURL")])
    templates = [each for level in levels for each in level.findall("SegmentTemplate")]
    settings = {name: value for each in templates for name, value in each.attrib.items()}
    if not settings:
        return

    def name(pattern: str, **more: int) -> str:
        values = {
            "": "$",
            "RepresentationID": rung.get("id"),
            "Bandwidth": rung.get("bandwidth"),
            **more,
        }
        field = r"\$(\w*)(?:%0(\d{1,2})d)?\$"
        return re.sub(field, lambda found: str(values[found[1]]).zfill(int(found[2] or 0)), pattern)

    if "initialization" in settings:
        yield name(settings["initialization"])
    ticks = period_s * float(settings.get("timescale", 1))
    steps = [dict(each.attrib) for template in templates for each in template.iter("S")]
    number, at = int(settings.get("startNumber", 1)), 0
    for step in steps or [{"d": settings["duration"], "r": "-1"}]:
        at, length, repeats = int(step.get("t", at)), float(step["d"]), int(step.get("r", 0))
        # A last sliver of a segment is usually rounding.
        for _ in range(repeats + 1 if repeats >= 0 else math.ceil((ticks - at) / length - 0.05)):
            yield name(settings["media"], Number=number, Time=at)
            number, at = number + 1, at + int(length)
