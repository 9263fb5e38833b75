"""The limits of a container or a batch job, as Linux's control groups of either version give them.

Out come a share of processors and a number of bytes, each infinite where there is no limit.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

ROOT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@cache
def processor_quota() -> float:
    found = [
        *_numbers("", "cpu.max"),
        *_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min((quota / period for quota, period in found if quota > 0), default=math.inf)


def memory_quota() -> float:
    found = [*_numbers("", "memory.max"), *_numbers("memory", "memory.limit_in_bytes")]
    return min((limit for (limit,) in found), default=math.inf)


def _numbers(controller: str, *files: str) -> Iterator[list[int]]:
    """From the process's own group and each one above it, all of which bind it. Version 2 has no
    folders for controllers, and writes "max" for no limit."""
    own = PurePosixPath("/")
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = PurePosixPath(path) if controller in controllers.split(",") else own
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):
            folder = ROOT / controller / group.relative_to("/")
            yield [int(word) for name in files for word in (folder / name).read_text().split()]
