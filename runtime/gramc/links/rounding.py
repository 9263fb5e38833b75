"""From the probabilities of links to a grouping."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel

# Taking a link raises the expected F1 once its probability passes half of that F1.
WORTH_A_LINK = 0.4


@Kernel
def _join(tails: Array, heads: Array, far_ends: Array, mates: Array, may_close: bool) -> None:
    for pair in range(len(tails)):
        tail, head = tails[pair], heads[pair]
        if mates[tail, 1] < 0 and mates[head, 1] < 0 and (may_close or far_ends[tail] != head):
            mates[tail, 1], mates[head, 1] = mates[tail, 0], mates[head, 0]
            mates[tail, 0], mates[head, 0] = head, tail
            one, other = far_ends[tail], far_ends[head]
            far_ends[one], far_ends[other] = other, one


def round_links(
    count: int,
    tails: Array,
    heads: Array,
    linked: Array,
    least: float = WORTH_A_LINK,
    may_close: bool = False,
) -> Array:
    """Each dot's two neighbours or −1, taking the likeliest links first."""
    likely = np.flatnonzero((linked > least) & (tails < heads))
    likely = likely[np.argsort(-linked[likely], kind="stable")]
    mates = np.full((count, 2), -1)
    _join(
        *(ends[likely].astype(np.int64) for ends in (tails, heads)),
        np.arange(count),
        mates,
        may_close,
    )
    return mates
