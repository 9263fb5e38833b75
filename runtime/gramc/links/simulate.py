"""Draws dots from a visual grammar: first the derivation, then the places."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.geometry import X_AXIS, padded
from gramc.links.law import Law
from gramc.links.scene import DOTS
from gramc_compiler.errors import DataError
from gramc_compiler.visual.form import ROOT

_BATCH, _ATTEMPTS = 4096, 400


def derive(law: Law, count: int | None, rng: np.random.Generator) -> Array:
    """The production that places each dot, curve after curve.

    With `count`, the root goes on until there are that many dots, and the last curve stops there.
    Where its kind may not stop, the last few curves are drawn again.
    """
    made = _chain(law, count, rng)
    for attempt in range(_ATTEMPTS):
        if not (count and law.stops[law.targets[made[-1]]] == 0):
            return made
        kept = np.flatnonzero(law.sources[made] == ROOT)[-1 - attempt // 20 :][0]
        made = np.concatenate([made[:kept], _chain(law, count - kept, rng)])
    raise DataError(f"`{law.visual.name}` seems unable to draw exactly {count:,} dots")


def _chain(law: Law, count: int | None, rng: np.random.Generator) -> Array:
    starts = np.flatnonzero(law.sources == ROOT)
    if count and not law.chances[starts].any():
        raise DataError("with these probabilities the grammar draws no dots")
    shares = law.chances / (
        1 if count is None else np.where(law.sources == ROOT, 1 - law.finish, 1)
    )
    options = {
        source: [(float(shares[n]), int(n)) for n in np.flatnonzero(law.sources == source)]
        for source in (ROOT, *range(len(law.stops)))
    }
    targets, state = law.targets.tolist(), ROOT
    made: list[int] = []
    while True:
        for threshold in rng.random(_BATCH).tolist():
            if len(made) == count:
                return np.array(made, np.int64)
            for share, production in options[state]:
                if (threshold := threshold - share) < 0:
                    made.append(production)
                    state = targets[production]
                    break
            else:
                if state == ROOT and count is None:
                    return np.array(made, np.int64)
                state = ROOT
        if len(made) > DOTS.most:
            raise DataError(f"this draw passes {DOTS}; give a number of dots")


def place(
    law: Law, made: Array, corner: Array, box: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The points and directions [3, dot] for a derivation, with all curves growing together."""
    points, directions = np.zeros((3, len(made))), np.zeros((3, len(made)))
    continues = np.append(law.sources[made] != ROOT, False)
    growing = np.flatnonzero(~continues[:-1])
    while len(growing):
        for production in np.unique(made[growing]):
            dots, density = growing[made[growing] == production], law.densities[production]
            p, a = points[:, dots - 1], directions[:, dots - 1]
            if density.production.source == ROOT:
                p, a = 0 * p, 0 * a + X_AXIS
            if density.production.chart.centre is None:
                uniform = padded(corner + rng.random((len(dots), law.dimensions)) * box).T
                points[:, dots], directions[:, dots] = uniform, density.draw(p, a, rng)[1]
            else:
                points[:, dots], directions[:, dots] = density.draw(p, a, rng)
        growing = growing[continues[growing + 1]] + 1
    return points, directions
