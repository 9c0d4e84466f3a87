"""Seeded text files."""

import hashlib
import random
import string
from dataclasses import dataclass
from pathlib import Path

_ALPHABET = (string.ascii_letters + string.digits + " \n").encode()
_TO_TEXT = _ALPHABET * 4
_BLOCK_BYTES = 1 << 18


@dataclass(frozen=True)
class TextFile:
    path: str  # in a URL
    size_bytes: int
    sha256: str


def write_text(root: Path, name: str, size_bytes: int, seed: int) -> TextFile:
    generator = random.Random(f"{seed} {name}")
    digest = hashlib.sha256()
    with (root / name).open("wb") as file:
        for start in range(0, size_bytes, _BLOCK_BYTES):
            block = generator.randbytes(min(_BLOCK_BYTES, size_bytes - start)).translate(_TO_TEXT)
            digest.update(block)
            file.write(block)
    return TextFile(f"/{name}", size_bytes, digest.hexdigest())


def digest_of_start(path: Path, size_bytes: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, size_bytes, _BLOCK_BYTES):
            digest.update(file.read(min(_BLOCK_BYTES, size_bytes - start)))
    return digest.hexdigest()
