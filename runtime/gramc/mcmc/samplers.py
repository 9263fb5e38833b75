"""Samplers of discrete fields: a factor graph in, the moves that suit it out."""

from collections.abc import Callable
from dataclasses import dataclass

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.blocks import block_gibbs
from gramc.mcmc.chains import Chains
from gramc.mcmc.gibbs.move import SiteUpdates
from gramc.mcmc.gibbs.site_plans import why_not_sites
from gramc.mcmc.starts import SMALL_GRID, has_data
from gramc.solving import Options
from gramc_compiler.errors import DataError
from gramc_compiler.signature import Ending


@dataclass
class Sampler:
    """A recipe for chains: their moves, and how they start."""

    method: str
    hard: bool  # whether a start must be searched for
    make: Callable[[Options, Fields, bool], Chains]  # from a start; whether it will tally
    beliefs: dict[str, Array] | None = None  # rough probabilities, for chains to start from


@dataclass(frozen=True)
class GibbsMoves:
    """What Gibbs sampling resamples: single sites, unless there is a reason for blocks."""

    why_blocks: str | None
    blocks_in_reserve: bool = False  # whether they take over, if single sites prove slow


def gibbs_moves(graph: FactorGraph) -> GibbsMoves:
    """Connected is not mixed: blocks may help on a small grid, or with data under hard rules."""
    found = graph.couplings
    if not found.sites_connect:
        return GibbsMoves(
            "no symbol is always safe to write, so single sites may not reach every legal state"
        )
    if reason := why_not_sites(graph):
        return GibbsMoves(reason)
    informed = any(has_data(graph, name) for name in graph.free)
    return GibbsMoves(None, graph.free_sites <= SMALL_GRID or (informed and found.hard))


def by_sites(graph: FactorGraph, method: str) -> Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        ending: Ending = "langevin" if method == "langevin" else "tally" if tally else "draw"
        move = SiteUpdates(graph, options, ending, count := len(start[graph.free[0]]))
        move.load(start)
        return Chains([move], count)

    return Sampler(method, graph.hard, make)


def by_blocks(graph: FactorGraph) -> Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        if options.device != "cpu":
            reason = gibbs_moves(graph).why_blocks
            raise DataError(f"this model is CPU only: its Gibbs moves are blocks, since {reason}")
        return Chains([block_gibbs(graph, options, start)], len(start[graph.free[0]]))

    return Sampler("gibbs", graph.hard, make)


def gibbs_sampler(graph: FactorGraph) -> Sampler:
    return by_blocks(graph) if gibbs_moves(graph).why_blocks else by_sites(graph, "gibbs")
