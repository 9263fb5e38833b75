"""The disk cache of compiled programs and kernels.

In come a key and a way to build. Out comes what was built, in this process or an earlier one.

An entry is a file named by a hash of all that went into it. It is built under a file lock and
begins with a checksum, so one that was cut short or damaged is built again. Where the cache cannot
be written, each process builds what it needs.
"""

import gc
import hashlib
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

Built = TypeVar("Built")
_ENTRY_NAME = re.compile(r"(program|kernel)-[0-9a-f]{32}\.pickle")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("GRAMC_CACHE") or platformdirs.user_cache_dir("gramc"))


def entries() -> list[Path]:
    """The cache's files: only those that gramc made, since the folder may be a user's own."""
    return sorted(path for path in folder().glob("*") if _ENTRY_NAME.fullmatch(path.name))


def clear() -> None:
    for entry in entries():
        entry.unlink(missing_ok=True)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """A hash of all of gramc's source, so that no upgrade meets a stale entry."""
    packages = Path(__file__).parents[1], Path(gramc_compiler.__file__).parent
    sources = (path for each in packages for path in sorted(each.rglob("*.*")))
    code = b"".join(path.read_bytes() for path in sources if path.suffix in (".py", ".lark"))
    return digest(sys.version, hashlib.sha256(code).digest())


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
                held.enter_context(filelock.FileLock(entry.parent / "locks" / entry.stem))
            content = _sound_content(entry)
        if content:
            built: Built = pickle.loads(content)
            return built
        with _no_garbage_collection():
            built = build()
        content = pickle.dumps(built)
        with suppress(OSError):
            entry.write_bytes(hashlib.sha256(content).digest() + content)
        return built
