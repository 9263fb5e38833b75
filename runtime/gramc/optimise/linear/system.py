"""Newton's equations, by conjugate gradients under the cheapest preconditioner that serves.

In come a Hessian and a gradient. Out comes the step. The first preconditioner lumps the operators,
and takes multigrid where a band is too wide; or transforms, for an even quadratic under
convolutions. Once the iterations have cost as much as an exact factorisation would, that takes over
for good, so the work is within a small factor of the least.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gramc.backend.arrays import Array
from gramc.graph.reals.hessian import Hessian
from gramc.operators.convolution import Convolution
from gramc.optimise.lbfgs import dot
from gramc.optimise.linear.factors import Band, Indefinite, Solve, sparse_factor

WIDEST_BAND = 2**7  # Cholesky's method costs a site as much there as a solve by multigrid does
CHEAP_BAND = 2**30  # multiplications, which take less time than multigrid takes to load
MOST_IN_FULL = 2**31  # multiplications, to write the operators out
MOST_FILLED = 2**29  # rows times the band's width, for which sparse factors take about a gigabyte
# An iteration costs about as much as so many sparse multiplications a site, and so many in all.
WORK_A_SITE, WORK_AN_ITERATION = 20, 20_000
PATIENCE = 60  # iterations of multigrid, which cost as much as a sparse factorisation on a plane
MOST_ITERATIONS = 3_000
ROUNDING = 4 * np.finfo(float).eps  # of the diagonal, which is added to it against singularity
WOODBURY = 1e-10  # of the diagonal, which leaves that identity six digits


def _with_rows(solve: Solve, rows: Array) -> Solve:
    """Solves with the matrix plus RᵀR, by Woodbury's identity."""
    if not len(rows):
        return solve
    solved = np.array([solve(row) for row in rows])
    small = np.linalg.pinv(np.eye(len(rows)) + rows @ solved.T, 0.0, hermitian=True)
    return lambda right: solve(right) - small @ (solved @ right) @ solved


