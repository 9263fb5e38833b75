"""`sum` and `mean` of an unknown real field, as a linear operator."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.base import Operator, Shape


class Summation(Operator):
    """`weight` times the sum over the axes that the result lacks."""

    def __init__(self, operand_shape: Shape, result_shape: Shape, weight: float) -> None:
        super().__init__(operand_shape, result_shape, len(result_shape))
        self._summed, self._weight = operand_shape[len(result_shape) :], weight

    def _forward(self, stack: Array) -> Array:
        sums: Array = stack.reshape(len(stack), -1).sum(axis=1)
        return sums * self._weight

    def _adjoint(self, stack: Array) -> Array:
        weighed = (stack * self._weight).reshape(-1, *(1,) * len(self._summed))
        return np.broadcast_to(weighed, (len(stack), *self._summed))
