"""The lowest energy of any discrete model, with a proven lower bound.

A factor graph goes in, and the best legal fields that were found come out, with the bound.

Message passing goes first, since it is the quickest where the data are strong. If it leaves a gap,
an exact method takes over where one can. Otherwise ever dearer searches narrow it from above.
"""

import math
import time
from dataclasses import replace

import numpy as np

from gramc.constraints.legal import legal_starts
from gramc.exact import elimination
from gramc.exact.min_cut import min_cut, why_not_min_cut
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import score
from gramc.mcmc.samplers import gibbs_sampler
from gramc.optimise.annealing import SEARCH_WORK, anneal, by_blocks, descend, temper
from gramc.optimise.fusion import expand, fuse
from gramc.optimise.gap import Gap
from gramc.optimise.message_search import MessageSearch
from gramc.solving import Answer, Options, progress
from gramc_compiler.errors import Infeasible

SWEEPS_A_CUT = 512  # take about as long as one minimum cut, at any size
# Where a gap is left, a proof is worth some seconds: this many entries of elimination.
WORK_FOR_A_PROOF = 2**31
TINY = 2**8  # sites. Only here is the last thousandth worth compiling more kernels for


def _opened(graph: FactorGraph, options: Options) -> Gap:
    gap = Gap(graph, options)
    if options.start:
        gap.best.offer_each(legal_starts(graph, options, 1))
    return gap


def _close_by_min_cut(gap: Gap) -> None:
    graph, best = gap.best.graph, gap.best
    fields, slack = min_cut(graph, gap.options.out_of_time)
    scored = score(graph, fields)
    if scored.broken and slack is not None:
        raise Infeasible(f"no fields obey all the rules and the data: at best, {scored.broken}")
    energy = float(scored.energy)
    if slack is not None:
        size = sum(abs(float(total)) for total in scored.terms.values())
        gap.bound, gap.error, gap.exact = energy, slack + 64 * math.ulp(size), True
    if energy < best.energy or gap.exact:
        best.energy, best.fields = energy, fields
    if not best.fields:
        best.offer_each(legal_starts(graph, gap.options, 1))


def _close_by_elimination(gap: Gap) -> None:
    gap.best.offer(elimination.lowest(gap.best.graph, gap.options).fields)
    gap.bound, gap.error, gap.exact = gap.best.energy, 64 * math.ulp(gap.best.energy), True


def _search(gap: Gap, labels: Fields, work: float) -> None:
    """Expansions carry a label far, lines mend details, and chains cross barriers."""
    best, graph = gap.best, gap.best.graph
    options = replace(gap.options, record=(), temperature=(1.0,))
    enough, hard = gap.allowed / 10, graph.hard or bool(graph.rules)
    best.offer_flat(labels)
    if not gap.closed and max(map(graph.symbols, graph.free)) > 2:
        expand(best, options, enough)
    by_lines = hard or graph.free_sites > TINY
    if by_lines and not gap.closed:
        descend(best, options, enough)
    if gap.closed or (by_lines and not gap.wide) or options.out_of_time():
        return
    sampler = by_blocks(graph) if hard else gibbs_sampler(graph)
    chains = anneal(best, options, sampler, work).fields()
    energies = score(graph, chains).energy
    fuse(best, options, chains)
    # If most chains end at the lowest energy on their own, it is likely the lowest there is.
    agreed = np.count_nonzero(energies <= best.energy + gap.allowed) > len(energies) / 2
    if len(energies) > 1 and not (agreed or gap.closed):
        fuse(best, options, temper(best, options, sampler, work))
    if by_lines and not gap.closed:
        descend(best, options, enough)


def minimise_by_min_cut(graph: FactorGraph, options: Options) -> Answer:
    _close_by_min_cut(gap := _opened(graph, options))
    return gap.answer("min_cut")


def minimise_by_trws(graph: FactorGraph, options: Options, work: float = SEARCH_WORK) -> Answer:
    """`work` is for annealing, and again for tempering, in nanoseconds. Elimination's
    is in proportion."""
    gap, method = _opened(graph, options), "trw"
    # Elimination has no best so far, so it must fit well within the time.
    left = math.inf if options.deadline is None else options.deadline - time.monotonic()
    proving = 0.0 if options.method else min(WORK_FOR_A_PROOF * work / SEARCH_WORK, left * 1e9 / 4)

    def cut_is_due() -> bool:
        """Sweeps may cost as much as the cut that they could save."""
        return search.sweeps >= SWEEPS_A_CUT and why_not_min_cut(graph) is None

    with progress(options, options.sweeps) as bar:
        search = MessageSearch(gap, bar)
        if options.sweeps:
            search.run_for(options.sweeps)
        else:
            search.run(cut_is_due)
    if options.sweeps or (not gap.best.fields and why_not_min_cut(graph)):
        search.insist()
    if not gap.best.fields or not (options.sweeps or gap.closed or options.out_of_time()):
        if why_not_min_cut(graph) is None:
            _close_by_min_cut(gap)
            method = "min_cut"
        elif proving and not gap.narrow and not elimination.why_not_elimination(graph, proving):
            _close_by_elimination(gap)
            method = "exact"
        elif graph.free_sites <= TINY or not gap.narrow:
            _search(gap, search.labels, work)
    counted = "sweeps" if search.sweeps == options.sweeps else None
    answer = gap.answer(method, counted, sweeps=search.sweeps)
    answer.trace = {name: np.array(values) for name, values in search.trace.items()}
    return answer
