"""A scene to try the solvers on, and a measure of how well a grouping matches the truth."""

import numpy as np

from gramc.backend.arrays import Array

_STEP = 0.22
# Where each curve begins, its heading in degrees, and the turn at each of its dots.
_THREE_CURVES = (
    ((-1.55, -0.95), 62, [-4, -7, -9, -10, -11, -10, -9, -6, -2, 4, 9, 13, 15, 16, 14]),
    ((-1.3, 1.05), -28, [-6, -9, -10, -8, -3, 3, 8, 12, 14, 15, 13, 10, 7]),
    ((0.35, -1.4), 66, [5, 8, 9, 9, 7, 3, -3, -9, -13, -16, -17, -15]),
)


def three_curves() -> tuple[Array, Array]:
    """Shuffled dots and their true `next`: three crossing curves, after the paper's figure 1.

    They suit the paper's params, which are those of the bundled `curves`.
    """
    rng = np.random.default_rng(1991)
    points: list[Array] = []
    successors: list[int] = []
    for start, heading, turns in _THREE_CURVES:
        headings = np.radians(heading + np.cumsum([0, *turns])) + rng.normal(
            0, 0.05, len(turns) + 1
        )
        steps = np.column_stack([np.cos(headings), np.sin(headings)])
        steps *= rng.normal(_STEP, 0.02, (len(steps), 1))
        successors += [*range(len(points) + 1, len(points) + len(steps) + 1), -1]
        points += [*np.cumsum([start, *steps], axis=0)]
    return shuffled(np.array(points), np.array(successors), rng)


def shuffled(points: Array, successors: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The same dots and links, with the rows in a random order."""
    order = rng.permutation(len(points))
    return points[order], np.append(np.argsort(order), -1)[successors[order]]


def link_counts(found: Array, true: Array) -> tuple[int, int, int]:
    """The links in both of two `next` arrays, and in each. A link's way does not count."""
    tails = np.flatnonzero(found >= 0)
    both = (true[tails] == found[tails]) | (true[found[tails]] == tails)
    return int(both.sum()), len(tails), int((true >= 0).sum())


def link_f1(found: Array, true: Array) -> float:
    """The harmonic mean of the precision and the recall of links, either way."""
    both, *each = link_counts(np.asarray(found), np.asarray(true))
    return 2 * both / sum(each) if sum(each) else 1.0
