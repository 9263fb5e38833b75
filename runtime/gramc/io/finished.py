"""The record, in a folder of results, of what they were made from. A rerun goes by it.

In come digests of the settings and the files. Out comes whether the folder is still up to date.
"""

import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from gramc.io.atomic import write_bytes

RECORD = ".finished"


def mark_finished(folder: Path, settings: str, read: dict[str, str], written: list[Path]) -> None:
    """Writes the record. `read` holds the inputs' digests, from before the work."""
    own = {path.name: _digest(path) for path in written}
    write_bytes(folder / RECORD, json.dumps({"settings": settings, "files": read | own}).encode())


def is_finished(folder: Path, settings: str) -> bool:
    """Whether these settings made the folder, and no input or result has changed since."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return record["settings"] == settings and all(
            _digest(folder / name) == digest for name, digest in record["files"].items()
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def digests(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path.absolute()): _digest(path) for path in paths}


def _digest(path: Path) -> str:
    if path.is_dir():  # a Zarr
        files = sorted(each for each in path.rglob("*") if each.is_file())
        listing = [(each.relative_to(path).as_posix(), _digest(each)) for each in files]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    state = path.stat()
    return _hashed(path.absolute(), (state.st_ino, state.st_size, state.st_ctime_ns))


@lru_cache(maxsize=256)
def _hashed(path: Path, state: tuple[int, ...]) -> str:
    """A file's hash, kept so that a table of a thousand scenes is hashed once."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
