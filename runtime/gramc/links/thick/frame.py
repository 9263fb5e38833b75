"""Puts scenes where the search sees the same dots, whatever their order, offset and orientation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.box import principal_axes
from gramc.links.curves import Curves
from gramc.links.forward import ROOTED
from gramc.links.geometry import padded
from gramc.links.quadrature import log_sum
from gramc.links.scene import Scene
from gramc.links.scorer import Scorer
from gramc.links.thick.cloud import Dots


def _densities(scorer: Scorer, scene: Scene, kinds: Sequence[int]) -> Array:
    """The energy of the root's starting one of these kinds at each dot, given that it does."""
    law = scorer.law
    starts = [n for n, each in enumerate(law.visual.starts) if each.target in kinds]
    if not law.chances[starts].any() or not any(law.visual.starts[n].chart.centre for n in starts):
        return scene.uniform
    lone = Curves.of_rows(np.arange(len(scene))[:, None])
    energies = np.array([scorer.energies(scene, lone, (n,), ROOTED) for n in starts])
    return np.asarray(np.log(law.chances[starts].sum()) - log_sum(-energies, 0))


@dataclass(frozen=True)
class Framed:
    """A scene along its principal axes. Its dots run outwards, so a stride thins them evenly."""

    dots: Dots
    rows: Array  # in the scene, of each of those
    centre: Array
    axes: Array

    @classmethod
    def of(cls, scorer: Scorer, scene: Scene) -> "Framed":
        visual, points = scorer.law.visual, scene.points[:, : scorer.law.dimensions]
        centre, axes = points.mean(axis=0), principal_axes(points)
        placed = padded((points - centre) @ axes)
        rows = np.argsort(np.einsum("ij,ij->i", placed, placed), kind="stable")
        starts = np.array([_densities(scorer, scene, [kind]) for kind in visual.curve_kinds])
        strays = _densities(scorer, scene, [n for n, k in enumerate(visual.kinds) if k.clutter])
        return cls(Dots(placed, starts, strays).chosen(rows), rows, centre, axes)

    def restored(self, points: Array) -> Array:
        return np.asarray(points[:, : len(self.centre)] @ self.axes.T + self.centre)


def side_by_side(scenes: Sequence[Dots]) -> Dots:
    """Scenes as one, so far apart that no curve joins two."""
    total, apart = sum(map(len, scenes)), 8 * max(np.abs(each.points).max() for each in scenes)
    shares = [each.chosen(np.arange(len(each)), total / len(each)) for each in scenes]
    return Dots(
        np.concatenate([np.add(each.points, (n * apart, 0, 0)) for n, each in enumerate(shares)]),
        np.hstack([each.starts for each in shares]),
        np.concatenate([each.strays for each in shares]),
    )
