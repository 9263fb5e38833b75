"""What a task returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gramc.backend.arrays import Array
from gramc.measurement import Measurement
from gramc_compiler.errors import did_you_mean
from gramc_compiler.ir.program import Field


def first_draw(array: Array, rank: int = 1) -> Array:
    """Of an array on `rank` axes, which may have a leading one of draws."""
    return array[0] if array.ndim > rank else array


def heading(task: str, method: str, approximate: bool, seed: int | None) -> str:
    seeded = "" if seed is None else f", seed {seed}"
    return f"{task} by {method}{' (approximate)' * approximate}{seeded}"


@dataclass(eq=False, repr=False)
class Result(Mapping[str, Array]):
    """Fields and `let`s by name; under `simulate`, the observations too.

    Arrays hold integer symbols as their values and named symbols as their positions. Under `sample`
    each array, and `energy` and each of `terms`, has a leading axis of draws.
    """

    task: str
    method: str
    arrays: Mapping[str, Array]
    fields: dict[str, Field]
    energy: Any = None
    terms: Mapping[str, Any] = field(default_factory=dict)
    bound: float | None = None
    value: Any = None  # the one number that `capacity`, `evidence` or `count` gives
    error: Any = None
    log_likelihood: float | None = None
    gradient: dict[str, Any] = field(default_factory=dict)  # of `log_z`, by params and inputs
    likelihood_gradient: dict[str, Any] = field(default_factory=dict)
    broken: str | None = None  # under `score`, the first hard rule that is broken, and where
    approximate: bool = False
    seed: int | None = None
    params: dict[str, Any] = field(default_factory=dict)
    standard_errors: dict[str, Any] = field(default_factory=dict)  # of fitted params, if few
    multipliers: dict[str, float] = field(default_factory=dict)  # one for each `expect`
    probabilities: dict[str, Array] = field(default_factory=dict)
    sd: dict[str, Array] = field(default_factory=dict)  # of real fields, under `mean`
    trace: dict[str, Array] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)  # plain JSON values
    measures: dict[str, Measurement] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # whatever qualifies it, in plain words
    timings: dict[str, float] = field(default_factory=dict)  # seconds
    draw: Callable[["Result"], bytes | None] | None = None  # as a PNG, beside the run's data

    @property
    def log_z(self) -> float | None:
        return self.value if self.task == "evidence" else None

    @property
    def count(self) -> int | None:
        return self.value if self.task == "count" else None

    def __getitem__(self, name: str) -> Array:
        if name not in self.arrays:
            raise KeyError(f"the result has no `{name}`. {did_you_mean(name, self) or ''}".strip())
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return f"<Result of {self.task} by {self.method}: {', '.join(self)}>"

    def _repr_png_(self) -> bytes | None:
        """The picture that `-o` writes, for a notebook."""
        return self.draw(self) if self.draw else None
