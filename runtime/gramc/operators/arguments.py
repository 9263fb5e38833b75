"""The values that an operator was given, checked as they are read.

In come an operator's arguments by name. Out come numbers and arrays, or a `DataError` that names
the argument.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, first_index, numbers
from gramc.operators.base import Shape
from gramc_compiler.errors import DataError
from gramc_compiler.operators import OPERATORS


@dataclass(frozen=True)
class Arguments:
    operator: str
    values: dict[str, Any]
    result_shape: Shape = ()  # as the `let` declares it

    def __post_init__(self) -> None:
        known = {a.name: a for a in OPERATORS[self.operator].arguments if a.kind != "operand"}
        for name in sorted(self.values.keys() - known.keys() - {"survey"}):
            raise DataError(f"`{self.operator}` has no argument `{name}`")
        for name, argument in known.items():
            if argument.required and name not in self:
                raise DataError(f"`{self.operator}` needs `{name}`")

    def __contains__(self, name: str) -> bool:
        return self.values.get(name) is not None

    def fault(self, name: str, complaint: str) -> DataError:
        return DataError(f"`{name}` of `{self.operator}` {complaint}")

    def check_shapes(self, operand: Shape) -> None:
        form, result = OPERATORS[self.operator], self.result_shape
        if len(operand) < form.least_axes or min(operand + result) < 1:
            raise DataError(
                f"`{self.operator}` needs an operand of {form.least_axes} or more axes, and no "
                f"empty axis; it cannot turn {list(operand)} into {list(result)}"
            )
        kept = operand[: form.kept_axes(len(operand))]
        if form.result_axes(len(operand)) not in (None, len(result)) or result[: len(kept)] != kept:
            wanted = ", ".join(map(str, (*kept, *(form.new_axes or ()))))
            raise DataError(
                f"`{self.operator}` turns the shape {list(operand)} into [{wanted}], "
                f"not {list(result)}"
            )

    def array(self, name: str) -> Array:
        """An argument as it was given, which must hold finite numbers."""
        array = numbers(name, self.values[name])
        if (bad := ~np.isfinite(array)).any():
            place = f" at {first_index(bad)}" if array.ndim else ""
            raise self.fault(name, f"must be finite, but is {array[bad][0]}{place}")
        return array

    def list_of(self, name: str, count: int, each: str) -> Array:
        array = self.array(name)
        if array.shape != (count,):
            raise self.fault(
                name, f"must hold one number for each of {count} {each}, not {list(array.shape)}"
            )
        return array.astype(np.float64)

    def size(self, name: str, default: float = 0.0, *, may_be_zero: bool = False) -> float:
        if name not in self:
            return default
        array = self.array(name)
        if array.size != 1:
            raise self.fault(name, f"must be one number, not an array of {list(array.shape)}")
        value = float(array.item())
        if value < 0 or (value == 0 and not may_be_zero):
            wanted = "0 or more" if may_be_zero else "more than 0"
            raise self.fault(name, f"must be {wanted}, not {value:g}")
        return value
