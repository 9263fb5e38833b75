"""Shares pieces of work among threads: a function and its pieces in, the results in order out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from gramc.backend.threads import run_team

Piece = TypeVar("Piece")
Done = TypeVar("Done")
_THREADS = ContextVar("threads", default=1)  # a new thread has the default, so teams never nest


@contextmanager
def team_of(threads: int) -> Iterator[None]:
    """Lets the work within be shared among so many threads."""
    token = _THREADS.set(threads)
    try:
        yield
    finally:
        _THREADS.reset(token)


def pieces(count: int, size: int) -> list[tuple[int, int]]:
    """Ranges of about a size. They do not depend on the threads, and so neither does a result."""
    return [(low, min(low + size, count)) for low in range(0, count, size)]


def shared_out(work: Callable[[Piece], Done], every: Sequence[Piece]) -> list[Done]:
    if (members := min(_THREADS.get(), len(every))) < 2:
        return list(map(work, every))
    done: list[Any] = [None] * len(every)
    turns = iter(range(len(every)))

    def attend(member: int, barrier: object) -> None:
        for turn in turns:
            done[turn] = work(every[turn])

    with team_of(1):
        run_team(attend, members)
    return done
