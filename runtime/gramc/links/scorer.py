"""Exact energies of curves, with as few nodes for hidden directions as accuracy allows."""

import math
from functools import cache

import numpy as np

from gramc.kernels import emitted_module
from gramc.links import forward
from gramc.links.curves import Curves
from gramc.links.density import profile
from gramc.links.forward import ROOTED, STOPPED, Chain, running_energies
from gramc.links.geometry import X_AXIS, all_directions
from gramc.links.law import Law
from gramc.links.nodes import LEVELS, Lean, Nodes, lean_of, no_lean, nodes_at
from gramc.links.scene import Scene, scene_of
from gramc.links.simulate import place
from gramc.problem import Array
from gramc.simd.vector import LANES
from gramc_compiler.errors import DataError
from gramc_compiler.visual.form import ROOT

WHOLE = ROOTED | STOPPED
_DIRECTIONS = {"none": forward.NONE, "new": forward.NEW, "kept": forward.KEPT}
_TRIAL_CURVES, _TRIAL_LENGTH, _KEPT_TRIAL_LENGTH = 24, 5, 40
_WIDE_LEVEL = 4


@cache
def _everywhere(dimensions: int) -> Nodes:
    return nodes_at(_WIDE_LEVEL, no_lean(dimensions), dimensions)


def _blocks(nodes: Nodes) -> Array:
    rows = np.vstack([nodes.directions, nodes.costs])
    rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % LANES)), mode="edge")
    return rows.reshape(4, -1, LANES).transpose(1, 0, 2)


def _leans(law: Law, fixed: Array) -> list[Lean | None]:
    """For each production, the direction that it inherits, and then the last one of a curve."""
    productions, kinds = law.visual.productions, law.visual.kinds
    leans: list[Lean | None] = []
    for number, each in enumerate(productions):
        directed = each.source != ROOT and kinds[each.source].directed
        leans.append(lean_of(law, number, new=False) if directed else None)
        last = None
        if each.direction == "new" and not each.closed:
            last = (
                no_lean(law.dimensions) if each.source == ROOT else lean_of(law, number, new=True)
            )
        leans.append(last)
    if fixed.any():
        # A direction that is handed on needs the same nodes at every dot.
        sharing = np.flatnonzero(fixed).tolist()
        own = [lean for number in sharing if (lean := leans[2 * number])]
        common = max(own, key=lambda lean: float(lean.profile.quantile(0.99)))
        if any(productions[number].direction == "new" for number in sharing):
            common = no_lean(law.dimensions)
        for number in sharing:
            leans[2 * number] = common
    return leans


def _costs(law: Law) -> Array:
    costs = np.zeros((len(law.chances), 4))
    for number, density in enumerate(law.densities):
        each = density.production
        if each.direction == "new" and each.closed:
            costs[number, forward.TURN] = profile(
                each.closing, law.values, "turn", law.dimensions
            ).log_total
        if each.source != ROOT and law.visual.kinds[each.source].directed:
            costs[number, forward.UNROOTED] = math.log(all_directions(law.dimensions))
        costs[number, forward.ENTRY] = density.log_z - costs[number, forward.TURN]
    with np.errstate(divide="ignore"):
        costs[:, forward.ENTRY] -= np.log(law.chances)
        costs[:, forward.STOP] = -np.log(law.stops[law.targets])
    return costs


