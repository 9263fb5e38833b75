"""The disk cache of compiled programs and kernels.

In come a key and a way to build. Out comes what was built, in this process or an earlier one.

An entry is a file named by a hash of all that went into it. It is built under a file lock and
begins with a checksum, so one that was cut short or damaged is built again. Where the cache cannot
be written, each process builds what it needs.

Using an entry sets its date. A process that adds one drops the oldest past the size limit, with no
lock: an entry is read whole, and whoever finds it gone builds it again.
"""

import gc
import hashlib
import itertools
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

import platformdirs

import gramc_compiler
from gramc_compiler.errors import DataError

Built = TypeVar("Built")
DEFAULT_MEGABYTES = 500
_ENTRY_NAME = re.compile(r"(program|kernel)-[0-9a-f]{32}\.pickle")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("GRAMC_CACHE") or platformdirs.user_cache_dir("gramc"))


def entries() -> list[Path]:
    """The cache's files: only those that gramc made, since the folder may be a user's own."""
    return sorted(path for path in folder().glob("*") if _ENTRY_NAME.fullmatch(path.name))


def size_limit() -> int:
    """In bytes."""
    text = os.environ.get("GRAMC_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise DataError(f"GRAMC_CACHE_MB must be a whole number of megabytes, not `{text}`")
    return int(text) * 10**6


def sizes() -> dict[Path, int]:
    """Each entry's bytes, from the one that was used last. Other processes may be dropping some."""
    states = {}
    for entry in entries():
        with suppress(FileNotFoundError):
            states[entry] = entry.stat()
    return {e: states[e].st_size for e in sorted(states, key=lambda e: -states[e].st_mtime_ns)}


def _drop(entry: Path) -> None:
    entry.unlink(missing_ok=True)
    _lock_of(entry).unlink(missing_ok=True)


def _lock_of(entry: Path) -> Path:
    return entry.parent / "locks" / entry.stem


def _drop_least_used(limit: int) -> None:
    held = sizes()
    for entry, total in zip(held, itertools.accumulate(held.values()), strict=True):
        if total > limit:
            with suppress(OSError):
                _drop(entry)


def clear() -> None:
    for entry in entries():
        _drop(entry)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """Of gramc's source and Python's version, so that no upgrade meets a stale entry."""
    return digest(sys.version, source_digest())


@cache
def source_digest() -> str:
    packages = Path(__file__).parents[1], Path(gramc_compiler.__file__).parent
    sources = (path for each in packages for path in sorted(each.rglob("*.*")))
    code = b"".join(path.read_bytes() for path in sources if path.suffix in (".py", ".lark"))
    return hashlib.sha256(code).hexdigest()


def _sound_content(entry: Path) -> bytes | None:
    with suppress(OSError):
        stored = entry.read_bytes()
        if stored[:_CHECKSUM_BYTES] == hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest():
            return stored[_CHECKSUM_BYTES:]
    return None


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A compile makes many objects that last, which each collection would search again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # else the caller has a plan of its own
            # Thawed objects join the oldest generation, and so skip the young ones' searches.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def remembered(
    kind: Literal["program", "kernel"], key: object, build: Callable[[], Built]
) -> Built:
    """What was built for `key`, in this process or an earlier one."""
    entry = folder() / f"{kind}-{digest(code_digest(), key)}.pickle"
    with ExitStack() as held:
        if not (content := _sound_content(entry)):
            import filelock

            # One lock for many entries would make them wait for each other's compiles.
            with suppress(OSError):
                held.enter_context(filelock.FileLock(_lock_of(entry)))
            content = _sound_content(entry)
        if content:
            with suppress(OSError):
                os.utime(entry)
            built: Built = pickle.loads(content)
            return built
        limit = size_limit()
        with _no_garbage_collection():
            built = build()
        content = pickle.dumps(built)
        with suppress(OSError):
            entry.write_bytes(hashlib.sha256(content).digest() + content)
        _drop_least_used(limit)
        return built
