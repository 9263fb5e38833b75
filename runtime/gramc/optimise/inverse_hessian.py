"""The two-loop recursion of L-BFGS: its inverse Hessian, times a vector.

In come the latest moves, each with the change of the gradient along it, and a gradient. Out comes
the quasi-Newton direction.

Each of the two loops of L-BFGS is a pass that takes all its products at once, and then a small
triangular system. So the vector is read three times in all, and threads share its tiles.
"""

from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned
from gramc.backend.simd.memory import load, scratch, store
from gramc.backend.simd.pointers import as_entries
from gramc.backend.simd.vector import LANES, cast, total
from gramc.backend.threads import meet, run_team

MEMORY = 12
_TILE = 2**12  # sites with sums of their own, so that none depends on the number of threads
_LOADS_A_THREAD = 2**18
_SUMS = 2 * MEMORY


class _LbfgsWorkspace(NamedTuple):
    pairs: Array  # [row, 2, site]: a move, and the change of the gradient along it
    scales: Array
    vector: Array
    products: Array  # [row, row]: of each move with its own change and the later ones
    sums: Array  # [pass, tile, 2, place in the order of age]


class InverseHessian:
    """The limited-memory inverse Hessian. `scales` is the first guess at its diagonal."""

    def __init__(self, size: int, threads: int) -> None:
        self._size, self._threads = size, threads
        length = LANES * (
            -(-size // LANES) | 1
        )  # odd, or rows would evict each other from the cache
        scales, vector = aligned((2, length), np.float64)
        pairs = aligned((MEMORY, 2, length), np.float64)
        sums = np.zeros((2, -(-length // _TILE), 2, MEMORY))
        self._workspace = _LbfgsWorkspace(pairs, scales, vector, np.zeros((MEMORY, MEMORY)), sums)
        self.scales = scales[:size]
        self._kept: list[int] = []  # rows, the oldest first

    def forget(self) -> None:
        self._kept = []

    def learn(self, move: Array, before: Array, after: Array, product: float) -> None:
        """Keeps a move along the last `direction`, from the gradients at its two ends.

        `product` is that of the move with their difference, and is above 0.
        """
        row = self._kept.pop(0) if len(self._kept) == MEMORY else len(self._kept)
        self._kept.append(row)
        own = self._workspace.pairs[row, :, : self._size]
        own[0], self._workspace.products[row, row] = move, product
        np.subtract(after, before, out=own[1])

    def direction(self, gradient: Array) -> Array:
        """Newton's step. The next call overwrites it."""
        found: Array = np.negative(gradient, out=self._workspace.vector[: self._size])
        if not self._kept:
            found *= self.scales
            return found
        kept = np.array(self._kept)
        members = min(self._threads, self._size * len(kept) // _LOADS_A_THREAD) or 1
        self._workspace.vector[self._size :] = 0

        def work(member: int, barrier: Array) -> None:
            _multiply(self._workspace, kept, member, members, barrier)

        run_team(work, members)
        return found


@Kernel
def _multiply(workspace: Any, kept: Array, member: int, members: int, barrier: Array) -> None:
    """The passes read the moves, the changes, and the moves again. The last two add those to the
    vector, and the first two take their products with it and with the newest change."""
    count, length, tiles = len(kept), len(workspace.vector), workspace.sums.shape[1]
    products, sums, rows = as_entries((workspace.products, workspace.sums, kept))
    zero, own, newest = cast(0, np.float64), 1.0, rows[count - 1]
    weights, shares, summed = scratch(own, MEMORY), scratch(own, MEMORY), scratch(zero, _SUMS)
    for stage in range(3):
        for tile in range(member * tiles // members, (member + 1) * tiles // members):
            for n in range(_SUMS):
                summed[n] = zero
            for at in range(
                tile * _TILE, (tile + 1) * _TILE if tile + 1 < tiles else length, LANES
            ):
                vector, first = load(workspace.vector, at) * own, (stage & 1) * length + at
                change = load(workspace.pairs, (2 * newest + 1) * length + at)
                for n in range(count if stage else 0):
                    vector += weights[n] * load(workspace.pairs, 2 * rows[n] * length + first)
                if stage == 1:
                    vector, change = (
                        vector * load(workspace.scales, at),
                        change * load(workspace.scales, at),
                    )
                store(workspace.vector, at, vector)
                for n in range(count if stage < 2 else 0):
                    row = load(workspace.pairs, 2 * rows[n] * length + first)
                    summed[n] += row * vector
                    summed[MEMORY + n] += row * change
            for n in range(_SUMS if stage < 2 else 0):
                sums[(stage * tiles + tile) * _SUMS + n] = total(summed[n])
        meet(barrier, members)
        # Every member solves the same system: from the newest move back, and then forth again.
        for step in range(-stage, count if stage < 2 else -stage):
            n = count - 1 if step < 0 else step if stage else count - 1 - step
            along, across, row = 0.0, 0.0, rows[n]
            for tile in range(stage * tiles, (stage + 1) * tiles):
                along += sums[tile * _SUMS + n]
                across += sums[tile * _SUMS + MEMORY + n]
            diagonal = products[row * MEMORY + row]
            if step < 0:
                own = diagonal / across
            elif stage:
                along *= own
                for older in range(n):
                    along += products[rows[older] * MEMORY + row] * weights[older]
                weights[n] = shares[n] - along / diagonal
            else:
                products[row * MEMORY + newest] = across if step else diagonal
                for newer in range(n + 1, count):
                    along -= products[row * MEMORY + rows[newer]] * shares[newer]
                shares[n] = along / diagonal
                weights[n] = -shares[n]
