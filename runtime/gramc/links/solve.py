"""Groups dots into curves: a task, a scorer and a scene in, groupings by the best method out."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.links import enumeration
from gramc.links.belief import propagate
from gramc.links.candidates import Candidates
from gramc.links.chains import LinkRun, affordable_sweeps
from gramc.links.curves import Curves
from gramc.links.graph import LinkGraph, build_graph
from gramc.links.nearness import spatial_order
from gramc.links.network import settle
from gramc.links.rounding import round_links
from gramc.links.scene import NEXT, Scene
from gramc.links.scorer import Scorer
from gramc.links.search import LARGE, lowest
from gramc.links.teams import team_of
from gramc.links.timed.linking import LEAST_KEPT, Linking
from gramc.links.timed.pairs import Film
from gramc.links.timed.weights import is_explicit
from gramc.links.triples import Triples, triples_of
from gramc.links.walker import FAITHFUL, Terrain
from gramc.solving import Options, progress, require_method
from gramc_compiler.errors import DataError, NotConverged
from gramc_compiler.visual.form import Visual

METHODS = {
    "map": ("exact", "bp", "meanfield"),
    "mean": ("exact", "bp", "metropolis", "meanfield"),
    "sample": ("exact", "metropolis"),
}
_MOST_EXACT_EFFORT = 3e7  # vectors of energies; a few seconds
_LEAST_STRAIGHTNESS = 2.0  # below this, short loops mislead belief propagation
_SWEEPS_BEFORE_DESCENT = 10  # on a large scene, more do not lower the energy that descent ends at
_CROWDED = 0.05
_LEAST_IN_FILM = 1e-3  # the probability of a link that moves may try; its cube in a small film
_WAYS, _DRAWS = 202, 203  # the purposes of random keys


class Pairs(NamedTuple):
    """Pairs of dots that may be neighbours on a curve."""

    tails: Array
    heads: Array
    linked: Array  # the probability that they are neighbours


@dataclass
class Grouped:
    """What a method found for a scene."""

    method: str
    curves: list[Curves]  # one, or one for each draw
    energies: list[Array] = field(default_factory=list)  # of each curve
    pairs: Pairs | None = None
    approximate: bool = False
    diagnostics: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def warn(self, warning: str) -> None:
        self.diagnostics["warning"] = warning
        self.notes.append(f"{warning[0].upper()}{warning[1:]}.")


def suits_network(visual: Visual) -> bool:
    """Whether `meanfield` can serve."""
    return not (visual.frames or visual.directions or visual.moving or visual.closed)


def default_method(task: str, triples: Triples, count: int) -> tuple[str, str]:
    """The method for a task, and the reason for it."""
    few = count < enumeration.MOST_DOTS
    if few and (
        count < 3 or enumeration.dots_scored(count) * triples.scorer.effort < _MOST_EXACT_EFFORT
    ):
        return "exact", "the dots are few enough to try every grouping"
    if task == "sample":
        return "metropolis", "moves on links, accepted by their exact energy"
    if task == "map":
        return "bp", "belief propagation and rounding, then annealing and descent"
    if is_explicit(triples.law.visual):
        return "bp", "belief propagation along the frames, on weights that are exact"
    if triples.memory >= FAITHFUL:
        return (
            "metropolis",
            "directions persist beyond three dots, which belief propagation forgets",
        )
    if (
        triples.steps
        and not triples.law.visual.frames
        and triples.straightness < _LEAST_STRAIGHTNESS
    ):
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
        grouped.pairs = Pairs(tails, heads, everything.neighbours().reshape(-1))
        mates = round_links(len(scene), *grouped.pairs, 0.5, scorer.law.visual.closed)
        likeliest = Curves.of_mates(mates)
        if scorer.both_ways(scene, likeliest).min(axis=0).sum() < np.inf:
            grouped.curves = [likeliest]
        grouped.curves = [scorer.oriented(scene, grouped.curves[0])[0]]
        grouped.diagnostics["log_evidence"] = everything.log_evidence
    return grouped


def _rounded(method: str, graph: LinkGraph, linked: Array) -> Grouped:
    pairs = Pairs(graph.arcs.tails, graph.arcs.heads, linked)
    mates = round_links(len(graph.lone), *pairs, may_close=graph.triples.law.visual.closed)
    return Grouped(method, [Curves.of_mates(mates)], pairs=pairs, approximate=True)


def _by_chains(task: str, terrain: Terrain, mates: Array, options: Options) -> Grouped:
    graph, exact = terrain.graph, True
    if afforded := task == "mean" and not (options.method or options.sweeps):
        sweeps = affordable_sweeps(terrain, mates, options.temperature[-1])
        if not sweeps:
            grouped = _rounded("bp", graph, terrain.linked)
            grouped.warn(
                "these probabilities are rough, since directions persist beyond three dots; "
                "`method=metropolis` is exact, but slow for this grammar"
            )
            grouped.diagnostics["sweeps"] = 0
            return grouped
        options, exact = replace(options, sweeps=sweeps), not terrain.faithful
    with progress(options, options.sweeps) as bar:
        run = LinkRun(terrain, mates, options, bar, exact, afforded)
        if task == "sample":
            grouped = Grouped("metropolis", run.draws(options.draws))
        elif run.confirmed:
            grouped = _rounded("bp", graph, terrain.linked)
            grouped.diagnostics["sweeps"] = run.answer.diagnostics["sweeps"]
            grouped.notes.append(
                "These probabilities come from belief propagation, and a short Metropolis run "
                "agreed with them."
            )
            return grouped
        else:
            grouped = _rounded("metropolis", graph, run.linked)
    grouped.diagnostics, grouped.notes = run.answer.diagnostics, run.answer.notes
    if not exact:
        grouped.notes.append(
            "Moves were judged by costs on three dots at a time, which are close to the energy "
            "but not equal to it; `method=metropolis` judges them exactly."
        )
    grouped.approximate = afforded or graph.crowded > _CROWDED
    return grouped


def _qualify(grouped: Grouped, sweeps: int, restless: float) -> None:
    """Says of probabilities that they are belief propagation's."""
    grouped.diagnostics |= {"bp_sweeps": sweeps, "unsettled": restless}
    grouped.notes.append(
        "These probabilities come from belief propagation, which ignores loops among the "
        "candidate links and sees three dots at a time."
    )
    if restless:
        grouped.notes.append(
            f"After {sweeps:,} sweeps, the messages at {100 * restless:.2g}% of the dots had not "
            "converged."
        )


