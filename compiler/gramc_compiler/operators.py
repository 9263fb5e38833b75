"""The operators of the language: what each takes, and how many axes go in and come out."""

from dataclasses import dataclass
from typing import Literal

# The operand is a whole field, input or `let`. An array is a whole param or input, and a matrix an
# input without axes, which may be sparse or a LinearOperator. An axis is one of the operand's.
Kind = Literal["operand", "number", "array", "matrix", "axis"]


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Kind
    required: bool = False  # the runtime knows the defaults of the others


@dataclass(frozen=True)
class OperatorForm:
    arguments: tuple[Argument, ...]
    linear: bool = True
    least_axes: int = 1  # of the operand
    # The result's own axes, which take the place of the operand's last two. With none, the result
    # has the operand's shape; with None, whatever shape the `let` declares.
    new_axes: tuple[str, ...] | None = ()

    @property
    def operand(self) -> Argument:
        return next(argument for argument in self.arguments if argument.kind == "operand")

    def kept_axes(self, operand_axes: int) -> int:
        """How many leading axes the result must share with the operand."""
        if self.new_axes is None:
            return 0
        return operand_axes - 2 if self.new_axes else operand_axes

    def result_axes(self, operand_axes: int) -> int | None:
        """How many axes the result has, or None if it may have any number."""
        return None if self.new_axes is None else self.kept_axes(operand_axes) + len(self.new_axes)


_OPERAND = Argument("f", "operand", required=True)
_PROJECTION = (
    _OPERAND,
    Argument("pixel", "number"),
    Argument("width", "number"),
    Argument("fwhm", "number"),
    Argument("angles", "array"),
    Argument("offsets", "array"),
)

OPERATORS = {
    "blur": OperatorForm((_OPERAND, Argument("fwhm", "number", required=True))),
    "convolve": OperatorForm((_OPERAND, Argument("kernel", "array", required=True))),
    "radon": OperatorForm(_PROJECTION, least_axes=2, new_axes=("view", "bin")),
    "tof_radon": OperatorForm(
        (
            *_PROJECTION,
            Argument("tof_width", "number", required=True),
            Argument("tof_fwhm", "number", required=True),
        ),
        least_axes=2,
        new_axes=("view", "bin", "tof"),
    ),
    "linear": OperatorForm((Argument("A", "matrix", required=True), _OPERAND), new_axes=None),
    "sum": OperatorForm((_OPERAND,), new_axes=None),
    "mean": OperatorForm((_OPERAND,), new_axes=None),
    "zero_crossing": OperatorForm(
        (
            _OPERAND,
            Argument("along", "axis", required=True),
            Argument("sigma", "number"),
            Argument("threshold", "number"),
        ),
        linear=False,
    ),
}
