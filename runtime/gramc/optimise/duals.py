"""The dual variables of norms, such as rounded corners, in the method of Chan, Golub and Mulet.

In come the components of each norm at the two ends of a step. Out go duals inside the unit ball,
which tend to component / norm, and which the objective holds for the Hessian to read.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.hessian import Hessian

TO_SURFACE = 0.99  # the share of the way to the ball's surface that one step may go


class Duals:
    def __init__(self, hessian: Hessian) -> None:
        self._hessian, self._norms = hessian, hessian.plan.norms
        self._duals = [np.zeros(each.shape) for each in self._components()]
        self._before: list[tuple[Array, Array]] = []

    def _components(self) -> list[Array]:
        values = self._hessian.values
        found = (np.stack([values(c, n.extent) for c in n.components]) for n in self._norms)
        return [np.nan_to_num(each, copy=False, posinf=0, neginf=0) for each in found]

    def hold(self) -> None:
        """At the start of a step."""
        hessian = self._hessian
        for norm, duals in zip(self._norms, self._duals, strict=True):
            named = zip(norm.duals, duals, strict=True)
            hessian.objective.hold({n: hessian.spread_over(d, norm.extent) for n, d in named})
        hessian.look()
        lengths = (hessian.values(norm.length, norm.extent) for norm in self._norms)
        self._before = [
            (components, np.where(length > 0, length, np.inf))
            for components, length in zip(self._components(), lengths, strict=True)
        ]

    def advance(self, share: float) -> float:
        """At the end of a share of Newton's step. The duals take the whole of theirs. Gives the
        largest change of a norm's components, as a share of that norm."""
        strain = 0.0
        for duals, (before, length), after in zip(
            self._duals, self._before, self._components(), strict=True
        ):
            change = (after - before) / share
            strain = max(strain, float((np.abs(change) / length).max(initial=0)))
            found = (before + change - duals * (before * change).sum(axis=0) / length) / length
            limit = 1 - (1 - TO_SURFACE) * (1 - np.sqrt((duals**2).sum(axis=0)))
            duals[:] = found * (limit / np.maximum(np.sqrt((found**2).sum(axis=0)), limit))
        return strain
