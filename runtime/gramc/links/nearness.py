"""Which dots are near which: by scipy's k-d tree, or for a few dots by all their distances."""

from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.scene import Scene

FEW = 300  # dots, for which importing scipy.spatial would take longer than all the searches
_COMPANY = 16  # neighbours, whose distance tells the density


class _AllPairs:
    """What is used here of a `cKDTree`."""

    def __init__(self, points: Array) -> None:
        self.data = points
        self.indices = np.lexsort(points.T)  # so that the order of the rows given has no effect

    def _distances(self, points: Array) -> Array:
        axes = zip(points.T, self.data.T, strict=True)
        return np.asarray(np.sqrt(sum(np.subtract.outer(own, all_) ** 2 for own, all_ in axes)))

    def query(
        self, points: Array, k: list[int], distance_upper_bound: float = np.inf
    ) -> tuple[Array, Array]:
        """The distance to each k-th nearest, and its row; or infinity, and the number of rows."""
        count, ranks = len(self.data), np.minimum(np.array(k) - 1, len(self.data))
        distances = np.column_stack([self._distances(points), np.full(len(points), np.inf)])
        others = np.argsort(distances, axis=1)[:, ranks]
        distances = np.take_along_axis(distances, others, axis=1)
        near = distances < distance_upper_bound
        return np.where(near, distances, np.inf), np.where(near, others, count)

    def query_pairs(self, reach: float, output_type: str) -> Array:
        return np.argwhere(np.triu(self._distances(self.data) <= reach, 1))


def tree_of(scene: Scene) -> Any:
    return tree_over(scene.points if scene.points[:, 2].any() else scene.points[:, :2])


def tree_over(points: Array) -> Any:
    if len(points) <= FEW:
        return _AllPairs(points)
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False)


def spatial_order(scene: Scene) -> Array:
    """An order in which dots that are near in space are near in memory."""
    return np.asarray(tree_of(scene).indices, np.int64)


def originals_of(points: Array) -> Array:
    """For each dot, the first row that is at its place."""
    # Sorting along a direction that no lattice has is far quicker than sorting rows.
    order = np.argsort(points[:, 0] + np.e * points[:, 1] + np.pi * points[:, 2], kind="stable")
    first = np.diff(points[order], axis=0, prepend=np.inf).any(axis=1)
    originals = np.empty_like(order)
    originals[order] = order[first][first.cumsum() - 1]
    return originals


def distinct_tree(scene: Scene) -> Any:
    """Of the dots, with each place once."""
    return tree_of(scene.reordered(np.unique(originals_of(scene.points))))


def typical_spacing(scene: Scene) -> float:
    """The median distance from a dot to the nearest that is elsewhere, or 0."""
    tree = distinct_tree(scene)
    if len(tree.data) < 2:
        return 0.0
    return float(np.median(tree.query(tree.data[:: 1 + len(tree.data) // 10_000], [2])[0]))


def crop_of(points: Array, count: int) -> Array:
    """The rows of so many dots around one that is in denser company than most, and well inside."""
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    inner = np.argsort(radii, kind="stable")[: len(points) // 4 : 1 + len(points) // 400]
    distances = tree_over(points).query(points[inner], [_COMPANY])[0][:, 0]
    centre = points[inner[np.argsort(distances)[len(inner) // 4]]]
    return np.sort(np.argpartition(np.linalg.norm(points - centre, axis=1), count)[:count])
