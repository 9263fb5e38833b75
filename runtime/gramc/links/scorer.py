"""Exact energies of curves, with as few nodes for hidden directions as accuracy allows."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import emitted_module
from gramc.backend.simd.vector import LANES
from gramc.links import forward
from gramc.links.curves import Curves
from gramc.links.film import margin_costs
from gramc.links.forward import ROOTED, WHOLE, Chain, running_energies
from gramc.links.geometry import X_AXIS, all_directions
from gramc.links.law import REMEMBERED, Law
from gramc.links.measured import error_lean, errors_of, log_normaliser, measure
from gramc.links.nodes import LEVELS, Lean, Nodes, lean_of, no_lean, nodes_at, with_opposites
from gramc.links.scene import Scene, scene_of
from gramc.links.simulate import place
from gramc.links.teams import pieces, shared_out
from gramc_compiler.errors import DataError
from gramc_compiler.visual.form import ROOT

_DOTS_AT_ONCE = 8192  # for one thread
_DIRECTIONS = {"none": forward.NONE, "new": forward.NEW, "kept": forward.KEPT}
_TRIAL_CURVES, _TRIAL_LENGTH, _KEPT_TRIAL_LENGTH = 24, 5, 40
_WIDE_LEVEL = 4
_SINGLE = Nodes(X_AXIS, np.zeros(1))  # for no direction


@lru_cache(maxsize=64)
def _blocks(nodes: Nodes) -> Array:
    rows = np.vstack([nodes.directions, nodes.costs])
    span = forward.span_of(count := rows.shape[1])
    lanes = np.arange(LANES) % span if span < LANES else np.arange(count + -count % LANES)
    return rows[:, np.minimum(lanes, count - 1)].reshape(4, -1, LANES).transpose(1, 0, 2)


def _breadth(lean: Lean) -> float:
    return float(lean.profile.quantile(0.99))


def _node_set(
    law: Law, level: int, lean: Lean, error: float | None, fixed: bool
) -> tuple[Nodes, bool]:
    """The nodes for one direction, and whether they lie about its measurement and not its step."""
    own = error_lean(error, law.visual.signed, law.dimensions) if error else None
    if error == 0 or (own and not fixed and _breadth(own) < _breadth(lean)):
        nodes = nodes_at(level, own, law.dimensions) if own else _SINGLE
        return nodes if law.visual.signed else with_opposites(nodes), True
    return nodes_at(level, lean, law.dimensions), False


def _leans(law: Law, fixed: Array, closed: Array) -> list[tuple[Lean | None, Lean | None]]:
    """The lean of the direction that each production inherits, and of the last one of a curve."""
    productions, kinds = law.visual.productions, law.visual.kinds
    olds: list[Lean | None] = []
    lasts: list[Lean | None] = []
    for density, each, summed in zip(law.densities, productions, closed, strict=True):
        directed = each.source != ROOT and kinds[each.source].directed
        olds.append(lean_of(density, new=False) if directed else None)
        if each.direction != "new" or summed:
            lasts.append(None)
        else:
            lasts.append(
                no_lean(law.dimensions) if each.source == ROOT else lean_of(density, new=True)
            )
    if sharing := np.flatnonzero(fixed).tolist():
        # A direction that is handed on needs the same nodes at every dot.
        own = [lean for number in sharing if (lean := olds[number])]
        common = max(own, key=_breadth)
        if any(productions[number].direction == "new" for number in sharing):
            common = no_lean(law.dimensions)
        for number in sharing:
            olds[number] = common
            if productions[number].direction == "kept" and kinds[law.targets[number]].error:
                lasts[number] = common
    return list(zip(olds, lasts, strict=True))


def _productions(law: Law, errors: list[float | None]) -> Array:
    """The productions as the forward pass reads them, but for their nodes."""
    found = np.zeros(len(law.chances), forward.PRODUCTION)
    found["source"], found["target"] = law.sources, law.targets
    for own, density in zip(found, law.densities, strict=True):
        each = density.production
        own["direction"], own["frames"] = _DIRECTIONS[each.direction], each.frames
        own["closed"] = each.closed and errors[each.target] is None
        own["boxed"] = not each.chart.centre
        own["moving"] = each.source != ROOT and law.visual.kinds[each.source].moving
        for name, kind in (("sharpness", each.source), ("last_sharpness", each.target)):
            own[name] = error**-2 if kind != ROOT and (error := errors[kind]) else 0
        if each.direction == "new" and own["closed"]:
            own["turn"] = density.closing.log_total
        if each.source != ROOT and law.visual.kinds[each.source].directed:
            own["unrooted"] = math.log(all_directions(law.dimensions))
        own["entry"] = density.log_z - own["turn"] + log_normaliser(law, errors[each.target])
    with np.errstate(divide="ignore"):
        found["entry"] -= np.log(law.chances)
        found["stop"] = -np.log(law.stops[law.targets])
    kept = found["direction"] == forward.KEPT
    found["fixed"] = kept | (law.sources[:, None] == law.targets[kept]).any(axis=1)
    return found


class Scorer:
    """Works out the exact energies of curves under one law."""

    def __init__(self, law: Law, level: int) -> None:
        self.law, self.level = law, level
        errors = errors_of(law)
        productions = _productions(law, errors)
        sets = [_SINGLE, nodes_at(_WIDE_LEVEL, no_lean(law.dimensions), law.dimensions)]
        leans = _leans(law, productions["fixed"], productions["closed"])
        for own, (old, last) in zip(productions, leans, strict=True):
            for prefix, lean, kind, fixed in (
                ("", old, own["source"], own["fixed"]),
                ("last_", last, own["target"], own["direction"] == forward.KEPT),
            ):
                if lean is not None:
                    nodes, own[f"{prefix}about"] = _node_set(law, level, lean, errors[kind], fixed)
                    own[f"{prefix}nodes"] = len(sets)
                    sets.append(nodes)
        productions["still_nodes"] = productions["nodes"] > 0
        self.nodes = max(len(each.costs) for each in (_SINGLE, *sets[2:]))
        # The work of one dot, in vectors of energies.
        straight = (productions["direction"] == forward.KEPT)[law.sources != ROOT].all()
        pairs = 1 if straight else self.nodes
        self.effort = pairs * -(-self.nodes // LANES) * len(law.visual.steps) ** 2 + 2
        params, nothing = np.array([*law.values.values(), 0.0]), np.zeros(0)
        blocks = [_blocks(nodes) for nodes in sets]
        firsts = np.cumsum([0, *map(len, blocks[:-1])])
        self._chain = Chain(
            emitted_module(law.visual.kernel).energies.address(0, params, nothing, 0, 0, 0, 0, 0),
            params,
            productions,
            np.array([(first, len(each.costs)) for first, each in zip(firsts, sets, strict=True)]),
            np.concatenate(blocks).reshape(-1),
            width=LANES * max(map(len, blocks)),
            points=nothing,
            uniform=nothing,
            directions=nothing,
            signed=law.visual.signed,
            frames=np.zeros(0, np.int64),
            margins=margin_costs(law) if law.visual.frames else np.zeros((0, 0)),
        )

    def chain(self, scene: Scene) -> Chain:
        assert (scene.directions is None) == (self.law.visual.directions is None)
        chain = self._chain
        return chain._replace(
            points=np.ascontiguousarray(scene.points),
            uniform=scene.uniform,
            directions=chain.directions if scene.directions is None else scene.directions.ravel(),
            frames=chain.frames if scene.frames is None else scene.frames.ravel(),
        )

    def running(
        self, scene: Scene, curves: Curves, forced: tuple[int, ...] = (), ends: int = WHOLE
    ) -> Array:
        """At each position in `curves.dots`, its curve's energy up to there."""
        chain, out = self.chain(scene), np.empty(len(curves.dots))

        def score(some: tuple[int, int]) -> None:
            listed = (
                curves.dots,
                curves.bounds[some[0] :],
                some[1] - some[0],
                np.array(forced, np.int64),
            )
            running_energies(chain, *listed, ends, chain.new_work(), out)

        shared_out(score, pieces(len(curves), 1 + _DOTS_AT_ONCE * len(curves) // max(len(out), 1)))
        if curves.closed is not None and curves.closed.any():
            # The second time round, hidden directions have forgotten where the curve was cut.
            loops = curves.chosen(curves.closed)
            laps = loops.twice_round()
            running = self.running(scene, laps, forced, ROOTED)
            begins = np.repeat(laps.bounds[:-1] + loops.lengths, loops.lengths)
            with np.errstate(invalid="ignore"):
                added = running[begins + 1 + loops.places()] - running[begins]
            out[np.repeat(curves.closed, curves.lengths)] = np.where(np.isnan(added), np.inf, added)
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

    def oriented(
        self,
        scene: Scene,
        curves: Curves,
        rng: np.random.Generator | None = None,
        temperature: float = 1,
    ) -> tuple[Curves, Array]:
        """Each curve the better way, or a way drawn by `rng`; and its energy."""
        ways = self.both_ways(scene, curves)
        margin = 1e-9 if rng is None else temperature * rng.logistic(size=len(curves))
        backwards = ways[1] + margin < ways[0]
        return curves.flipped(backwards), np.where(backwards, ways[1], ways[0])

    def total(self, scene: Scene, curves: Curves) -> float:
        return float(self.energies(scene, curves).sum()) + self.law.order_energy(curves.children)


@lru_cache(maxsize=REMEMBERED)
def trial_curves(law: Law) -> tuple[Scene, Curves, Array]:
    """Short curves and their derivation, in which every possible production is common."""
    rng = np.random.default_rng(0)
    keeps = any(each.direction == "kept" for each in law.visual.productions)
    made: list[int] = []
    possible = {
        state: np.flatnonzero((law.sources == state) & (law.chances > 0)).tolist()
        for state in (ROOT, *range(len(law.stops)))
    }
    for _ in range(_TRIAL_CURVES):
        state = ROOT
        for _ in range(_KEPT_TRIAL_LENGTH if keeps else _TRIAL_LENGTH):
            if choices := possible[state]:
                made.append(choices[rng.integers(len(choices))] if choices[1:] else choices[0])
                state = law.targets[made[-1]]
    derivation = np.array(made, np.int64)
    points, directions = place(law, derivation, np.zeros(1), np.ones(1), rng)
    bounds = np.append(np.flatnonzero(law.sources[derivation] == ROOT), len(made))
    scene = scene_of(points.T[:, : law.dimensions], None)
    scene = replace(scene, directions=measure(law, derivation, directions, rng))
    return scene, Curves(np.arange(len(made)), bounds), derivation


@lru_cache(maxsize=REMEMBERED)
def accurate_scorer(law: Law, most_effort: float = math.inf) -> Scorer:
    """The coarsest scorer that the next finer agrees with. More nodes may have a larger error."""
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
