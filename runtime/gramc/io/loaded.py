"""The interface of every reader: a `Request` goes in, and a `Loaded` array comes out."""

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gramc.backend.arrays import Array
from gramc.io.sheets import Sheet
from gramc_compiler.errors import DataError, GramError
from gramc_compiler.ir.program import Symbol

Format = Literal[
    "numpy", "png", "tiff", "zarr", "nifti", "fits", "mrc", "interfile", "table", "words", "sparse"
]
Steps = Mapping[str, tuple[float, str]]  # by an axis's letter, the length of a step and its unit
PICK = re.compile(r"([cti])(\d+)", re.IGNORECASE)  # of a channel, a frame or an image


@dataclass(frozen=True)
class Request:
    path: Path
    part: str | None = None  # what follows a colon: a key, an extension or columns
    axes: int | None = None  # how many the array should have, where that is known
    symbols: tuple[Symbol, ...] | None = None  # the alphabet, where a field is read
    axis_names: tuple[str, ...] = ()
    dots: bool = False  # whether each row is a point
    with_sheet: bool = False  # whether a table's other columns will be needed
    colour: bool = False  # whether a colour image may keep its channels, as a further axis
    lazy: bool = False  # whether to give a dask array, of the formats that can be read in parts

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name.strip() for name in self.part.split(",")) if self.part else ()

    @property
    def picks(self) -> dict[str, int]:
        """For an image's part such as `t3,c0`, the index along each of those axes."""
        found = [PICK.fullmatch(piece) for piece in self.columns]
        if not all(found):
            raise self.fault(
                f"`:{self.part}` is no part of an image. `:c0` picks a channel, and `:t0` a frame."
            )
        return {pick[1].upper(): int(pick[2]) for pick in found if pick}

    @property
    def wants_sheet(self) -> bool:
        return self.dots or self.with_sheet

    def fault(self, message: str) -> DataError:
        return DataError(f"{self.path}: {message}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (GramError, MemoryError):
            raise
        except Exception as error:  # each library has its own errors for a damaged file
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise self.fault(f"this file cannot be read: {cause}") from error

    def library(self, module: str) -> Any:
        """A module that is an extra."""
        try:
            return importlib.import_module(module)
        except ImportError:
            package = module.partition(".")[0]
            raise self.fault(
                f"reading this needs {package}. Run `pip install {package}`."
            ) from None


@dataclass(frozen=True)
class Calibration:
    """What each axis of an array is, and how long one step along it is."""

    spacing: tuple[float, ...]  # 1 where the file does not say
    units: tuple[str, ...]  # such as "µm" or "s"; empty where the file does not say
    axes: str  # a letter each: X, Y, Z, T for time, C for channels, or Q for any other

    @staticmethod
    def of(axes: str, steps: Steps | None = None) -> "Calibration":
        known = {axis: step for axis, step in (steps or {}).items() if step[0] > 0}
        found = [known.get(axis, (1, "")) for axis in axes]
        return Calibration(
            tuple(float(length) for length, _ in found),
            tuple(unit for _, unit in found),
            "".join(axis if axis in "XYZTC" else "Q" for axis in axes),
        )

    @property
    def steps(self) -> Steps:
        return dict(zip(self.axes, zip(self.spacing, self.units, strict=True), strict=True))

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
    notes: tuple[str, ...] = ()  # what the user should know of how it was read


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
