"""The arguments of the kernel of messages, and the stages that a bundle of 16 lines goes through.

A site's belief is its own cost plus a message from each line through it. A line takes the beliefs
less its old messages, passes out and back, and adds the new ones.
"""

from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array

# Passes from a line's start, passes from its end, and moves between the planes and a workspace.
BOUND, SCORE, OUT, BACK, DECODE, FETCH, FETCH_LABELS, STORE, STORE_LABELS = range(9)
RENEWING = np.array([FETCH, OUT, BACK, STORE])
DECODING = np.array([FETCH, OUT, DECODE, BACK, STORE, STORE_LABELS])
BOUNDING = np.array([FETCH, BOUND])
SCORING = np.array([FETCH_LABELS, SCORE])  # for two symbols. The labels take the beliefs' place
MEET = -1  # among a thread's bundles: the end of a batch, where it waits for the others


class Bundles(NamedTuple):
    """Lines, 16 to a bundle. Spare lanes repeat a line, and so write what its own lane does."""

    rows: int  # of beliefs or messages, a bundle
    local_rows: int  # a bundle, or 0 where all costs are in the arcs
    kept_rows: int  # a bundle
    moves: Array
    starts: Array  # [bundle, phase, lane]: where in the planes of beliefs each line begins
    lies: Array  # [bundle, phase]
    messages: Array
    kept: Array  # for each state, what last reached it from the other way
    local: Array  # the costs that vary from site to site
    active: Array  # for each bundle, a bit for each lane that is not spare
    # [2, bundle], summed over those lanes: the least cost, which is infinite if a line has no path;
    # and the size of what min-plus rounded, or how far sum-product moved the messages.
    reports: Array


class MessageWorkspace(NamedTuple):
    """The scratch arrays of one thread."""

    bundles: Array
    beliefs: Array  # a bundle's, and then as many rows again for weights or labels
    kept: Array  # for sum-product, which needs nothing from earlier sweeps
    rolling: Array  # three equal parts. The junctions of each lie at the end of the part before


class Task(NamedTuple):
    """What one call of the kernel does to each bundle."""

    stages: Array
    shares: Array = np.ones((1, 1))  # of min-plus: [bundle, node], or one row for all bundles
    pace: float = 1.0  # of sum-product: how much of each change a message takes
