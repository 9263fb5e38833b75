"""The language's operators: the linear ones with their exact adjoints, and the others.

In come an operator's name, arguments, shapes and borders. Out comes an `Operator`, or a result.

`OPERATORS` names each one's code, which is called with `(given, operand, threads, borders)`. For a
linear operator `operand` is a shape, and an `Operator` comes back. For any other it is the values,
with any leading axes of draws and any NaN, and the result comes back.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.base import Operator, Shape
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Border
from gramc_compiler.operators import OPERATORS

__all__ = ["Operator", "apply_nonlinear", "make_operator"]


def make_operator(
    name: str,
    arguments: dict[str, Any],
    operand_shape: Shape,
    result_shape: Shape,
    threads: int = 1,
    borders: Sequence[Border] | None = None,
) -> Operator:
    """`arguments` holds by name what the call gave, without the operand and without defaults.

    `borders` has one for each axis of the operand, and is all free if left out. Only convolutions
    read past an end: a projection integrates over the image as it is.
    """
    given = Arguments(name, arguments, tuple(map(int, result_shape)))
    if not OPERATORS[name].linear:
        raise DataError(f"`{name}` is not linear, and so has no adjoint")
    given.check_shapes(shape := tuple(map(int, operand_shape)))
    made: Operator = _code(name)(given, shape, threads, borders or ["free"] * len(shape))
    return made


def apply_nonlinear(
    name: str,
    arguments: dict[str, Any],
    values: Array,
    result_shape: Shape,
    threads: int,
    borders: Sequence[Border],
) -> Array:
    """`borders` has one for each of the operand's own axes, which are the last of `values`."""
    given = Arguments(name, arguments, result_shape)
    given.check_shapes(values.shape[values.ndim - len(borders) :])
    return np.asarray(_code(name)(given, values, threads, borders))


def _code(name: str) -> Any:
    """It is imported late, so that a model loads only the operators that it uses."""
    module, _, function = str(OPERATORS[name].code).partition(":")
    return getattr(import_module(f"{__name__}.{module}"), function)
