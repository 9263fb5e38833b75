"""Changes to the layers of a trellis: closing them into a ring, and trimming dead states.

Layers go in, and new layers come out.
"""

from collections.abc import Sequence

import numpy as np

from gramc.exact.trellis.form import Array, Layer, only_equal
from gramc.exact.trellis.states import TrellisTooLarge

TRIMMING_ROUNDS = 16  # what is left after these is harmless, and only wastes a little time


def recurrent(layers: Sequence[Layer]) -> list[Layer]:
    """A column's layers, without the states that a line with no ends cannot use."""
    nowhere = np.full(layers[0].sources, np.inf)
    return trimmed(layers, 0, nowhere, nowhere)[0]


def paired_with_starts(layers: Sequence[Layer], most_arcs: int) -> tuple[list[Layer], Array, Array]:
    """A copy of a column's layers for each state in which a ring may start, and so must end."""
    starts = layers[0].sources
    if starts * max(len(layer.cost) for layer in layers) > most_arcs:
        raise TrellisTooLarge(most_arcs)
    copies = np.arange(starts)[:, None]
    paired = [
        Layer(
            starts * layer.sources,
            starts * layer.targets,
            (copies * layer.sources + layer.source).ravel(),
            (copies * layer.targets + layer.target).ravel(),
            *(np.tile(values, starts) for values in (layer.symbol, layer.label, layer.cost)),
        )
        for layer in layers
    ]
    closing = only_equal(starts).ravel()
    return paired, closing, closing


def trimmed(
    layers: Sequence[Layer], head_steps: int, start: Array, end: Array
) -> tuple[list[Layer], Array, Array]:
    """The layers without states that have no way in or out, and with arcs sorted by target.

    The layers after `head_steps` repeat. Each step keeps a state, though no arc may touch it.
    """
    after = list(range(1, len(layers) + 1))  # the set of states that each layer leads to
    if head_steps < len(layers):
        after[-1] = head_steps
    sizes = [layer.sources for layer in layers] + [layers[-1].targets]
    alive = [np.ones(size, bool) for size in sizes]

    def usable(number: int) -> Array:
        layer = layers[number]
        ends = alive[number][layer.source] & alive[after[number]][layer.target]
        return np.asarray(ends & (layer.cost < np.inf))

    for _ in range(TRIMMING_ROUNDS):
        entered = [np.zeros(size, bool) for size in sizes]
        left = [np.zeros(size, bool) for size in sizes]
        entered[0], left[after[-1]] = start < np.inf, end < np.inf
        for number, layer in enumerate(layers):
            arcs = usable(number)
            left[number][layer.source[arcs]] = True
            entered[after[number]][layer.target[arcs]] = True
        before, alive = alive, [a & b for a, b in zip(entered, left, strict=True)]
        if all(map(np.array_equal, before, alive)):
            break

    numbers = [np.cumsum(kept) - 1 for kept in alive]
    counts = [max(1, int(kept.sum())) for kept in alive]
    result = []
    for number, layer in enumerate(layers):
        arcs = np.flatnonzero(usable(number))
        arcs = arcs[np.argsort(layer.target[arcs], kind="stable")]
        result.append(
            Layer(
                counts[number],
                counts[after[number]],
                numbers[number][layer.source[arcs]],
                numbers[after[number]][layer.target[arcs]],
                *(values[arcs] for values in (layer.symbol, layer.label, layer.cost)),
            )
        )
    start, end = (
        costs[kept] if kept.any() else np.array([np.inf])
        for costs, kept in ((start, alive[0]), (end, alive[after[-1]]))
    )
    return result, start, end