class NewtonSystem:
    def __init__(self, hessian: Hessian, out_of_time: Callable[[], bool]) -> None:
        self._hessian, self._out_of_time = hessian, out_of_time
        coordinates = hessian.objective.coordinates
        self._free = np.ones(coordinates.size)
        self._free[coordinates.pinned] = 0
        iteration = WORK_A_SITE * coordinates.size + WORK_AN_ITERATION
        self._iterations_in_full = hessian.cost_in_full / iteration
        self._in_full, self._factorises = self._iterations_in_full < PATIENCE, False
        self._band: Band | None = None
        self._entries = 0
        self._matrix: Any = None
        self._solve: Solve | None = None
        self._damping, self._added = (0.0, np.zeros(0)), np.zeros(0)
        self._rows, self._is_factor = np.zeros((0, 0)), False
        self.reached = False  # whether the last step is as accurate as was asked

    def renew(self) -> None:
        """After the Hessian was assembled afresh. If it is as before, so is the preconditioner."""
        old, (new, rows) = self._matrix, self._hessian.matrix(self._in_full)
        self._rows = rows * self._free
        if not self._free.all():
            free = sparse.diags_array(self._free)
            new = sparse.csr_array(free @ new @ free)
        alike = old is not None and not len(rows) and np.array_equal(old.indices, new.indices)
        if not (alike and np.allclose(old.data, new.data, rtol=ROUNDING, atol=0)):
            self._matrix, self._solve = new, None

    def step(self, gradient: Array, damping: float, floor: Array, accuracy: float) -> Array:
        """Levenberg and Marquardt's step: `damping` times the diagonal and `floor` is added to the
        diagonal. The error is a share `accuracy` of the step, in the norm of the energy."""
        if damping != self._damping[0]:
            self._solve = None
        self._damping, step = (damping, floor), np.zeros(len(gradient))
        while True:
            solve = self._solve = self._solve or _with_rows(self._preconditioner(), self._rows)
            self.reached = True
            if self._in_full and self._is_factor:
                return solve(-gradient * self._free)
            assert self._band
            fills = not self._is_factor and self._band.size * self._band.width <= MOST_FILLED
            writes_out = not self._in_full and self._hessian.cost_in_full <= MOST_IN_FULL
            most = MOST_ITERATIONS
            if not self._in_full and writes_out:
                most = min(int(self._iterations_in_full), most)
            elif self._in_full and fills:
                most = PATIENCE
            step, self.reached = self._conjugate_gradients(
                -gradient * self._free, solve, accuracy, most
            )
            if self.reached or self._out_of_time() or not (writes_out or (self._in_full and fills)):
                return step
            self._in_full, self._factorises, self._band = True, True, None
            self._matrix = None
            self.renew()

    def _preconditioner(self) -> Solve:
        (damping, floor), diagonal = self._damping, np.abs(self._matrix.diagonal())
        of_rows = (self._rows**2).sum(axis=0)
        self._added = ROUNDING * diagonal + damping * (diagonal + floor)
        unheld = diagonal + self._added + of_rows == 0
        self._added[unheld] = floor[unheld]
        # The rows may be all that holds the level, and Woodbury's identity needs the rest to solve.
        held = np.where(diagonal > 0, np.minimum(of_rows, WOODBURY * diagonal), of_rows)
        matrix = self._matrix + sparse.diags_array(self._added + held, format="csr")
        # Entries come and go with the point, and an order for fewer may not suit more.
        if self._band is None or matrix.nnz > self._entries:
            self._band, self._entries = Band(matrix), matrix.nnz
        if not self._in_full and (solve := self._spectral(diagonal)):
            self._is_factor = False
            return solve
        band, self._is_factor = self._band, True
        dense = 4 * matrix.nnz > band.size * band.width
        if band.width <= WIDEST_BAND or band.cost <= CHEAP_BAND or (dense and self._in_full):
            return band.cholesky(matrix)
        if self._factorises and band.size * band.width <= MOST_FILLED:
            return sparse_factor(matrix)
        from gramc.optimise.linear.multigrid import v_cycle

        self._is_factor = False
        return v_cycle(matrix)

    def _spectral(self, diagonal: Array) -> Solve | None:
        """For a quadratic in one field, under convolutions, that is nearly alike at every site."""
        objective = self._hessian.objective
        (name, shape), *others = objective.coordinates.shapes.items()
        convolved = all(isinstance(each, Convolution) for each in objective.operators.values())
        varies = objective.plan.curved or objective.plan.inequalities
        # A border may halve a curvature on the way through a convolution, and again coming back.
        even = diagonal.max() <= 4 ** len(shape) * diagonal.min()
        if others or varies or len(self._rows) or not (convolved and even):
            return None
        from gramc.optimise.linear.spectral import by_waves, centre_of

        program, impulse = objective.problem.program, np.zeros(len(diagonal))
        impulse.reshape(shape)[centre_of(shape)] = 1
        response = self._hessian.times(impulse) + self._added * impulse
        periodic = [axis in program.periodic for axis in program.reals[name].axes]
        return by_waves(response.reshape(shape), periodic)

    def _conjugate_gradients(
        self, right: Array, solve: Solve, accuracy: float, most: int
    ) -> tuple[Array, bool]:
        """The solution, and whether it is as accurate as was asked."""
        found, residual = np.zeros(len(right)), right.copy()
        direction = solve(residual)
        left = first = dot(residual, direction)
        for _ in range(most):
            if abs(left) <= accuracy**2 * first:
                return found, True
            if not left > 0:
                raise Indefinite
            if self._out_of_time():
                break
            pushed = self._matrix @ direction if self._in_full else self._hessian.times(direction)
            pushed = (pushed + self._added * direction) * self._free
            if not (curvature := dot(direction, pushed)) > 0:
                raise Indefinite
            found += left / curvature * direction
            residual -= left / curvature * pushed
            preconditioned = solve(residual)
            before, left = left, dot(residual, preconditioned)
            direction = preconditioned + left / before * direction
        return found, False
