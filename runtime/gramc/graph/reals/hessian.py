"""The Hessian of the energy of real fields: as a product with a vector, and as a sparse matrix.

In comes an objective, at the point where it was last evaluated. The variables are the fields
themselves, never their roots, and then the result of each `let` and operator in turn. Terms and
inequalities are local in the variables; each step from the fields to the others is linearised.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, box_of, box_shape, evaluate, over, window
from gramc.graph.problem import Problem
from gramc.graph.reals.objective import Objective
from gramc_compiler.codegen.stencils.plan import Expansion, HessianPlan
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.reads import Extent, Read

Entries = tuple[Array, Array, Array]  # values, rows and columns
FEW_ROWS = 32  # each costs a solve, whenever the preconditioner is made
DENSE_GAIN = 30  # how many times as fast a dense product multiplies as a sparse one


def _matrix(entries: Iterable[Entries], shape: tuple[int, int]) -> Any:
    if not (parts := list(entries)):
        return sparse.csr_array(shape)
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    values[~np.isfinite(values)] = 0
    return sparse.csr_array((values, (rows, columns)), shape)


class Hessian:
    """`look` reads the point from the objective, and `assemble` then takes second derivatives."""

    def __init__(self, objective: Objective, plan: HessianPlan) -> None:
        self.objective, self.plan = objective, plan
        self._parts, self._size = dict(objective.coordinates.parts), objective.coordinates.size
        self._made = [s if isinstance(s, str) else str(s.let) for s in objective.plan.steps]
        for name in self._made:
            first, self._size = self._size, self._size + objective.value(name).size
            self._parts[name] = slice(first, self._size)
        self._columns_of: dict[tuple[Read, Extent], Array] = {}
        self._problem: Problem = objective.problem
        self._local: Any = None
        self._jacobians: dict[str, Any] = {}  # of the lets, by the variables before them
        self._of_excesses: Any = None

    def look(self) -> None:
        """Formulas then read the objective's own arrays, and so follow it from point to point."""
        variables = {name: self.objective.value(name)[0, ...] for name in self._parts}
        self._problem = self.objective.problem.with_data(variables)

    def values(self, formula: Formula, extent: Extent) -> Array:
        """Of a formula of the variables, at each site where it applies."""
        if (box := box_of(self._problem, extent)) is None:
            return np.zeros(0)
        found = evaluate(self._problem, formula, box, self.objective.fields)
        return np.broadcast_to(found, box_shape(box)).flatten()

    def spread_over(self, values: Array, extent: Extent) -> Array:
        """Such values on the whole grid, as formulas read them."""
        whole = np.zeros(self._problem.shape_on(extent.axes))
        if (box := box_of(self._problem, extent)) is not None:
            whole[over(box)] = values.reshape(box_shape(box))
        return whole

    def excesses(self) -> Array:
        """Of all inequalities, end to end."""
        found = [self.values(each.value, each.extent) for each in self.plan.inequalities]
        return np.concatenate([np.zeros(0), *found])

    def typical(self, values: Array) -> Array:
        """One for each excess, as the mean of those of its inequality that are not 0."""
        found = np.empty(len(values))
        for _, rows in self._inequalities:
            found[rows] = values[rows].sum() / max(np.count_nonzero(values[rows]), 1)
        return found

    def linearise(self) -> None:
        """Takes the slopes of the lets and of the excesses."""
        for name, let in self.plan.lets.items():
            part, box = self._parts[name], box_of(self._problem, let.extent)
            rows = self._numbers(name)[over(box)].ravel() - part.start if box else np.zeros(0, int)
            shape = part.stop - part.start, part.start
            self._jacobians[name] = _matrix(self._slopes(let, rows), shape)
        entries = [e for each, rows in self._inequalities for e in self._slopes(each, rows)]
        count = sum(len(rows) for _, rows in self._inequalities)
        self._of_excesses = _matrix(entries, (count, self._size))

    def assemble(self, multipliers: Array, weights: Array, diagonal: Array) -> None:
        """The Hessian of the Lagrangian, plus `weights` on the excesses' squared changes, plus
        `diagonal` on the fields."""
        entries = [e for term in self.plan.terms for e in self._curvatures(term, 1.0)]
        for name, let in self.plan.lets.items():
            if box := box_of(self._problem, let.extent):
                entries += self._curvatures(
                    let, self.objective.slope(name)[0, ...][over(box)].ravel()
                )
        for each, rows in self._inequalities:
            entries += self._curvatures(each, multipliers[rows])
        sites = np.arange(len(diagonal), dtype=np.int32)
        half = _matrix([*entries, (diagonal / 2, sites, sites)], (self._size, self._size))
        self._local = half + half.T
        if len(weights):
            self._local += self._of_excesses.T @ (sparse.diags_array(weights) @ self._of_excesses)

    def times(self, move: Array) -> Array:
        return self._pulled_back(self._local @ self._pushed_on(move))

    def excess_changes(self, move: Array) -> Array:
        if not self._inequalities:
            return np.zeros(0)
        return np.asarray(self._of_excesses @ self._pushed_on(move))

    def excess_slopes(self, multipliers: Array) -> Array:
        """The gradient of the excesses' sum, each times its multiplier."""
        if not self._inequalities:
            return np.zeros(self.objective.coordinates.size)
        return self._pulled_back(self._of_excesses.T @ multipliers)

    @cached_property
    def cost_in_full(self) -> float:
        """Of writing the operators into the matrix, in sparse multiplications."""
        cost = 0.0
        for name, operator in self.objective.operators.items():
            rows, length = self.objective.value(name).size, operator.row_length
            dense = length == math.prod(operator.operand_shape)
            cost += length**2 * ((rows + length) / DENSE_GAIN if dense else rows)
        return cost

    def matrix(self, in_full: bool) -> tuple[Any, Array]:
        """By the fields alone: a sparse matrix, and rows R whose RᵀR is to be added to it.

        Unless `in_full`, an operator with few results, such as a sum, gives such rows. Any other's
        part is lumped onto the diagonal, which is right for smooth moves and stiff for rough ones.
        """
        found, rows = self._local, [np.zeros((0, self.objective.coordinates.size))]
        for name in reversed(self._made):
            own = self._parts[name]
            rest, block = found[: own.start, : own.start], found[own, own]
            if name in self.plan.lets:
                through = self._jacobians[name]
                inner = through.T @ (block @ through)
            else:
                operand = self._operand(name)
                placed = sparse.eye_array(
                    operand.stop - operand.start, own.start, k=operand.start, format="csr"
                )
                if not in_full and block.shape[0] <= FEW_ROWS:
                    found = rest
                    rows.append(self._rows_of(own, block))
                    continue
                if not in_full:
                    found = rest + placed.T @ sparse.diags_array(self._lumped(name, block)) @ placed
                    continue
                operator = self._matrices[name]
                inner = placed.T @ sparse.csr_array(operator.T @ (block @ operator)) @ placed
                through = sparse.csr_array(operator) @ placed
            across = found[: own.start, own] @ through
            found = sparse.csr_array(rest + inner + across + across.T)
        return sparse.csr_array(found), np.concatenate(rows)

    @cached_property
    def _matrices(self) -> dict[str, Any]:
        return {name: operator.matrix() for name, operator in self.objective.operators.items()}

    def _lumped(self, name: str, block: Any) -> Array:
        weights = abs(block).sum(axis=1).reshape(self.objective.value(name).shape)
        return self.objective.curvature_through(name, weights).ravel()

    def _rows_of(self, results: slice, block: Any) -> Array:
        curvatures, directions = np.linalg.eigh(block.toarray())
        slopes = np.zeros((len(curvatures), self._size))
        slopes[:, results] = (directions * np.sqrt(np.maximum(curvatures, 0))).T
        return np.array([self._pulled_back(row) for row in slopes])

    def _operand(self, name: str) -> slice:
        return self._parts[self._problem.program.operations[name].operand]

    def _pushed_on(self, move: Array) -> Array:
        """How all variables change with the fields."""
        changes = np.empty(self._size)
        changes[: len(move)] = move
        for name in self._made:
            own = self._parts[name]
            if name in self.plan.lets:
                changes[own] = self._jacobians[name] @ changes[: own.start]
            else:
                operator = self.objective.operators[name]
                operand = changes[self._operand(name)].reshape(operator.operand_shape)
                changes[own] = operator.forward(operand).ravel()
        self.objective.projections += 0.5
        return changes

    def _pulled_back(self, slopes: Array) -> Array:
        for name in reversed(self._made):
            own = self._parts[name]
            if name in self.plan.lets:
                slopes[: own.start] += self._jacobians[name].T @ slopes[own]
            else:
                operator = self.objective.operators[name]
                back = operator.adjoint(slopes[own].reshape(operator.result_shape))
                slopes[self._operand(name)] += back.ravel()
        self.objective.projections += 0.5
        return slopes[: self.objective.coordinates.size]

    @cached_property
    def _inequalities(self) -> list[tuple[Expansion, Array]]:
        """Each, with its places among the excesses."""
        found, first = [], 0
        for each in self.plan.inequalities:
            box = box_of(self._problem, each.extent)
            count = 0 if box is None else math.prod(box_shape(box))
            found.append((each, np.arange(first, first + count, dtype=np.int32)))
            first += count
        return found

    def _numbers(self, name: str) -> Array:
        part = self._parts[name]
        numbers = np.arange(part.start, part.stop, dtype=np.int32)
        return numbers.reshape(self.objective.value(name).shape[1:])

    def _columns(self, read: Read, extent: Extent, box: Box) -> Array:
        if (read, extent) not in self._columns_of:
            found = window(self._problem, self._numbers(read.name), read.slots, box)
            self._columns_of[read, extent] = np.broadcast_to(found, box_shape(box)).flatten()
        return self._columns_of[read, extent]

    def _slopes(self, of: Expansion, rows: Array) -> Iterator[Entries]:
        if (box := box_of(self._problem, of.extent)) is not None:
            for read, slope in of.slopes.items():
                yield self.values(slope, of.extent), rows, self._columns(read, of.extent, box)

    def _curvatures(self, of: Expansion, weights: Array | float) -> Iterator[Entries]:
        """Half of a symmetric matrix, which its transpose completes."""
        if (box := box_of(self._problem, of.extent)) is not None:
            for (a, b), formula in of.curvatures.items():
                values = self.values(formula, of.extent) * weights * (0.5 if a == b else 1)
                yield values, self._columns(a, of.extent, box), self._columns(b, of.extent, box)
