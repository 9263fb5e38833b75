"""What a result says of a grouping: curves in; the arrays for each dot, and the terms, out."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import Curves
from gramc.links.law import Law
from gramc.links.quadrature import log_sum
from gramc.links.scene import NEXT, Scene
from gramc.links.scorer import Scorer

CLUTTER = -1
AXES = ("axis", "axis_curve")  # the arrays that have a row for each knot, and not for each dot


def kinds_of(
    scorer: Scorer, scene: Scene, curves: Curves, rng: np.random.Generator | None = None
) -> Array:
    """Each curve's position among the root's kinds: the likeliest, or as drawn by `rng`.

    A lone dot is CLUTTER wherever the root has that.
    """
    visual = scorer.law.visual
    kinds, found = visual.curve_kinds, np.zeros(len(curves), np.int64)
    if any(visual.kinds[each.target].clutter for each in visual.starts):
        found[curves.lengths == 1] = CLUTTER
    if len(kinds) > 1:
        proper = curves.chosen(found != CLUTTER)
        logs = np.zeros((len(kinds), len(proper)))
        for row, kind in zip(logs, kinds, strict=True):
            starts = [n for n, each in enumerate(visual.starts) if each.target == kind]
            row[:] = log_sum(-np.array([scorer.energies(scene, proper, (n,)) for n in starts]), 0)
        noise = 0 if rng is None else rng.gumbel(size=logs.shape)
        found[found != CLUTTER] = (logs + noise).argmax(axis=0)
    return found


def arrays_of(curves: Curves, kinds: Array) -> dict[str, Array]:
    """Curves are numbered in the order of their first rows."""
    numbers = np.full(len(curves), CLUTTER)
    kept = np.flatnonzero(kinds != CLUTTER)
    first_rows = np.minimum.reduceat(curves.dots, curves.bounds[:-1]) if len(curves) else numbers
    numbers[kept[np.argsort(first_rows[kept])]] = np.arange(len(kept))
    return {
        NEXT: curves.successors(),
        "curve": curves.spread(numbers),
        "order": curves.ranks(),
        "kind": curves.spread(kinds),
    }


def terms_of(law: Law, curves: Curves, energies: Array) -> dict[str, float]:
    return {"curves": float(energies.sum()), "root": law.order_energy(curves.children)}
