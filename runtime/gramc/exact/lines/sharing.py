"""Work for a team of threads, which can be interrupted.

An iterator of short steps goes in for each thread, and all are run to their end.
"""

from collections.abc import Iterator, Sequence

from gramc.backend.arrays import Array
from gramc.backend.threads import run_team


def share(work: Sequence[Iterator[object]]) -> None:
    """Exhausts each on a thread. A failure, or Ctrl-C, stops all after their present step."""
    stop = False

    def attend(member: int, barrier: Array) -> None:
        nonlocal stop
        try:
            for _ in work[member]:
                if stop:
                    return
        except BaseException:
            stop = True
            raise

    run_team(attend, len(work))
