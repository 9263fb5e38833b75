"""From probabilities to the legal fields with the most sites expected to be right."""

from dataclasses import replace

from gramc.backend.arrays import Array
from gramc.constraints.legal import legal_starts
from gramc.constraints.mending import mended
from gramc.exact import elimination, lines
from gramc.exact.viterbi import viterbi
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields, position_type
from gramc.graph.score import score
from gramc.messages.network import why_not_messages
from gramc.optimise.annealing import annealed
from gramc.optimise.discrete import minimise_by_trws
from gramc.solving import Options
from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.passes.keep_hard_part import hard_part
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Extent, Read, Slot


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
    counting = _counting_errors(graph, wrong)
    if lines.why_not_exact(counting) is None:
        return viterbi(counting, options).fields
    if exactly and elimination.why_not_elimination(counting) is None:
        return elimination.lowest(counting, options).fields
    legal = mended(graph, {name: field[None] for name, field in likeliest.items()})
    legal = legal or legal_starts(graph, options, 1, wrong)
    rounded = {name: field[0] for name, field in legal.items()}
    solver = annealed if why_not_messages(counting) else minimise_by_trws
    return solver(counting, replace(options, start=rounded)).fields


def _counting_errors(graph: FactorGraph, wrong: dict[str, Array]) -> FactorGraph:
    """The model with the same hard rules, whose energy is the expected number of wrong sites."""
    program = graph.program
    terms = [hard_part(factor.term) for factor in graph.factors if not factor.finite]
    span = (program.terms or program.rules)[0].span
    for name in wrong:
        axes = program.fields[name].axes
        slots = tuple(map(Slot, axes))
        table, position = (
            Read("data", f"wrong {name}", (*slots, None)),
            Read("position", name, slots),
        )
        looked_up = Formula("lookup", read(table), read(position))
        terms.append(Term(f"wrong {name}", "energy", looked_up, Extent(axes), span))
    rules = tuple(
        replace(rule, automaton=rule.automaton.unweighted())
        for rule in program.rules
        if rule.penalty is None
    )
    counting = replace(graph, program=replace(program, terms=tuple(terms), rules=rules))
    return counting.with_data({f"wrong {name}": each for name, each in wrong.items()})
