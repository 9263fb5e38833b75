"""Atomic writing: a file appears whole or not at all, and never replaces an input.

In comes a path. Out comes a stream, whose bytes take that name when it closes.
"""

import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gramc_compiler.errors import DataError


def check_writable(outputs: Iterable[Path], inputs: Collection[Path]) -> None:
    """Refuses paths that cannot be written or are inputs, before any work is spent."""
    taken = {_identity(path) for path in inputs if path.exists()}
    for output in outputs:
        if output.is_dir():
            raise DataError(f"{output} cannot be written, since it is a folder")
        if output.is_file() and _identity(output) in taken:
            raise DataError(f"{output} is an input, and would be overwritten. Choose another -o.")
        folder = next(parent for parent in output.absolute().parents if parent.exists())
        if not folder.is_dir():
            raise DataError(f"{output} cannot be written, since {folder} is not a folder")
        if not _is_device(output) and not os.access(folder, os.W_OK | os.X_OK):
            raise DataError(f"{output} cannot be written, since {folder} is read-only")


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    if _is_device(path):
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".gramc-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with writing(path) as stream:
        stream.write(data)


def _identity(path: Path) -> tuple[int, int]:
    """A key that is the same for every name and link of one file."""
    state = path.stat()
    return state.st_dev, state.st_ino


def _is_device(path: Path) -> bool:
    """Whether this is a device or a pipe, which must be written to and not replaced."""
    return path.exists() and not path.is_file()
