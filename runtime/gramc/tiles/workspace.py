"""The hidden folder in which a tiled run keeps what it has done, so that a killed run resumes.

In come steps, each a call for every tile. Out come their records, from this run or an earlier one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.cache import digest
from gramc.io import archives, zarrs
from gramc.io.atomic import named_in_errors, writing

Record = dict[str, Array]
Piece = TypeVar("Piece", bound=tuple[int, ...])
# Runs the named calls, on whatever workers there are, and raises if one fails.
Spread = Callable[[Mapping[str, Callable[[], None]]], None]


@dataclass(frozen=True)
class Workspace:
    """Its folder is named for all that decides the result, so whatever is in it holds."""

    folder: Path
    spread: Spread

    def each(
        self, step: str, call: Callable[[Piece], Record], pieces: Iterable[Piece]
    ) -> dict[Piece, Record]:
        return self.run(step, {piece: partial(call, piece) for piece in pieces})

    def run(self, step: str, calls: Mapping[Piece, Callable[[], Record]]) -> dict[Piece, Record]:
        """A record is written last, so a call that was cut short is made again."""
        paths = {piece: self._record(step, piece) for piece in calls}
        wanted = [piece for piece, path in paths.items() if not path.exists()]
        self.spread({f"{step} {list(p)}": partial(_recorded, paths[p], calls[p]) for p in wanted})
        return {piece: _read(path) for piece, path in paths.items()}

    def once(self, step: str, call: Callable[[], Record]) -> Record:
        """The same for one call, which this process makes."""
        if not (path := self._record(step, ())).exists():
            _recorded(path, call)
        return _read(path)

    def array(self, name: str, shape: Sequence[int], chunks: Sequence[int], dtype: Any) -> Any:
        """An array on the disk, which workers may write to in whole chunks."""
        return zarrs.opened_to_write(self.path_of(name), shape, chunks, dtype)

    def path_of(self, array: str) -> Path:
        return self.folder / (self.stem(array) + zarrs.SUFFIX)

    @staticmethod
    def stem(name: str) -> str:
        """For a file. A model's names may differ only in case, and a sum's is any text."""
        return digest(name)[:16]

    def _record(self, step: str, piece: tuple[int, ...]) -> Path:
        return self.folder / step / f"{'-'.join(map(str, piece)) or 'all'}.npz"


def _recorded(path: Path, call: Callable[[], Record]) -> None:
    with named_in_errors(path.parents[1]):  # reads raise errors of their own, so it was a write
        record = call()
    with writing(path) as stream:
        archives.write_npz(stream, record)


def _read(path: Path) -> Record:
    with np.load(path) as archive:
        return dict(archive)
