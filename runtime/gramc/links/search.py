"""The lowest energy: belief propagation's grouping, improved by annealing and then by descent."""

import numpy as np

from gramc.links.curves import Curves
from gramc.links.walker import COLD, Terrain, Walker
from gramc.problem import Array

_COOLING = np.linspace(0.8, 0.15, 8)
_MOVES_A_DOT = 6  # in all, on a large scene
_SMALL_MOVES_A_DOT, _MOST_SMALL_MOVES = 1500, 500_000
_RESTARTS, _MOST_DOTS_RESTARTED = 4, 200
_SLACK = 3.0  # nats by which the guide may be wrong
# Bounds on the dots walked, which keep the time linear even where one curve holds every dot.
_WALK_A_DOT, _LEAST_WALK = 100, 20_000_000


def _cooled(terrain: Terrain, mates: Array, cooling: Array, moves: int, attempt: int) -> Walker:
    # The generator is fixed, so that ties fall the same way in every run.
    walker = Walker(terrain, mates, np.random.default_rng(attempt))
    budget = max(_WALK_A_DOT * len(mates), _LEAST_WALK)
    exact_budget = budget * 6 // terrain.scorer.effort + budget // 20
    large = moves <= _MOVES_A_DOT * len(mates)
    for temperature in cooling:
        walker.wander(moves // len(cooling), temperature, False, budget // 4, in_order=large)
    walker.descend(False, 0, 0.02 if large else 1e-4, budget)
    if not terrain.faithful:
        for temperature in cooling:
            walker.wander(moves // len(cooling) + len(mates), temperature, True, exact_budget)
    if not (large and terrain.faithful):
        walker.descend(True, _SLACK if terrain.faithful else 4 * _SLACK, 1e-9, 4 * exact_budget)
    return walker


def lowest(
    terrain: Terrain, mates: Array, sweeps: int | None, schedule: tuple[float, ...]
) -> Curves:
    """Never higher than `mates`, where the scene is small enough for restarts."""
    count = len(mates)
    moves = max(_MOVES_A_DOT * count, min(_SMALL_MOVES_A_DOT * count, _MOST_SMALL_MOVES))
    if sweeps:
        moves = sweeps * terrain.sweep
    cooling = np.array(schedule) if len(schedule) > 1 else _COOLING
    if count > _MOST_DOTS_RESTARTED:
        return _cooled(terrain, mates, cooling, moves, 0).curves()
    walkers = [_cooled(terrain, mates, cooling[:0], moves, 0)]
    walkers += [_cooled(terrain, mates, cooling * (1 + n / 3), moves, n) for n in range(_RESTARTS)]
    return min(walkers, key=lambda walker: walker.energy(COLD)).curves()
