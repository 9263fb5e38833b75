"""Links a film's dots by belief propagation: a law and a scene in, curves and probabilities out."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.links.law import Law
from gramc.links.rounding import WORTH_A_LINK
from gramc.links.timed.belief import FilmBeliefs
from gramc.links.timed.pairs import Film, durations_of, reaches_of
from gramc.links.timed.weights import links_of, routes_of, weights_of


@Kernel
def _join(tails: Array, heads: Array, successors: Array, entered: Array) -> None:
    for link in range(len(tails)):
        if successors[tails[link]] < 0 and not entered[heads[link]]:
            successors[tails[link]], entered[heads[link]] = heads[link], True


class Linking:
    """The probable links of a film. `lengths` are draws of each step's length."""

    def __init__(
        self, law: Law, film: Film, lengths: list[Array], sweeps: int | None = None
    ) -> None:
        pairs = film.pairs(durations_of(law.visual), reaches_of(law, lengths))
        self.crowded, self.links = pairs.crowded, links_of(pairs, routes_of(law.visual)[1])
        self.beliefs = FilmBeliefs(law, film, self.links)
        weights = weights_of(law, film, self.links)
        self.beliefs.settle(weights, *((sweeps, False) if sweeps else ()))

    def likelier_than(self, least: float) -> tuple[Array, Array, Array]:
        """Tails, heads and probabilities."""
        kept = np.flatnonzero((linked := self.beliefs.state.linked) > least)
        return self.links.tails[kept], self.links.heads[kept], linked[kept]

    def successors(self) -> Array:
        """Takes the likeliest links first."""
        tails, heads, linked = self.likelier_than(WORTH_A_LINK)
        order, count = np.argsort(-linked, kind="stable"), len(self.beliefs.state.awake)
        _join(tails[order], heads[order], found := np.full(count, -1), np.zeros(count, bool))
        return found
