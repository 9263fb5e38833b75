"""Chooses a method for a scene, and runs it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gramc.links import enumeration
from gramc.links.belief import propagate
from gramc.links.curves import Curves
from gramc.links.graph import Graph, build_graph
from gramc.links.nearness import spatial_order
from gramc.links.rounding import round_links
from gramc.links.scene import NEXT, Scene
from gramc.links.scorer import Scorer
from gramc.links.search import LARGE, lowest
from gramc.links.triples import Triples
from gramc.links.walker import FAITHFUL, Terrain
from gramc.problem import Array
from gramc.solving import Options
from gramc_compiler.errors import DataError, NotConverged, did_you_mean

METHODS = {
    "map": ("exact", "bp", "meanfield"),
    "mean": ("exact", "bp", "metropolis", "meanfield"),
    "sample": ("exact", "metropolis"),
}
_MOST_EXACT_EFFORT = 3e7  # vectors of energies; a few seconds
_LEAST_STRAIGHTNESS = 2.0  # below this, short loops mislead belief propagation
_SWEEPS_BEFORE_DESCENT = 10  # on a large scene, more do not lower the energy that descent ends at
_CROWDED = 0.05
_WAYS, _DRAWS = 202, 203  # the purposes of random keys


@dataclass
class Grouped:
    method: str
    curves: list[Curves]  # one, or one for each draw
    energies: list[Array] = field(default_factory=list)  # of each curve
    pairs: tuple[Array, Array, Array] | None = None  # tails, heads and probabilities
    approximate: bool = False
    diagnostics: dict[str, Any] = field(default_factory=dict)


def oriented(
    scorer: Scorer,
    scene: Scene,
    curves: Curves,
    rng: np.random.Generator | None = None,
    temperature: float = 1,
) -> tuple[Curves, Array]:
    """Each curve the better way, or a way drawn by `rng`; and its energy."""
    ways = scorer.both_ways(scene, curves)
    margin = 1e-9 if rng is None else temperature * rng.logistic(size=len(curves))
    backwards = ways[1] + margin < ways[0]
    return curves.flipped(backwards), np.where(backwards, ways[1], ways[0])


def default_method(task: str, triples: Triples, count: int) -> tuple[str, str]:
    """With the reason for it."""
    few = count < enumeration.MOST_DOTS
    if few and (
        count < 3 or enumeration.dots_scored(count) * triples.scorer.effort < _MOST_EXACT_EFFORT
    ):
        return "exact", "the dots are few enough to try every grouping"
    if task == "sample":
        return "metropolis", "moves on links, accepted by their exact energy"
    if task == "map":
        return "bp", "belief propagation and rounding, then annealing and descent"
    if triples.memory >= FAITHFUL:
        return (
            "metropolis",
            "directions persist beyond three dots, which belief propagation forgets",
        )
    if triples.steps and triples.straightness < _LEAST_STRAIGHTNESS:
        return (
            "metropolis",
            "curves may turn freely, so short loops would mislead belief propagation",
        )
    return "bp", "belief propagation over candidate links"


def _by_enumeration(task: str, scorer: Scorer, scene: Scene, options: Options) -> Grouped:
    if len(scene) > enumeration.MOST_DOTS:
        raise DataError(f"`exact` takes at most {enumeration.MOST_DOTS} dots, not {len(scene):,}")
    everything = enumeration.Enumeration(scorer, scene, options.temperature[-1])
    if task == "sample":
        rng = np.random.default_rng(options.key(_DRAWS))
        return Grouped("exact", [everything.draw(rng) for _ in range(options.draws)])
    grouped = Grouped("exact", [everything.lowest()])
    if task == "mean":
        tails, heads = np.indices((len(scene), len(scene))).reshape(2, -1)
        grouped.pairs = tails, heads, everything.neighbours().reshape(-1)
        likeliest = Curves.of_mates(round_links(len(scene), *grouped.pairs, least=0.5)[0])
        if scorer.both_ways(scene, likeliest).min(axis=0).sum() < np.inf:
            grouped.curves = [likeliest]
        grouped.diagnostics["log_evidence"] = everything.log_evidence
    return grouped


def _by_beliefs(task: str, method: str, graph: Graph, options: Options) -> Grouped:
    count, ends = len(graph.lone), (graph.arcs.tails, graph.arcs.heads)
    bp_sweeps = options.sweeps if (task, method) == ("mean", "bp") else None
    beliefs = propagate(
        graph, _SWEEPS_BEFORE_DESCENT if task == "map" and count > LARGE else bp_sweeps
    )
    linked, grouped = beliefs.linked, Grouped(method, [], approximate=True)
    grouped.diagnostics = {"bp_sweeps": beliefs.sweeps, "unsettled": beliefs.restless}
    mates = round_links(count, *ends, linked)[0]
    if options.start:
        mates = Curves.of_successors(options.start[NEXT]).mates()
    if task == "map":
        terrain = Terrain(graph, beliefs, lowest=True)
        grouped.curves = [lowest(terrain, mates, options.sweeps, options.temperature)]
        return grouped
    if method == "metropolis":
        from gramc.links.chains import Chains

        terrain = Terrain(graph, beliefs)
        chains = Chains(terrain, mates, options)
        if task == "sample" or options.method or options.sweeps:
            grouped.approximate = graph.crowded > _CROWDED
            linked = chains.run_for(options.sweeps) if options.sweeps else chains.run_to_agreement()
        elif sweeps := chains.affordable_sweeps():
            linked = chains.run_for(sweeps, exact=not terrain.faithful)
        else:
            grouped.method = "bp"
            grouped.diagnostics["warning"] = (
                "these probabilities are rough, since directions persist beyond three dots; "
                "`method=metropolis` is exact, but slow for this grammar"
            )
        grouped.diagnostics |= chains.diagnostics
        if task == "sample":
            grouped.curves = chains.draws(options.draws)
            return grouped
    grouped.curves, grouped.pairs = (
        [Curves.of_mates(round_links(count, *ends, linked)[0])],
        (*ends, linked),
    )
    return grouped


def _on_graph(task: str, method: str, triples: Triples, scene: Scene, options: Options) -> Grouped:
    order = spatial_order(scene)
    graph = build_graph(triples, scene.reordered(order))
    if options.start:
        start = Curves.of_successors(options.start[NEXT]).renamed(np.argsort(order))
        options = replace(options, start={NEXT: start.successors()})
    if method == "meanfield":
        from gramc.links.network import settle

        pairs = graph.arcs.tails, graph.arcs.heads, settle(graph, options)
        rounded = Curves.of_mates(round_links(len(scene), *pairs)[0])
        grouped = Grouped(method, [rounded], pairs=pairs, approximate=True)
    else:
        grouped = _by_beliefs(task, method, graph, options)
    rng = np.random.default_rng(options.key(_WAYS)) if task == "sample" else None
    turned = [
        oriented(triples.scorer, graph.scene, each, rng, options.temperature[-1])
        for each in grouped.curves
    ]
    for trusting in (True, False):
        if task != "sample" and turned[0][1].sum() == np.inf:
            # Rounding broke a hard rule, and a search from there is the likeliest way to mend it.
            terrain = Terrain(graph, propagate(graph), lowest=True)
            terrain.faithful &= trusting
            mended = lowest(terrain, turned[0][0].mates(), None, ())
            turned = [oriented(triples.scorer, graph.scene, mended)]
    grouped.curves = [curves.renamed(order) for curves, _ in turned]
    grouped.energies = [energies for _, energies in turned]
    if grouped.pairs:
        grouped.pairs = order[grouped.pairs[0]], order[grouped.pairs[1]], grouped.pairs[2]
    grouped.diagnostics["candidate_pairs"] = len(graph.links) // 2
    if graph.crowded > _CROWDED:
        grouped.diagnostics["warning"] = (
            f"{graph.crowded:.0%} of the dots have far more likely partners than were tried; "
            "check that the params suit the scale of the data"
        )
    return grouped


def solve(task: str, scorer: Scorer, scene: Scene, options: Options) -> Grouped:
    triples = Triples(scorer)
    method = options.method or default_method(task, triples, len(scene))[0]
    if method not in METHODS[task]:
        known = did_you_mean(str(method), METHODS[task]) or f"There are {', '.join(METHODS[task])}."
        raise DataError(f"there is no method `{method}` for `{task}` of dots. {known}")
    if task == "mean" and options.temperature != (1.0,) and method == "bp":
        if options.method:
            raise DataError("`bp` takes no temperature under `mean`; `metropolis` does")
        method = "metropolis"
    if (
        method == "exact"
        or len(scene) < 2
        or (not triples.steps and len(scene) <= enumeration.MOST_DOTS)
    ):
        grouped = _by_enumeration(task, scorer, scene, options)
        if task == "mean":
            grouped.curves = [oriented(scorer, scene, grouped.curves[0])[0]]
    elif not triples.steps:
        lone = Curves.of_rows(np.arange(len(scene))[:, None])
        grouped = Grouped(
            "exact", [lone] * options.draws, pairs=(lone.dots, lone.dots, np.zeros(len(lone)))
        )
    else:
        grouped = _on_graph(task, method, triples, scene, options)
    grouped.energies = grouped.energies or [scorer.energies(scene, each) for each in grouped.curves]
    for curves, energies in zip(grouped.curves, grouped.energies, strict=True):
        if energies.sum() == np.inf:
            dot = curves.dots[curves.bounds[energies.argmax()]]
            raise NotConverged(f"`{method}` found no grouping in which dot {dot} can be drawn")
    return grouped
