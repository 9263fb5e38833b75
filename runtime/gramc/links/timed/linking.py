"""Links a film's dots by belief propagation: a law and a scene in, curves and probabilities out."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.links.law import Law
from gramc.links.timed.belief import FilmBeliefs
from gramc.links.timed.pairs import Film, durations_of, reaches_of
from gramc.links.timed.weights import links_of, routes_of, weights_of

LEAST_KEPT = 0.25  # the probability of a link, however poor the rest are


@Kernel
def _join(tails: Array, heads: Array, left: Array, entered: Array, joined: Array) -> None:
    for link in range(len(tails)):
        if not (left[tails[link]] or entered[heads[link]]):
            left[tails[link]] = entered[heads[link]] = joined[link] = True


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
        """Takes the likeliest links first, for as long as the expected F1 rises."""
        tails, heads, linked = self.likelier_than(LEAST_KEPT)
        order, count = np.argsort(-linked, kind="stable"), len(self.beliefs.state.awake)
        joined, found = np.zeros(len(order), bool), np.full(count, -1)
        _join(tails[order], heads[order], *np.zeros((2, count), bool), joined)
        order, true = order[joined], self.beliefs.state.linked.sum()
        scores = linked[order].cumsum() / (np.arange(1, len(order) + 1) + true)
        kept = order[: np.append(0, scores).argmax()]
        found[tails[kept]] = heads[kept]
        return found
