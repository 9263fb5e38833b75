"""The table of the language's operators: what each takes, the axes that it gives, and its code.

A new operator is one entry here, and one file in `gramc/operators/`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from gramc_compiler.feature_maps import BLOB_SCALES, SCALES, SHAPE_MAPS

# The operand is a whole field, input or `let`. An array is a list, or a whole param, input or
# `let`, or for an operator that is not linear a field. Numbers are one number or such an array. A
# matrix is an input without axes, which may be sparse or a LinearOperator. An axis is one of the
# operand's.
Kind = Literal["operand", "number", "numbers", "array", "matrix", "axis"]
# What may become of an operand that is unknown, where the energy reads the result. A linear
# operator passes slopes back; a held one is worked out again between the steps of `map`.
Unknowns = Literal["linear", "held", "refused"]
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Kind
    required: bool = False  # the runtime knows the defaults of the others


@dataclass(frozen=True)
class OperatorForm:
    # "module:name" in `gramc.operators`, which says how it is called. Sums are built in.
    code: str | None
    arguments: tuple[Argument, ...]
    unknowns: Unknowns = "linear"
    least_axes: int = 1  # of the operand
    # The result's own axes, which take the place of the operand's last `used_axes`, or of all of
    # them if that is None. Where `new_axes` is None, the result has whatever the `let` declares.
    new_axes: tuple[str, ...] | None = ()
    used_axes: int | None = 0
    # The sizes of the new axes, or None for each that the arguments leave open. It gets the shapes
    # of the arrays that were given, and the number of the operand's axes.
    new_sizes: Callable[[Shapes, int], tuple[int | None, ...]] = lambda shapes, axes: ()
    splits: bool = False  # into subsets of its results, as its code's `partition` says

    @property
    def linear(self) -> bool:
        return self.unknowns == "linear"

    @property
    def operand(self) -> Argument:
        return next(argument for argument in self.arguments if argument.kind == "operand")

    def kept_axes(self, operand_axes: int) -> int:
        """How many leading axes the result must share with the operand."""
        if self.new_axes is None or self.used_axes is None:
            return 0
        return operand_axes - self.used_axes

    def result_axes(self, operand_axes: int) -> int | None:
        """How many axes the result has, or None if it may have any number."""
        return None if self.new_axes is None else self.kept_axes(operand_axes) + len(self.new_axes)


def lengths_of(*names: str) -> Callable[[Shapes, int], tuple[int | None, ...]]:
    """For `new_sizes`: each new axis is as long as one of the arguments."""
    return lambda shapes, _: tuple(shapes[name][0] if shapes.get(name) else None for name in names)


_OPERAND = Argument("f", "operand", required=True)
_PROJECTION = (
    _OPERAND,
    Argument("pixel", "number"),
    Argument("width", "number"),
    Argument("fwhm", "number"),
    Argument("angles", "array"),
    Argument("offsets", "array"),
)
_RAYS = (
    _OPERAND,
    Argument("start", "array", required=True),
    Argument("end", "array", required=True),
    Argument("voxel", "numbers"),
    Argument("tof", "numbers"),
    Argument("tof_fwhm", "number"),
    Argument("tof_width", "number"),
)


def _features(scales: tuple[float, ...], further: int, *own: Argument) -> OperatorForm:
    return OperatorForm(
        "features:features",
        (_OPERAND, Argument("scales", "array"), Argument("voxel", "numbers"), *own),
        unknowns="refused",
        new_axes=("k",),
        new_sizes=lambda shapes, _: (4 * (shapes.get("scales") or (len(scales),))[0] + further,),
    )


OPERATORS = {
    "blur": OperatorForm(
        "convolution:Convolution", (_OPERAND, Argument("fwhm", "numbers", required=True))
    ),
    "convolve": OperatorForm(
        "convolution:Convolution", (_OPERAND, Argument("kernel", "array", required=True))
    ),
    "radon": OperatorForm(
        "radon:radon",
        _PROJECTION,
        least_axes=2,
        new_axes=("view", "bin"),
        used_axes=2,
        new_sizes=lengths_of("angles", "offsets"),
        splits=True,
    ),
    "tof_radon": OperatorForm(
        "radon:radon",
        (
            *_PROJECTION,
            Argument("tof_width", "number", required=True),
            Argument("tof_fwhm", "number", required=True),
        ),
        least_axes=2,
        new_axes=("view", "bin", "tof"),
        used_axes=2,
        new_sizes=lengths_of("angles", "offsets"),
        splits=True,
    ),
    "rays": OperatorForm(
        "rays:rays",
        _RAYS,
        least_axes=2,
        new_axes=("event",),
        used_axes=None,
        new_sizes=lengths_of("start"),
        splits=True,
    ),
    "back_rays": OperatorForm("rays:back_rays", _RAYS, new_axes=None),
    "linear": OperatorForm(
        "matrix:linear",
        (Argument("A", "matrix", required=True), _OPERAND),
        new_axes=None,
        splits=True,
    ),
    "sum": OperatorForm(None, (_OPERAND,), new_axes=None),
    "mean": OperatorForm(None, (_OPERAND,), new_axes=None),
    "zero_crossing": OperatorForm(
        "edges:edge_sites",
        (
            _OPERAND,
            Argument("along", "axis", required=True),
            Argument("sigma", "number"),
            Argument("threshold", "number"),
        ),
        unknowns="held",
    ),
    "features": _features(SCALES, 0),
    "blob_features": _features(
        BLOB_SCALES, SHAPE_MAPS, Argument("radius", "number"), Argument("polarity", "number")
    ),
    "components": OperatorForm(
        "components:numbered",
        (
            Argument("mask", "operand", required=True),
            Argument("within", "array"),
            Argument("smallest", "number"),
        ),
        unknowns="refused",
    ),
}
