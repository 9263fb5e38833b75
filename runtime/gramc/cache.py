"""The disk cache of compiled programs and kernels.

An entry is a folder named by a hash of all that went into it. It is built under a file lock and
then sealed with a checksum, so one that was cut short or damaged is built again. Where the cache
cannot be written, a temporary folder serves until the process ends.
"""

import atexit
import hashlib
import os
import pickle
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

Built = TypeVar("Built")
_ENTRY_NAME = re.compile(r"(program|kernel)-[0-9a-f]{32}")


def folder() -> Path:
    return Path(os.environ.get("GRAMC_CACHE") or platformdirs.user_cache_dir("gramc"))


def entries() -> list[Path]:
    """Only folders that gramc made, since the cache may have been pointed at a user's own."""
    return sorted(path for path in folder().glob("*") if _ENTRY_NAME.fullmatch(path.name))


def clear() -> None:
    for entry in entries():
        with _lock(entry):
            shutil.rmtree(entry, ignore_errors=True)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def code_digest(package: Path) -> str:
    """Changes with any source file under a folder, so that no upgrade meets a stale entry."""
    sources = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".lark"))
    return digest(sys.version, *(path.read_bytes() for path in sources))


def _lock(entry: Path) -> filelock.BaseFileLock:
    # One file for many entries would make them wait for each other's compiles.
    return filelock.FileLock(entry.parent / "locks" / entry.name)


def _checksum(entry: Path) -> bytes:
    files = sorted(path for path in entry.rglob("*") if path.is_file() and path.name != "seal")
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@cache
def _temporary_folder(process: int) -> Path:
    made = tempfile.mkdtemp(prefix="gramc-")

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # and not a child that was forked from it
            shutil.rmtree(made, ignore_errors=True)

    return Path(made)


def with_entry(name: str, use: Callable[[Path], Built]) -> Built:
    """Calls `use` with the entry's folder, which is either empty or as an earlier `use` left it."""

    def attempt(entry: Path) -> Built:
        with _lock(entry):
            seal = entry / "seal"
            if seal.is_file() and seal.read_bytes() == _checksum(entry):
                return use(entry)
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir(parents=True)
            try:
                built = use(entry)
            except BaseException:
                shutil.rmtree(entry, ignore_errors=True)
                raise
            seal.write_bytes(_checksum(entry))
            return built

    try:
        return attempt(folder() / name)
    except OSError:
        return attempt(_temporary_folder(os.getpid()) / name)


def remembered(key: object, build: Callable[[], Built]) -> Built:
    """What the compiler built for `key`, in this process or an earlier one."""
    import gramc_compiler

    def use(entry: Path) -> Built:
        stored = entry / "program.pickle"
        if stored.exists():
            found: Built = pickle.loads(stored.read_bytes())
            return found
        built = build()
        stored.write_bytes(pickle.dumps(built))
        return built

    compiler = code_digest(Path(gramc_compiler.__file__).parent)
    return with_entry(f"program-{digest(compiler, key)}", use)
