"""What laid axes say of the params: a `Layout` goes in, and sums for each kind come out."""

import math
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.thick.search import Layout

_COUNT_BINS = 32


@dataclass(frozen=True)
class KindSummary:
    """Of the curves of one kind. Variances are those of one coordinate across the axis."""

    curves: int
    lengths: Array  # [step]
    dots: Array  # [step]
    squares: float  # the sum of the dots' squared offsets, for each coordinate
    freedom: float  # the dots' worth of those that placing the knots has used up
    turns: Array  # [inner knot]: as chords
    turn_variances: Array
    stiffness: Array

    def count_energy(self, density: float, shape: float) -> float:
        """Of the steps' counts, which are negative binomial."""
        means = density * self.lengths
        # On a grid, since this is all that the log gamma function is needed for.
        grid = np.linspace(0, math.sqrt(self.dots.max(initial=0)) + 1, _COUNT_BINS) ** 2
        rising = [math.lgamma(shape + n) - math.lgamma(shape) - n * math.log(shape) for n in grid]
        energies = (shape + self.dots) * np.log1p(means / shape) - self.dots * np.log(means)
        return float(energies.sum() - np.interp(self.dots, grid, rising).sum())


def summaries(layout: Layout) -> list[KindSummary]:
    tubes, batch = layout.cloud.tubes, layout.batch
    knots, found = batch.knots[: len(batch.kinds)], []
    for kind in range(len(tubes.step)):
        steps = knots[batch.kinds == kind]
        inner = knots[(batch.kinds == kind) & (np.roll(batch.kinds, 1) == kind)]
        found.append(
            KindSummary(
                len(steps) - len(inner),
                steps["length"],
                steps["dots"],
                float(steps["squares"].sum()) / (tubes.dimensions - 1),
                float(steps["freedom"].sum()),
                inner["turn"],
                inner["turn_variance"],
                inner["stiffness"],
            )
        )
    return found
