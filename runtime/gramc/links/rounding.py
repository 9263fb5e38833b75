"""From the probabilities of links to a grouping."""

import numpy as np

from gramc.kernels import Kernel
from gramc.problem import Array

# Taking a link raises the expected F1 once its probability passes half of that F1.
WORTH_A_LINK = 0.4


@Kernel
def _join(tails: Array, heads: Array, far_ends: Array, mates: Array) -> int:
    loops = 0
    for pair in range(len(tails)):
        tail, head = tails[pair], heads[pair]
        if mates[tail, 1] >= 0 or mates[head, 1] >= 0:
            continue
        if far_ends[tail] == head:
            loops += 1
            continue
        mates[tail, int(mates[tail, 0] >= 0)], mates[head, int(mates[head, 0] >= 0)] = head, tail
        one, other = far_ends[tail], far_ends[head]
        far_ends[one], far_ends[other] = other, one
    return loops


def round_links(
    count: int, tails: Array, heads: Array, linked: Array, least: float = WORTH_A_LINK
) -> tuple[Array, int]:
    """Each dot's two neighbours or −1, taking the likeliest links first; and the loops refused."""
    likely = np.flatnonzero((linked > least) & (tails < heads))
    likely = likely[np.argsort(-linked[likely], kind="stable")]
    mates = np.full((count, 2), -1)
    pairs = (ends[likely].astype(np.int64) for ends in (tails, heads))
    return mates, _join(*pairs, np.arange(count), mates)
