"""What every method is given, and what it gives back."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields
from gramc.measurement import Measurement
from gramc_compiler.errors import DataError, did_you_mean

SECONDS_BEFORE_A_BAR = 1.0


@dataclass(frozen=True)
class Options:
    seed: int
    threads: int
    draws: int = 1
    method: str | None = None
    sweeps: int | None = None
    start: Fields = field(default_factory=dict)  # some free fields; perhaps one for each draw
    temperature: tuple[float, ...] = (1.0,)  # several are a schedule, spread over the sweeps
    record: tuple[str, ...] = ()
    progress: bool = False
    device: str = "cpu"  # or "cuda", for the methods that move single sites
    tolerance: float | None = None  # without it, each method has its own
    loss: str | None = None  # what a fit lowers, if the run says: "likelihood", "errors" or "sites"
    deadline: float | None = None  # by `time.monotonic`, where the run was given `seconds`
    trial: bool = False  # whether its fields only serve to predict held-out data

    @property
    def iterative(self) -> bool:
        """Whether it steers or watches sweeps, of which an exact method makes none."""
        return bool(self.sweeps or self.start or self.record or len(self.temperature) > 1)

    def within_share(self, share: float) -> "Options":
        """For a part of the run, which may take that share of the time that is left."""
        if self.deadline is None:
            return self
        return replace(self, deadline=(now := time.monotonic()) + share * (self.deadline - now))

    def out_of_time(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def key(self, *purpose: int) -> np.uint64:
        """A key for random streams, of its own for each purpose."""
        seeds = np.random.SeedSequence([self.seed, *purpose])
        return np.uint64(seeds.generate_state(1, np.uint64)[0])


def seed_of(seed: int, number: int) -> int:
    """The seed for the draws of one of several data sets. The first has the seed itself."""
    words = np.random.SeedSequence(int(seed), spawn_key=(number,)).generate_state(1, np.uint64)
    return int(words[0] >> 1) if number else seed


def require_method(method: object, task: str, known: Collection[str], kind: str) -> None:
    """`kind` is what the model is made of."""
    if not isinstance(method, str) or method not in known:
        hint = did_you_mean(str(method), known) or f"It has {', '.join(known)}."
        raise DataError(f"`{task}` has no method `{method}` for {kind}. {hint}")


@dataclass
class Answer:
    method: str
    fields: Fields  # the free ones; under `sample`, with a leading axis of draws
    probabilities: dict[str, Array] = field(default_factory=dict)  # [*sites, symbol]
    approximate: bool = False
    bound: float | None = None  # on the whole energy, with its constants
    trace: dict[str, Array] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    sd: dict[str, Array] = field(default_factory=dict)  # of real fields, under `mean`
    measures: dict[str, Measurement] = field(default_factory=dict)  # under `mean`
    notes: list[str] = field(default_factory=list)  # sentences that qualify it


class Progress(Protocol):
    total: Any

    def update(self, n: float) -> object: ...


class _Silent:
    total = None

    def update(self, n: float) -> None:
        pass


@contextmanager
def progress(options: Options, total: int | None, unit: str = "sweep") -> Iterator[Progress]:
    """A bar on stderr, which appears only once a run has proved long."""
    if not options.progress:
        yield _Silent()
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, delay=SECONDS_BEFORE_A_BAR, leave=False) as bar:
        yield bar
