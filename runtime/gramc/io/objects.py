"""Tables of numbered objects and of the thicknesses of layers, in a file's calibrated units.

In come labels and images. Out come plain sums, which add up over parts of an image; and from those,
the bytes of a CSV file.
"""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import held_values
from gramc.io.lengths import in_one_unit
from gramc.io.loaded import Calibration
from gramc_compiler.ir.program import Symbol

PIXEL = "px"  # the unit of an axis that has no calibration
IN_ASCII = str.maketrans({"µ": "u", "μ": "u", "Å": "A"})  # spreadsheets guess a CSV's encoding
DIGITS = 10

Axes = tuple[str, ...]
Columns = dict[str, Array]  # by their headers


@dataclass(frozen=True, eq=False)
class ObjectSums:
    """`totals` is [number from 0, column]: the count of sites, the sum of the index along each
    axis, and then for each of `intensities` its sum and how many of its values are not NaN."""

    totals: Array
    intensities: tuple[str, ...]

    def __add__(self, other: "ObjectSums") -> "ObjectSums":
        shorter, longer = sorted((self.totals, other.totals), key=len)
        totals = longer.copy()
        totals[: len(shorter)] += shorter
        return replace(self, totals=totals)

    def renumbered(self, new_of_old: Array) -> "ObjectSums":
        """Objects that get the same number are joined, and those that get 0 are dropped."""
        totals = np.zeros((int(new_of_old.max(initial=0)) + 1, self.totals.shape[1]))
        np.add.at(totals, new_of_old[: len(self.totals)], self.totals)
        totals[0] = 0
        return replace(self, totals=totals)


def object_sums(
    labels: Array, intensities: Mapping[str, Array], origin: Sequence[int] = ()
) -> ObjectSums:
    """`origin` is the index of the first site. An intensity may have a last axis of channels."""
    inside = np.nonzero(labels > 0)
    numbers, names = labels[inside].astype(np.intp), []

    def summed(values: Array | None) -> Array:
        return np.bincount(numbers, values, minlength=1)

    sites = summed(None)
    starts = origin or [0] * labels.ndim
    columns = [
        sites,
        *(summed(at) + first * sites for at, first in zip(inside, starts, strict=True)),
    ]
    for name, image in intensities.items():
        values = image[inside].reshape(len(numbers), math.prod(image.shape[labels.ndim :]))
        for channel, own in enumerate(values.T):
            names.append(name if image.ndim == labels.ndim else f"{name} channel {channel}")
            missing = np.isnan(own)
            columns += [summed(np.where(missing, 0, own)), sites - summed(missing)]
    return ObjectSums(np.stack(columns, axis=1, dtype=np.float64), tuple(names))


def _scales(axes: Axes, calibration: Calibration | None) -> list[tuple[str, float, str]]:
    """Each axis's name, step and unit. The file's own letters name them, if it has one for each."""
    if calibration is None or len(calibration.axes) < len(axes):
        return [(axis, 1.0, PIXEL) for axis in axes]
    own = in_one_unit(calibration.of_axes(range(len(axes))))
    named = "Q" not in own.axes and len(set(own.axes)) == len(axes)
    steps = zip(own.axes.lower() if named else axes, own.spacing, own.units, own.axes, strict=True)
    return [
        (name, step, unit.translate(IN_ASCII))
        if unit
        else (name, 1.0, "frame" * (of == "T") or PIXEL)
        for name, step, unit, of in steps
    ]


def object_columns(sums: ObjectSums, axes: Axes, calibration: Calibration | None) -> Columns:
    numbers = np.flatnonzero(sums.totals[:, 0])
    (sites, *rest), scales = sums.totals[numbers].T, _scales(axes, calibration)
    powers = Counter(unit for _, _, unit in scales)
    extent = " ".join(unit if power == 1 else f"{unit}^{power}" for unit, power in powers.items())
    columns = {"object": numbers, f"size ({extent})": sites * math.prod(s[1] for s in scales)}
    for (name, step, unit), total in zip(scales, rest, strict=False):
        columns[f"centre {name} ({unit})"] = total / sites * step
    pairs = zip(sums.intensities, rest[len(axes) :: 2], rest[len(axes) + 1 :: 2], strict=True)
    for name, total, seen in pairs:
        columns[f"mean intensity of {name}"] = total / np.where(seen, seen, np.nan)
    return columns | {"sites": sites.astype(np.int64)}


def objects_table(sums: ObjectSums, axes: Axes, calibration: Calibration | None) -> bytes:
    return as_csv([object_columns(sums, axes, calibration)])


def thicknesses(labels: Array, along: int, symbols: Sequence[Symbol]) -> Array:
    """[*other axes, symbol]: how many sites of each line have that symbol."""
    return np.stack([(labels == held).sum(axis=along) for held in held_values(symbols)], axis=-1)


def thickness_columns(
    counts: Array,
    axes: Axes,
    along: int,
    symbols: Sequence[Symbol],
    calibration: Calibration | None,
) -> Columns:
    scales = _scales(axes, calibration)
    _, depth, depth_unit = scales.pop(along)
    places = zip(scales, np.indices(counts.shape[:-1]), strict=True)
    columns = {f"{name} ({unit})": index.ravel() * step for (name, step, unit), index in places}
    for symbol, sites in zip(symbols, counts.reshape(-1, len(symbols)).T, strict=True):
        columns[f"thickness of {symbol} ({depth_unit})"] = sites * depth
    return columns


def thickness_table(
    counts: Array,
    axes: Axes,
    along: int,
    symbols: Sequence[Symbol],
    calibration: Calibration | None,
) -> bytes:
    return as_csv([thickness_columns(counts, axes, along, symbols, calibration)])


def as_csv(draws: Sequence[Columns]) -> bytes:
    """One table. If there are several draws, its first column counts them from 0."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["draw"] * (len(draws) > 1) + [*draws[0]])
    for number, columns in enumerate(draws):
        form = f"{number}," * (len(draws) > 1) + ",".join([f"%.{DIGITS}g"] * len(columns)) + "\n"
        rows: Iterable[tuple[float, ...]] = zip(
            *(c.tolist() for c in columns.values()), strict=True
        )
        text.writelines((form % row).replace("nan", "") for row in rows)
    return text.getvalue().encode()
