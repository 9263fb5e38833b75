"""The disk cache of compiled programs and kernels.

An entry is a file named by a hash of all that went into it. It is built under a file lock and
begins with a checksum, so one that was cut short or damaged is built again. Where the cache cannot
be written, each process builds what it needs.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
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
    """Only files that gramc made, since the cache may have been pointed at a user's own folder."""
    return sorted(path for path in folder().glob("*") if _ENTRY_NAME.fullmatch(path.name))


def clear() -> None:
    for entry in entries():
        entry.unlink(missing_ok=True)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """Changes with any of gramc's source, so that no upgrade meets a stale entry."""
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


def _on_a_roomy_stack(build: Callable[[], Built]) -> Built:
    """CPython maps and unmaps a block of its stack each time that calls cross the block's end,
    which costs a compiler a sixth of its time. One huge frame makes it map a block that lasts."""
    return build()


_on_a_roomy_stack.__code__ = _on_a_roomy_stack.__code__.replace(co_stacksize=2**16)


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
        built = _on_a_roomy_stack(build)
        content = pickle.dumps(built)
        with suppress(OSError):
            entry.write_bytes(hashlib.sha256(content).digest() + content)
        return built
