"""Users' text files, as editors really save them."""

import codecs
import re
from pathlib import Path


class NotText(ValueError):
    def __init__(self, line: int) -> None:
        super().__init__("this is not UTF-8; save the file as UTF-8")
        self.line = line


def read_text(path: Path, most_bytes: int, *, is_strict: bool = False) -> str:
    """With plain line ends. Raises ValueError; if strict, also for bytes that are no text."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise ValueError(f"it can't be read: {error.strerror}") from None
    if len(data) > most_bytes:
        raise ValueError(f"it is larger than {most_bytes / 1e6:g} MB, which is the limit")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    errors = "strict" if is_strict else "replace"
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig", errors)
    except UnicodeDecodeError as error:
        raise NotText(data[: error.start].count(b"\n") + 1) from None
    return re.sub(r"\r\n?", "\n", text)
