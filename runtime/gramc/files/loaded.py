"""What every reader is asked for, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from gramc_compiler.errors import DataError
from gramc_compiler.program import Symbol

Array = NDArray[Any]
Format = Literal["numpy", "png", "tiff", "nifti", "fits", "table", "words"]


@dataclass(frozen=True)
class Request:
    path: Path
    part: str | None = None  # what follows a colon: a key, an extension or columns
    axes: int | None = None  # how many the array should have, where that is known
    symbols: tuple[Symbol, ...] | None = None  # the alphabet, where a field is read

    def fault(self, message: str) -> DataError:
        return DataError(f"{self.path}: {message}")


@dataclass(frozen=True)
class Loaded:
    array: Array
    format: Format
    geometry: Any = None  # what the writer of this format needs to put a result in the same place


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
