"""Atomic writing: a file appears whole or not at all, and never replaces an input.

In comes a path. Out comes a stream, whose bytes take that name when it closes.
"""

import os
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gramc_compiler.errors import DataError

PARTIAL = ".gramc-*.partial"
SECONDS_TO_ABANDON = 600  # since it last grew, after which a partial file has no living writer
OPEN_FILES = Path("/proc/self/fd")


def check_writable(outputs: Collection[Path], inputs: Collection[Path]) -> None:
    """Refuses paths that cannot be written or are inputs, before any work is spent. It also
    clears their folders of what killed writers left."""
    for folder in {output.parent for output in outputs}:
        _remove_abandoned(folder)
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
    with named_in_errors(path):
        if _is_device(path):
            with path.open("wb") as stream:
                yield stream
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = partial_path(path.parent)
        try:
            with open(partial, "wb", opener=_nameless) as stream:
                yield stream
                stream.flush()
                if not partial.exists():
                    os.link(OPEN_FILES / str(stream.fileno()), partial, src_dir_fd=stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def partial_path(folder: Path) -> Path:
    return folder / PARTIAL.replace("*", secrets.token_hex(8))


def _nameless(path: str, flags: int) -> int:
    """Opens a file that vanishes if the process is killed, on systems that have such files."""
    if hasattr(os, "O_TMPFILE") and OPEN_FILES.exists():
        with suppress(OSError):
            return os.open(os.path.dirname(path), os.O_TMPFILE | os.O_WRONLY, 0o666)
    return os.open(path, flags, 0o666)


def _remove_abandoned(folder: Path) -> None:
    for partial in folder.glob(PARTIAL):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > SECONDS_TO_ABANDON:
                partial.unlink()


@contextmanager
def named_in_errors(path: Path) -> Iterator[None]:
    """A write that fails, as on a full disk, does not say where."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or f"it could not be written whole ({error})"
        raise OSError(error.errno, cause, str(path)) from error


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
