"""The lowest energy: belief propagation's grouping, improved by annealing and then by descent."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import Curves
from gramc.links.walker import COLD, Terrain, Walker
from gramc.mcmc.driver import temperatures
from gramc.solving import Options

_COOLING = np.linspace(0.8, 0.15, 8)
LARGE = 2000  # dots
_FEWEST_MOVES_A_DOT = 4  # annealing with fewer gains nothing over descent
_MOVES_A_DOT, _MOST_MOVES = 1000, 200_000
_RESTARTS, _MOST_DOTS_RESTARTED = 4, 200
_SLACKS = (0.5, 3.0, 12.0)  # nats by which the guide may be wrong
_LEAST_LINK = 0.05  # the probability of the links that descent tries on a large scene
_NO_MEMORY = 0.05  # nats; with less, the exact energy finds next to nothing more on a large scene
# Bounds on work, which keep the time linear even where one curve holds every dot.
_WORK_A_DOT, _LEAST_WORK = 20_000, 2_000_000_000


def _cooled(
    terrain: Terrain, mates: Array, cooling: Array, moves: int, work: int, attempt: int
) -> Walker:
    # The generator is fixed, so that ties fall the same way in every run.
    walker = Walker(terrain, mates, np.random.default_rng(attempt))
    large, stage = len(mates) > LARGE, work // max(len(cooling), 1)
    for temperature in cooling:
        walker.wander(moves // len(cooling), temperature, False, stage, in_order=True)
    walker.descend([0], _LEAST_LINK if large else 1e-4, work)
    if not terrain.faithful:
        for temperature in cooling:
            walker.wander(moves // len(cooling) + len(mates), temperature, True, stage)
        walker.descend(_SLACKS, 0, work)
    elif not large or terrain.graph.triples.memory > _NO_MEMORY:
        walker.descend(_SLACKS[:2], _LEAST_LINK if large else 1e-6, work)
    return walker


def lowest(terrain: Terrain, mates: Array, options: Options) -> Curves:
    """The best of several attempts, where the scene is small enough for that."""
    count, sweeps, cooling = len(mates), options.sweeps, _COOLING
    moves = min(_MOVES_A_DOT * count, _MOST_MOVES)
    work = max(_WORK_A_DOT * count, _LEAST_WORK)
    if sweeps:
        moves, work = sweeps * terrain.sweep, sweeps * work
        if len(options.temperature) > 1:
            cooling = temperatures(options, np.arange(sweeps))
    if count > _MOST_DOTS_RESTARTED:
        if moves < _FEWEST_MOVES_A_DOT * count and terrain.faithful:
            cooling = cooling[:0]
        return _cooled(terrain, mates, cooling, moves, work, 0).curves()
    coolings = [cooling[:0], *(cooling * (1 + n / 3) for n in range(_RESTARTS))]
    work //= _RESTARTS
    walkers = (_cooled(terrain, mates, each, moves, work, n) for n, each in enumerate(coolings))
    best = min(walkers, key=_energy)
    # All attempts share the guide's errors, which only the exact energy can lead out of.
    last = Walker(terrain, best.mates(), np.random.default_rng(len(coolings)))
    for temperature in cooling:
        last.wander(moves // (3 * len(cooling)), temperature, True, work // len(cooling))
    last.descend(_SLACKS[:2], 1e-6, work)
    return min(best, last, key=_energy).curves()


def _energy(walker: Walker) -> float:
    return walker.energy(COLD)
