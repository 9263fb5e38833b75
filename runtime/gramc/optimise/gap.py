"""The gap between the best energy and the best bound, and the rule by which it counts as closed.

Bounds go in as they are proven. Out come the verdict, and the note for a gap that stayed open.
"""

import math

from gramc.graph.cost_levels import cost_levels
from gramc.graph.factor_graph import FactorGraph
from gramc.optimise.incumbent import Incumbent
from gramc.solving import Answer, Options

TOLERANCE = 1e-3  # by default
# Work grows with the sites and with the digits, so a model with fewer sites gets more digits.
TOLERANCE_A_SITE = 1e-8
WIDE = 20  # tolerances. Annealing ends some 2% above the optimum, so it cannot narrow less


class Gap:
    """It is relative to the energy above `floor`, which no offset to a site's costs changes."""

    def __init__(self, graph: FactorGraph, options: Options) -> None:
        self.best, self.options = Incumbent(graph), options
        self.bound, self.error = -math.inf, 0.0  # the bound is before its allowance for rounding
        self.floor = -math.inf  # the least energy, if every site's own costs were all their least
        self.exact = False  # whether a method that is exact has finished
        self.promised = options.tolerance or TOLERANCE
        self.tolerance = options.tolerance or min(TOLERANCE, TOLERANCE_A_SITE * graph.free_sites)

    def prove(self, bound: float, error: float) -> None:
        if bound - error > self.bound - self.error:
            self.bound, self.error = bound, error

    @property
    def width(self) -> float:
        return self.best.energy - self.bound + self.error

    @property
    def scale(self) -> float:
        """At least one typical cost, and at most one a site, since an outlier that must be paid
        says nothing of how well the other sites are labelled."""
        graph, above = self.best.graph, max(self.bound - self.floor, 0.0)
        typical = cost_levels(graph).typical
        return min(max(above, typical), typical * graph.free_sites) if typical else above

    @property
    def allowed(self) -> float:
        """Rounding may use up the further digits of a small model, but not those promised."""
        return max(self.tolerance * self.scale, min(2 * self.error, self.promised * self.scale))

    @property
    def closed(self) -> bool:
        return self.exact or self.width <= self.allowed

    @property
    def narrow(self) -> bool:
        """Whether it is within what was promised, though perhaps not closed."""
        return self.closed or self.width <= self.promised * self.scale

    @property
    def wide(self) -> bool:
        return not self.closed and self.width > WIDE * self.allowed

    @property
    def blurred(self) -> bool:
        """Whether the allowance for rounding takes up most of what is allowed."""
        return 2 * self.error > self.allowed

    def answer(self, method: str, stopped: str | None = None, **diagnostics: object) -> Answer:
        late = self.options.out_of_time()
        stopped = stopped or ("gap" if self.closed else "seconds" if late else "stall")
        notes, began = [], "The time ran out" if stopped == "seconds" else "The search stalled"
        if stopped != "sweeps" and not self.narrow:
            notes = [f"{began} before it had a bound, so a lower energy may exist."]
        if notes and self.bound > -math.inf:
            notes = [
                f"{began} {self.width:.3g} above its lower bound, so a lower energy may exist. "
                "The bound itself may be loose, as it is for frustrated couplings."
            ]
        return Answer(
            method,
            self.best.fields,
            bound=self.bound - self.error if self.bound > -math.inf else None,
            diagnostics={"stopped": stopped, **diagnostics},
            notes=notes,
        )
