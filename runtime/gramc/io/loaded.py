"""The interface of every reader: a `Request` goes in, and a `Loaded` array comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gramc.backend.arrays import Array
from gramc.io.sheets import Sheet
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Symbol

Format = Literal["numpy", "png", "tiff", "nifti", "fits", "interfile", "table", "words", "sparse"]


@dataclass(frozen=True)
class Request:
    path: Path
    part: str | None = None  # what follows a colon: a key, an extension or columns
    axes: int | None = None  # how many the array should have, where that is known
    symbols: tuple[Symbol, ...] | None = None  # the alphabet, where a field is read
    axis_names: tuple[str, ...] = ()
    dots: bool = False  # whether each row is a point
    with_sheet: bool = False  # whether a table's other columns will be needed

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name.strip() for name in self.part.split(",")) if self.part else ()

    @property
    def wants_sheet(self) -> bool:
        return self.dots or self.with_sheet

    def fault(self, message: str) -> DataError:
        return DataError(f"{self.path}: {message}")


@dataclass(frozen=True)
class Calibration:
    """What each axis of an array is, and how long one step along it is."""

    spacing: tuple[float, ...]  # 1 where the file does not say
    units: tuple[str, ...]  # such as "µm" or "s"; empty where the file does not say
    axes: str  # a letter each: X, Y, Z, T for time, C for channels, or Q for any other

    def of_axes(self, kept: Sequence[int]) -> "Calibration":
        return Calibration(
            tuple(self.spacing[k] for k in kept),
            tuple(self.units[k] for k in kept),
            "".join(self.axes[k] for k in kept),
        )


@dataclass(frozen=True)
class Loaded:
    array: Array
    format: Format
    geometry: Any = None  # what the writer of this format needs to put a result in the same place
    sheet: Sheet | None = None  # a table's rows, one for each row of the array
    beside: tuple[Path, ...] = ()  # other files that were read with it
    calibration: Calibration | None = None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
