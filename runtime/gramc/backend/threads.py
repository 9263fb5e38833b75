"""Threads that run one kernel together, and the barrier at which they meet inside it.

In comes a function of a member's number. It has run on every member when `run_team` returns.

They are plain Python threads, kept between calls. Unlike numba's own threading layers, those
survive a fork and may be used from several threads at once.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from gramc.backend.cgroups import processor_quota
from gramc.backend.jit import inlined, primitive
from gramc.backend.numba_internals import (
    array_parts,
)
from gramc.backend.simd.vector import INT32, call_llvm

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SPINS_BEFORE_YIELDING = 2000

Jobs = SimpleQueue[tuple[Callable[[], None], SimpleQueue[None]]]
_idle: list[Jobs] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # a child has none of its parent's threads


def available_threads() -> int:
    """Threads spin at barriers, so any beyond a container's quota would use it up for the rest."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(cores or 1, processor_quota())))


def _serve(jobs: Jobs) -> None:
    while True:
        job, finished = jobs.get()
        job()
        del job  # which holds the arrays
        _idle.append(jobs)
        finished.put(None)


def _idle_thread() -> Jobs:
    """Threads are kept, since starting one takes as long as many a kernel does."""
    try:
        return _idle.pop()
    except IndexError:
        jobs: Jobs = SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), daemon=True).start()
        return jobs


def run_team(work: Callable[[int, NDArray[np.int64]], object], members: int) -> None:
    """Calls `work(member, barrier)` on `members` threads, of which this one is the first."""
    barrier = np.zeros(16, np.int64)[8:]  # a cache line of its own
    failures: list[BaseException] = []

    def attend(member: int) -> None:
        try:
            work(member, barrier)
        except BaseException as failure:
            failures.append(failure)
            barrier[0] = 2**62  # opens every barrier, so that nobody waits for this member

    finished: SimpleQueue[None] = SimpleQueue()
    try:
        for member in range(1, members):
            _idle_thread().put((partial(attend, member), finished))
        attend(0)
        for _ in range(1, members):
            finished.get()
    finally:
        barrier[0] = 2**62
    if failures:
        raise failures[0]


@primitive
def _arrive(typing: Any, barrier: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = array_parts(context, builder, barrier, values[0]).data
        return builder.atomic_rmw("add", counter, counter.type.pointee(1), "acq_rel")

    return types.int64(barrier), generate


@primitive
def _arrivals(typing: Any, barrier: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = array_parts(context, builder, barrier, values[0]).data
        return builder.load_atomic(counter, "acquire", 8)

    return types.int64(barrier), generate


@primitive
def _give_way(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        call_llvm(builder, _YIELD, INT32)

    return types.void(), generate


@inlined
def meet(barrier: NDArray[np.int64], members: int) -> None:
    """Waits until all members have come here, and makes their writes visible."""
    if members > 1:
        everyone = (_arrive(barrier) // members + 1) * members
        spins = 0
        while _arrivals(barrier) < everyone:
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                _give_way()
