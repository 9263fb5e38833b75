"""`--truth`: a result and the true labels go in, and Dice and the F1 of objects come out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.cli.bindings import TRUTH, Bindings
from gramc.graph.arrays import held_values
from gramc.io import colours, levels
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc.model import Model
from gramc.result import Result, first_draw
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Symbol

OVERLAP = 0.5  # intersection over union. From a half on, objects can be paired without a search.
TASKS = ("map", "mean", "sample", "score")


@dataclass(frozen=True, eq=False)
class Truth:
    name: str  # of the array in a result that it is compared with
    labels: Array  # NaN where they are not known
    symbols: tuple[Symbol, ...]  # of that array, unless it numbers objects

    @property
    def is_of_objects(self) -> bool:
        """Whether 0 is the ground, and all else is objects."""
        return len(self.symbols) <= 2

    def scores(self, result: Result) -> dict[str, Any]:
        """Of the first draw, if there are several."""
        found, known = self.found_in(result), ~np.isnan(self.labels)
        if not self.is_of_objects:
            pairs = zip(self.symbols, held_values(self.symbols), strict=True)
            each = {str(s): dice((found == v)[known], (self.labels == v)[known]) for s, v in pairs}
            return {"of": self.name, "dice": each}
        scores = {"of": self.name, "dice": dice(found[known] > 0, self.labels[known] > 0)}
        return scores | (matching(numbered(found), numbered(self.labels)) if known.all() else {})

    def found_in(self, result: Result) -> Array:
        found = first_draw(result[self.name], self.labels.ndim)
        _check_shape(self.labels, found.shape, self.name)
        return found != held_values(self.symbols)[0] if len(self.symbols) == 2 else found


def read_truth(model: Model, task: str, bindings: Bindings) -> Truth:
    """For the first `components`; or else for the first field of symbols."""
    assert bindings.truth
    fields = (n for n, kind in model.names.items() if kind == "field")
    names = [*model.object_axes, *(n for n in fields if model.symbols_of(n, bindings.data))]
    if task not in TASKS or not names:
        raise DataError(f"`{TRUTH}` needs labels to compare, and `{task}` of this model gives none")
    name, origin = names[0], f"{TRUTH} {bindings.truth}"
    axes, symbols = model.axes_of(name), model.symbols_of(name, bindings.data)
    file, classes = bindings.truth, symbols if len(symbols) > 2 else (0, 1)
    request = Request(file.path, file.part, len(axes), classes, axes)
    if file.levels or len(classes) > 2:
        labels = levels.read_labels(request, file.levels, origin)[1]
    else:
        labels = _objects_in(request)
    for other, own in model.array_axes.items():
        if own[: len(axes)] == axes and len(shape := np.shape(bindings.data.get(other, 0))) >= len(
            axes
        ):
            _check_shape(labels, shape[: len(axes)], other)
    return Truth(name, labels, symbols)


def _objects_in(request: Request) -> Array:
    """A mask or a label image; or a picture with a colour for each object, on black."""
    try:
        return read(request).array
    except DataError:
        if request.part or not colours.painted(request.path):
            raise
        return colours.read_colours(request.path)


def _check_shape(labels: Array, shape: tuple[int, ...], name: str) -> None:
    if labels.shape != shape:
        raise DataError(f"`{TRUTH}` has the shape {labels.shape}, but `{name}` has {shape}")


def dice(found: Array, true: Array) -> float:
    """1 if both are empty."""
    sizes = np.count_nonzero(found) + np.count_nonzero(true)
    return 2 * np.count_nonzero(found & true) / sizes if sizes else 1.0


def numbered(labels: Array) -> Array:
    """From 1, without gaps. The objects of a mask with one value are its connected regions."""
    from gramc.operators.components import components

    values, numbers = np.unique(labels[inside := labels > 0], return_inverse=True)
    if len(values) == 1:
        return components(inside)
    found = np.zeros(labels.shape, np.int64)
    found[inside] = numbers + 1
    return found


def matching(found: Array, true: Array) -> dict[str, Any]:
    """Of objects that are numbered without gaps."""
    sizes = [np.bincount(each.ravel()) for each in (found, true)]
    both, width = (found > 0) & (true > 0), len(sizes[1])
    pairs, shared = np.unique(found[both].astype(np.int64) * width + true[both], return_counts=True)
    ours, theirs = np.divmod(pairs, width)
    near = shared >= OVERLAP * (sizes[0][ours] + sizes[1][theirs] - shared)
    # An object has two partners only if they are its exact halves, and it takes one of them.
    matched = len(set(ours[near])) + len(set(theirs[near])) - int(near.sum())
    counts = {"found": len(sizes[0]) - 1, "true": width - 1}
    total = sum(counts.values())
    return {"f1": 2 * matched / total if total else 1.0, "matched": matched, **counts}
