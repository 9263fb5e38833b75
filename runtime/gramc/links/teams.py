"""Shares pieces of work among threads: a function and its pieces in, the results in order out."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gramc.backend.threads import run_team

Piece = TypeVar("Piece")
Done = TypeVar("Done")


def pieces(count: int, size: int) -> list[tuple[int, int]]:
    """Ranges of about a size. They do not depend on the threads, and so neither does a result."""
    return [(low, min(low + size, count)) for low in range(0, count, size)]


def shared_out(work: Callable[[Piece], Done], every: Sequence[Piece], threads: int) -> list[Done]:
    done: list[Any] = [None] * len(every)
    turns = iter(range(len(every)))

    def attend(member: int, barrier: object) -> None:
        for turn in turns:
            done[turn] = work(every[turn])

    run_team(attend, max(1, min(threads, len(every))))
    return done
