"""Threads that each work through their own list of short tasks."""

from collections.abc import Callable, Iterable, Sequence

from gramc.problem import Array
from gramc.simd.team import run_team


def share(work: Sequence[Iterable[Callable[[], object]]]) -> None:
    """A failure, or Ctrl-C, stops them all after their present task."""
    stop = False

    def attend(member: int, barrier: Array) -> None:
        nonlocal stop
        try:
            for task in work[member]:
                if stop:
                    return
                task()
        except BaseException:
            stop = True
            raise

    run_team(attend, len(work))
