"""L-BFGS, with the curvature's diagonal as its first guess at the Hessian."""

import math

import numpy as np

from gramc.continuous.objective import Objective
from gramc.kernels import Kernel
from gramc.problem import Array
from gramc.simd.memory import load, store
from gramc.simd.vector import LANES, cast, total

MEMORY = 12
MOST_TRIES = 40  # of one line search
SUFFICIENT, STILL_STEEP = 1e-4, 0.9  # Wolfe's two constants
SHRINKING = 0.1  # the most that a root does in one step
ROUNDING = 1e-14  # of an energy


def dot(first: Array, second: Array) -> float:
    """Not by BLAS, whose threads would change the sum."""
    return float(np.einsum("i,i->", first, second))


def site_scales(objective: Objective, point: Array, gradient: Array) -> Array:
    """1 / curvature, kept within reach where the energy is nearly straight."""
    bends = objective.curvature()[0]
    for part in objective.coordinates.parts.values():
        own, reach = bends[part], math.sqrt(np.mean(point[part] ** 2)) or 1.0
        if objective.plan.curved or not own.all():
            typical = float(np.median(own[own > 0])) if own.any() else 0.0
            own += 1e-4 * typical + np.abs(gradient[part]) / (10 * reach)
            own[own == 0] = reach**-2
    # A root that is pressed against 0 takes steps of its own size.
    pressed = objective.coordinates.is_root & (point > 1e-150)
    np.maximum(
        bends, np.divide(gradient, point, out=np.zeros(len(point)), where=pressed), out=bends
    )
    return np.asarray(1 / np.maximum(bends, 1e-300))


class Descent:
    """Each `step` lowers the energy, and keeps the square roots above 0."""

    def __init__(self, objective: Objective, point: Array) -> None:
        self.objective, self.steps = objective, 0
        self._is_root = objective.coordinates.is_root
        self._size = len(point)
        room = -(-len(point) // LANES) * LANES
        self._pairs = np.zeros((MEMORY, 2, room))  # a move, and the turn of the gradient along it
        self._products, self._scales = np.zeros(MEMORY), np.zeros(room)
        self._direction = np.zeros(room)
        self._kept: list[int] = []  # the newest first
        self._next_scaling = 0
        # Sites that a sharp corner joins move as one, so its curvature would only slow them down.
        self.among_corners = False
        self.restart(point)

    def restart(self, point: Array, forget: bool = False) -> None:
        """Also serves when what the objective holds has changed."""
        self.point, (self.energy, self.gradient) = point, self._at(point)
        if forget:
            self._kept, self._next_scaling = [], self.steps

    @property
    def scales(self) -> Array:
        return self._scales[: self._size]

    def step(self) -> bool:
        """False if nothing lower was found, even along the scaled gradient."""
        if self.steps >= self._next_scaling:
            self.rescale()
            self._next_scaling = self.steps + min(max(2 * self.steps, 4), 100)
        self.steps += 1
        if self._search():
            return True
        self.restart(self.point, forget=True)
        self.rescale()
        return self._search()

    def rescale(self) -> None:
        if not self.among_corners:
            self.scales[:] = site_scales(self.objective, self.point, self.gradient)

    def _at(self, point: Array) -> tuple[float, Array]:
        energy, gradient = self.objective(point[None])
        return float(energy[0]), gradient[0]

    def _search(self) -> bool:
        direction = self._direction[: self._size]
        np.negative(self.gradient, out=direction)
        kept = np.array(self._kept, np.int64)
        _two_loops(self._direction, self._scales, self._pairs, self._products, kept, 0.0 * kept)
        if not -math.inf < dot(self.gradient, direction) < 0:
            return False
        length, best, shortened = 1.0, None, False
        for _ in range(MOST_TRIES):
            point = self.point + length * direction
            np.maximum(point, self.point * SHRINKING, out=point, where=self._is_root)
            energy, gradient = self._at(point)
            move = point - self.point
            before, after = dot(self.gradient, move), dot(gradient, move)
            rise = energy - self.energy
            if abs(rise) <= ROUNDING * abs(self.energy):  # the slopes still tell
                rise = (before + after) / 2
            if before < 0 and rise <= SUFFICIENT * before and (not best or energy < best[1]):
                best = point, energy, gradient, move
                if shortened or after >= STILL_STEEP * before:
                    return self._accept(*best)
                length *= 4
            elif best:
                break
            else:
                bend = rise - before
                length *= min(max(-before / (2 * bend), 0.1), 0.5) if bend > 0 else 0.5
                shortened = True
                if not move.any():
                    break
        if best:
            self._at(best[0])  # the curvature is taken where the objective was last
        return bool(best and self._accept(*best))

    def _accept(self, point: Array, energy: float, gradient: Array, move: Array) -> bool:
        turn = gradient - self.gradient
        if (product := dot(move, turn)) > 1e-290:
            row = self._kept.pop() if len(self._kept) == MEMORY else len(self._kept)
            self._kept.insert(0, row)
            self._pairs[row, 0, : self._size], self._pairs[row, 1, : self._size] = move, turn
            self._products[row] = product
        self.point, self.energy, self.gradient = point, energy, gradient
        return True


@Kernel
def _two_loops(
    vector: Array, scales: Array, pairs: Array, products: Array, kept: Array, weights: Array
) -> None:
    """Multiplies `vector` by the inverse Hessian that the kept pairs imply.

    Each pass adds one row of `pairs`, and takes the product with the row that the next one needs.
    """
    count, room, size = len(kept), len(vector), 1.0
    if count:
        summed = cast(0, np.float64)
        for at in range(0, room, LANES):
            turn = load(pairs, (2 * kept[0] + 1) * room + at)
            summed += turn * turn * load(scales, at)
        size = products[kept[0]] / total(summed)
    weight, added = 0.0, 2 * kept[0] if count else 0
    for number in range(2 * count + 1):
        back = number >= count
        n = 2 * count - 1 - number if back else number
        row = 2 * kept[n] + back if n >= 0 else added
        summed = cast(0, np.float64)
        for at in range(0, room, LANES):
            moved = load(vector, at) + weight * load(pairs, added * room + at)
            if number == count:
                moved = moved * load(scales, at) * size
            store(vector, at, moved)
            summed += moved * load(pairs, row * room + at)
        if n >= 0:
            share = total(summed) / products[kept[n]]
            weight, added = weights[n] - share, row ^ 1
            weights[n] = share
