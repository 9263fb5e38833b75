"""What a task returns."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from gramc_compiler.errors import did_you_mean
from gramc_compiler.program import Field


def first_draw(array: NDArray[Any], rank: int = 1) -> NDArray[Any]:
    """Of an array on `rank` axes, which may have a leading one of draws."""
    return array[0] if array.ndim > rank else array


@dataclass(frozen=True, eq=False)
class Backdrop:
    """What a picture needs beside the result: the run's data, and what each array lies on."""

    data: Mapping[str, Any]
    axes: Mapping[str, tuple[str, ...]]
    dots: str | None = None


@dataclass(eq=False, repr=False)
class Result(Mapping[str, NDArray[Any]]):
    """Fields and `let`s by name; under `simulate`, the observations too.

    Arrays hold integer symbols as their values and named symbols as their positions. Under `sample`
    each array, and `energy` and each of `terms`, has a leading axis of draws.
    """

    task: str
    method: str
    arrays: Mapping[str, NDArray[Any]]
    fields: dict[str, Field]
    energy: Any = None
    terms: Mapping[str, Any] = field(default_factory=dict)
    bound: float | None = None
    broken: str | None = None  # under `score`, the first hard rule that is broken, and where
    approximate: bool = False
    seed: int | None = None
    params: dict[str, Any] = field(default_factory=dict)
    multipliers: dict[str, float] = field(default_factory=dict)  # one for each `expect`
    probabilities: dict[str, NDArray[Any]] = field(default_factory=dict)
    sd: dict[str, NDArray[Any]] = field(default_factory=dict)  # of real fields, under `mean`
    trace: dict[str, NDArray[Any]] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)  # plain JSON values
    timings: dict[str, float] = field(default_factory=dict)  # seconds
    backdrop: Backdrop | None = None

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.arrays:
            raise KeyError(f"the result has no `{name}`. {did_you_mean(name, self) or ''}".strip())
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return f"<Result of {self.task} by {self.method}: {', '.join(self)}>"

    def __getstate__(self) -> dict[str, Any]:
        """The data stay behind: they may be large, or hold an operator that cannot be pickled."""
        return vars(self) | {"backdrop": None}

    def _repr_png_(self) -> bytes | None:
        """The picture that `-o` writes, for a notebook."""
        from gramc.files.picture import picture

        behind = self.backdrop or Backdrop({}, {n: each.axes for n, each in self.fields.items()})
        if (drawn := picture(self, behind.data, behind.axes, behind.dots)) is None:
            return None
        drawn.save(stream := io.BytesIO(), "PNG")
        return stream.getvalue()
