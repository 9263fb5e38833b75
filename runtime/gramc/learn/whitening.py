"""A preconditioner in blocks: roots of inverse informations go in, and products with them out."""

from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.metric import MOST_DENSE


class Whitening:
    """W, such that W Wᵀ is about the inverse of the information. It is made of blocks, each a
    matrix or a diagonal on some places of the vector."""

    def __init__(self, size: int, blocks: list[tuple[Array | slice, Array]]) -> None:
        self._size = size
        self._blocks = [(places, root) for places, root in blocks if root.size]

    @property
    def first_root(self) -> Array:
        return self._blocks[0][1]

    def times(self, vector: Array, transposed: bool = False) -> Array:
        found = np.zeros(len(vector))
        for places, root in self._blocks:
            own = vector[places]
            found[places] = root * own if root.ndim == 1 else own @ (root if transposed else root.T)
        return found

    def lengths(self) -> Array:
        """Of its rows: each entry's scale, which is infinite for one that never moves."""
        found = np.zeros(self._size)
        for places, root in self._blocks:
            found[places] = root if root.ndim == 1 else np.linalg.norm(root, axis=1)
        return np.where(found > 0, found, np.inf)

    @cached_property
    def _squares(self) -> Array | None:
        """The diagonal of W Wᵀ, where that is all of it, and long."""
        whole = [root.shape for _, root in self._blocks] == [(self._size,)]
        long = self._size > MOST_DENSE
        return np.square(self._blocks[0][1], dtype=np.float32) if whole and long else None

    def solve(self, gradient: Array, out: Array) -> Array:
        if self._squares is not None:
            return np.asarray(np.multiply(self._squares, gradient, out=out))
        out[:] = self.times(self.times(gradient, transposed=True))
        return out


def diagonal_root(diagonal: Array) -> Array:
    root = np.where(diagonal > 0, diagonal, np.inf)
    return np.asarray(np.reciprocal(np.sqrt(root, out=root), out=root))
