"""Which Markov chains suit a model: those that move single sites, or those that move blocks."""

from dataclasses import dataclass

from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.blocks import block_chains
from gramc.mcmc.gibbs.chains import SiteChains
from gramc.mcmc.gibbs.site_plans import why_not_sites
from gramc.mcmc.starts import SMALL_GRID, has_data
from gramc.mcmc.tasks import Sampler
from gramc.solving import Chains, Options
from gramc_compiler.errors import DataError
from gramc_compiler.signature import Ending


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
        return SiteChains(graph, options, ending, len(start[graph.free[0]])).begin(start)

    return Sampler(method, graph.hard, make, approximate=not graph.couplings.sites_connect)


def by_blocks(graph: FactorGraph) -> Sampler:
    def make(options: Options, start: Fields, tally: bool) -> Chains:
        if options.device != "cpu":
            reason = gibbs_moves(graph).why_blocks
            raise DataError(f"this model is CPU only: its Gibbs moves are blocks, since {reason}")
        return block_chains(graph, options, start)

    return Sampler("gibbs", graph.hard, make)


def gibbs_sampler(graph: FactorGraph) -> Sampler:
    return by_blocks(graph) if gibbs_moves(graph).why_blocks else by_sites(graph, "gibbs")