def _from_beliefs(task: str, method: str, graph: LinkGraph, options: Options) -> Grouped:
    count, alone = len(graph.lone), (task, method) == ("mean", "bp")
    sweeps = options.sweeps if alone else None
    beliefs = propagate(
        graph, _SWEEPS_BEFORE_DESCENT if task == "map" and count > LARGE else sweeps
    )
    if alone:
        grouped = _rounded(method, graph, beliefs.linked)
        _qualify(grouped, beliefs.sweeps, beliefs.restless)
    else:
        terrain = Terrain(graph, beliefs, lowest=task == "map")
        if options.start:
            mates = Curves.of_successors(options.start[NEXT]).mates()
        else:
            mates = _rounded(method, graph, beliefs.linked).curves[0].mates()
        if task == "map":
            found = lowest(terrain, mates, options)
            note = "The search gives no bound, so a grouping of lower energy may exist."
            grouped = Grouped(method, [found], approximate=True, notes=[note])
        else:
            grouped = _by_chains(task, terrain, mates, options)
    own = {"bp_sweeps": beliefs.sweeps, "unsettled": beliefs.restless}
    return replace(grouped, diagnostics=own | grouped.diagnostics)


def _in_film(linking: Linking, scorer: Scorer, scene: Scene) -> Grouped:
    curves, beliefs = Curves.of_successors(linking.successors()), linking.beliefs
    pairs = Pairs(*linking.likelier_than(LEAST_KEPT))
    grouped = Grouped("bp", [curves], [scorer.energies(scene, curves)], pairs, approximate=True)
    _qualify(grouped, beliefs.sweeps, beliefs.restless)
    grouped.diagnostics["candidate_pairs"] = len(linking.links.heads)
    return grouped