class Scorer:
    def __init__(self, law: Law, level: int) -> None:
        self.law, self.level = law, level
        productions = law.visual.productions
        kept = np.array([each.direction == "kept" for each in productions])
        fixed = kept | np.isin(law.sources, law.targets[kept])
        sets = [Nodes(X_AXIS, np.zeros(1)), _everywhere(law.dimensions)]
        chosen = np.zeros(2 * len(productions), np.int64)
        for number, lean in enumerate(_leans(law, fixed)):
            if lean is not None:
                chosen[number] = len(sets)
                sets.append(nodes_at(level, lean, law.dimensions))
        blocks = [_blocks(nodes) for nodes in sets]
        counts = [len(nodes.costs) for nodes in sets]
        self.nodes = max(counts[number] for number in chosen)
        # The work of one dot, in vectors of energies.
        pairs = 1 if kept[law.sources != ROOT].all() else self.nodes
        self.effort = pairs * -(-self.nodes // LANES) * len(law.visual.steps) ** 2 + 2
        table = [
            (
                each.source,
                each.target,
                _DIRECTIONS[each.direction],
                each.closed,
                not each.chart.centre,
            )
            for each in productions
        ]
        params, nothing = np.array([*law.values.values(), 0.0]), np.zeros(0)
        emitted = emitted_module(law.visual.kernel).energies
        self._chain = Chain(
            emitted.address(0, params, nothing, 0, 0, 0, 0, 0),
            params,
            np.column_stack([table, fixed, chosen.reshape(-1, 2)]).astype(np.int64, order="C"),
            _costs(law),
            np.column_stack([np.cumsum([0, *map(len, blocks[:-1])]), counts]),
            np.concatenate(blocks).reshape(-1),
            LANES * max(map(len, blocks)),
            nothing,
            nothing,
        )

    def chain(self, scene: Scene) -> Chain:
        return self._chain._replace(
            points=np.ascontiguousarray(scene.points), uniform=scene.uniform
        )

    def running(
        self, scene: Scene, curves: Curves, forced: tuple[int, ...] = (), ends: int = WHOLE
    ) -> Array:
        """At each position in `curves.dots`, its curve's energy up to there."""
        chain, out = self.chain(scene), np.empty(len(curves.dots))
        chosen = np.array(forced, np.int64)
        running_energies(chain, curves.dots, curves.bounds, chosen, ends, chain.new_work(), out)
        return out

    def energies(
        self, scene: Scene, curves: Curves, forced: tuple[int, ...] = (), ends: int = WHOLE
    ) -> Array:
        return np.asarray(self.running(scene, curves, forced, ends)[curves.lasts])

    def both_ways(self, scene: Scene, curves: Curves) -> Array:
        """[2, curve]: forwards and backwards. A lone dot has only one way."""
        ways = np.stack([self.energies(scene, each) for each in (curves, curves.flipped())])
        ways[1, curves.lengths == 1] = np.inf
        return ways

    def total(self, scene: Scene, curves: Curves) -> float:
        return float(self.energies(scene, curves).sum()) + self.law.order_energy(len(curves))


def trial_curves(law: Law) -> tuple[Scene, Curves, Array]:
    """Short curves and their derivation, in which every possible production is common."""
    rng = np.random.default_rng(0)
    keeps = any(each.direction == "kept" for each in law.visual.productions)
    made: list[int] = []
    for _ in range(_TRIAL_CURVES):
        state = ROOT
        for _ in range(_KEPT_TRIAL_LENGTH if keeps else _TRIAL_LENGTH):
            possible = np.flatnonzero((law.sources == state) & (law.chances > 0))
            if len(possible):
                made.append(possible[rng.integers(len(possible))])
                state = law.targets[made[-1]]
    derivation = np.array(made, np.int64)
    points = place(law, derivation, np.zeros(1), np.ones(1), rng)[0]
    bounds = np.append(np.flatnonzero(law.sources[derivation] == ROOT), len(made))
    scene = scene_of(points.T[:, : law.dimensions], None)
    return scene, Curves(np.arange(len(made)), bounds), derivation


def accurate_scorer(law: Law, most_effort: float = math.inf) -> Scorer:
    """The coarsest that the next finer agrees with. More nodes are allowed a larger error."""
    scorer = Scorer(law, 0)
    if scorer.nodes == 1:
        return scorer
    scene, curves, _ = trial_curves(law)
    coarse = scorer.energies(scene, curves, ends=ROOTED)
    for level in range(1, LEVELS):
        if scorer.effort > most_effort:
            break
        finer = Scorer(law, level)
        fine = finer.energies(scene, curves, ends=ROOTED)
        differ = fine != coarse
        if np.abs(fine[differ] - coarse[differ]).sum() <= 1e-4 * scorer.nodes**0.75 * len(scene):
            return scorer
        scorer, coarse = finer, fine
    raise DataError(
        f"the directions in `{law.visual.name}` are held too tightly to be summed out. Loosen the "
        "energy between one direction and the next, or tighten that between it and its step."
    )
