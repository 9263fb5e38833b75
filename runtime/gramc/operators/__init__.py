"""The language's linear operators, each with its exact adjoint; and its edge detector.

In come an operator's name, arguments, shapes and borders. Out comes an `Operator`.
"""

from collections.abc import Sequence
from typing import Any

from gramc.operators.arguments import Arguments
from gramc.operators.base import Operator, Shape
from gramc.operators.geometry import Geometry
from gramc.operators.matrix import MatrixOperator
from gramc_compiler.ir.program import Border

__all__ = ["Operator", "make_operator"]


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
    given = Arguments(name, arguments)
    shapes = tuple(map(int, operand_shape)), tuple(map(int, result_shape))
    given.check_shapes(*shapes)
    if name == "linear":
        return MatrixOperator(given, *shapes)
    # Imported late, since numba takes long to load and a user's matrix does not need it.
    from gramc.operators.convolution import Convolution
    from gramc.operators.radon import Radon

    if name in ("blur", "convolve"):
        return Convolution(given, shapes[0], threads, borders or ["free"] * len(operand_shape))
    return Radon(Geometry.of(given, *shapes), shapes[0], threads)