def _on_candidates(
    task: str, method: str, triples: Triples, scene: Scene, options: Options
) -> Grouped:
    film = Film(scene) if is_explicit(triples.law.visual) else None
    order, found, grouped = film.order if film else spatial_order(scene), None, None
    scene = film.scene if film else scene.reordered(order)
    if options.start:
        start = Curves.of_successors(options.start[NEXT]).renamed(np.argsort(order))
        options = replace(options, start={NEXT: start.successors()})
    if film:
        alone = (task, method) == ("mean", "bp")
        sweeps = options.sweeps if alone else None
        linking = Linking(triples.law, film, triples.lengths, sweeps)
        grouped = _in_film(linking, triples.scorer, scene) if alone else None
        least = _LEAST_IN_FILM if len(scene) > LARGE else _LEAST_IN_FILM**3
        if grouped is None or grouped.energies[0].sum() == np.inf:
            pairs = np.stack(linking.likelier_than(least)[:2]).astype(np.int64)
            grouped, found = None, Candidates(pairs, linking.crowded)
    if grouped is None:
        graph = build_graph(triples, scene, found=found)
        grouped, crowded = _on_graph(task, method, graph, options), graph.crowded
    else:
        crowded = linking.crowded
    grouped.curves = [curves.renamed(order) for curves in grouped.curves]
    if linked := grouped.pairs:
        grouped.pairs = Pairs(order[linked.tails], order[linked.heads], linked.linked)
    if crowded > _CROWDED:
        grouped.warn(
            f"{crowded:.0%} of the dots have far more likely partners than were tried; "
            "check that the params suit the scale of the data"
        )
    return grouped


def _on_graph(task: str, method: str, graph: LinkGraph, options: Options) -> Grouped:
    scorer = graph.triples.scorer
    if method == "meanfield":
        grouped = _rounded(method, graph, settle(graph, options))
        grouped.notes.append("Mean field treats links as independent, so it is too sure of them.")
    else:
        grouped = _from_beliefs(task, method, graph, options)
    rng = np.random.default_rng(options.key(_WAYS)) if task == "sample" else None
    temperature = options.temperature[-1]
    turned = [scorer.oriented(graph.scene, each, rng, temperature) for each in grouped.curves]
    for trusting in (True, False):
        if task != "sample" and turned[0][1].sum() == np.inf:
            # Rounding broke a hard rule, and a search from there is the likeliest way to mend it.
            terrain = Terrain(graph, propagate(graph), lowest=True)
            terrain.faithful &= trusting
            plain = Options(options.seed, options.threads)
            turned = [scorer.oriented(graph.scene, lowest(terrain, turned[0][0].mates(), plain))]
    grouped.curves = [curves for curves, _ in turned]
    grouped.energies = [energies for _, energies in turned]
    grouped.diagnostics["candidate_pairs"] = len(graph.links) // 2
    return grouped


def solve(task: str, scorer: Scorer, scene: Scene, options: Options) -> Grouped:
    triples = triples_of(scorer)
    method = options.method or default_method(task, triples, len(scene))[0]
    require_method(method, task, METHODS[task], "dots")
    if method == "meanfield" and not suits_network(scorer.law.visual):
        raise DataError(
            "`meanfield` is the paper's network, which has no frames, velocities, measured "
            "directions or closed curves"
        )
    if task == "mean" and options.temperature != (1.0,) and method == "bp":
        if options.method:
            raise DataError("`bp` takes no temperature under `mean`; `metropolis` does")
        method = "metropolis"
    trivial = len(scene) < 2 or (not triples.steps and len(scene) <= enumeration.MOST_DOTS)
    if method == "exact" or trivial:
        grouped = _by_enumeration(task, scorer, scene, options)
    elif not triples.steps:
        lone = Curves.of_rows(np.arange(len(scene))[:, None])
        pairs = Pairs(lone.dots, lone.dots, np.zeros(len(lone)))
        grouped = Grouped("exact", [lone] * options.draws, pairs=pairs)
    else:
        with team_of(options.threads):
            grouped = _on_candidates(task, method, triples, scene, options)
    grouped.energies = grouped.energies or [scorer.energies(scene, each) for each in grouped.curves]
    for curves, energies in zip(grouped.curves, grouped.energies, strict=True):
        if energies.sum() == np.inf:
            dot = curves.dots[curves.bounds[energies.argmax()]]
            raise NotConverged(f"`{method}` found no grouping in which dot {dot} can be drawn")
    return grouped
