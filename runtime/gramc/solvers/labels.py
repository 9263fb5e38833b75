"""From probabilities to the legal fields with the most sites expected to be right."""

from dataclasses import replace

from gramc.backend.arrays import Array
from gramc.constraints.legal import legal_starts
from gramc.constraints.mending import mended
from gramc.exact import elimination, lines
from gramc.exact.viterbi import viterbi
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.hard_rules import hard_rules_with_costs
from gramc.graph.problem import Fields, position_type
from gramc.graph.score import score
from gramc.messages.network import why_not_messages
from gramc.optimise.annealing import SEARCH_WORK, annealed
from gramc.optimise.discrete import minimise_by_trws
from gramc.solving import Options


def best_labels(
    graph: FactorGraph, options: Options, probabilities: dict[str, Array], exactly: bool = False
) -> Fields:
    """`exactly` says that elimination gave the probabilities, and so can give these too."""
    likeliest = {
        name: p.argmax(axis=-1).astype(position_type(p.shape[-1]))
        for name, p in probabilities.items()
    }
    if not graph.hard or not score(graph, likeliest).broken:
        return likeliest
    options = Options(options.seed, options.threads)
    wrong = {name: 1 - each for name, each in probabilities.items()}
    counting = hard_rules_with_costs(graph, wrong)  # the expected number of wrong sites
    if lines.why_not_exact(counting) is None:
        return viterbi(counting, options).fields
    if exactly and elimination.why_not_elimination(counting) is None:
        return elimination.lowest(counting, options).fields
    legal = mended(graph, {name: field[None] for name, field in likeliest.items()})
    legal = legal or legal_starts(graph, options, 1, wrong)
    rounded = {name: field[0] for name, field in legal.items()}
    solver = annealed if why_not_messages(counting) else minimise_by_trws
    # The probabilities are estimates, so a long search would gain less than their errors.
    return solver(counting, replace(options, start=rounded), SEARCH_WORK / 16).fields
