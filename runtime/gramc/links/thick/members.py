"""Which curve shows each dot, and where along its axis: laid axes go in, and a grouping out."""

from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import Curves
from gramc.links.thick.refining import LAST
from gramc.links.thick.search import Layout


@dataclass(frozen=True)
class Members:
    """For each dot, in the order in which the dots were given."""

    curve: Array  # the piece that most likely shows it, or −1 for clutter
    chance: Array  # the probability of that
    along: Array  # its distance along that piece

    def reordered(self, order: Array) -> "Members":
        return Members(self.curve[order], self.chance[order], self.along[order])

    def curves(self) -> Curves:
        """Those of the pieces that have dots, after each dot of clutter as a curve of one."""
        dots = np.lexsort((self.along, self.curve))
        ranked = self.curve[dots]
        firsts = np.flatnonzero((ranked < 0) | (np.diff(ranked, prepend=-1) != 0))
        return Curves(dots, np.append(firsts, len(dots)))


def _firsts(keys: Array) -> Array:
    return np.flatnonzero(np.diff(keys, prepend=-1))


def members(layout: Layout) -> Members:
    batch, scenery = layout.batch, layout.cloud.scenery
    size, total = len(batch.kinds), scenery.clutter + scenery.laid
    curve, chance, along = (
        np.full(scenery.dots, -1),
        scenery.clutter / total,
        np.zeros(scenery.dots),
    )
    steps = np.repeat(np.arange(size), np.diff(batch.knots["pairs"][: size + 1]))
    dots, shown = batch.dots[: len(steps)], batch.shown[: len(steps)]
    if len(steps):
        owners = np.append(0, (batch.kinds == LAST).cumsum())[:size]
        vectors = np.diff(batch.points, axis=0, append=0) * (batch.kinds != LAST)[:, None]
        lengths = np.linalg.norm(vectors, axis=1)
        before = lengths.cumsum() - lengths
        before -= before[_firsts(owners)][owners]
        offsets = scenery.cells.points[dots] - batch.points[steps]
        places = before[steps] + np.einsum("ij,ij->i", offsets, vectors[steps]) / lengths[steps]
        # By dot and then by curve, with the step that shows it most first.
        keys = dots.astype(np.int64) * len(layout.pieces) + owners[steps]
        order = np.lexsort((-shown, keys))
        firsts = _firsts(keys[order])
        sums, best = np.add.reduceat(shown[order], firsts), order[firsts]
        ranked = np.lexsort((-sums, dots[best]))
        ranked = ranked[_firsts(dots[best[ranked]])]
        ranked = ranked[sums[ranked] > scenery.clutter[dots[best[ranked]]]]
        pairs = best[ranked]
        own = dots[pairs]
        curve[own], along[own] = owners[steps[pairs]], places[pairs]
        chance[own] = sums[ranked] / total[own]
    return Members(curve, chance, along).reordered(np.argsort(layout.cloud.order))
