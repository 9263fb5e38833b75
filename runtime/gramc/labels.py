"""From probabilities to the legal fields with the most sites expected to be right."""

from dataclasses import replace

from gramc import lines, messages
from gramc.blocks import legal_starts
from gramc.energy.score import score
from gramc.energy.survey import has_finite_data
from gramc.markov.mending import mended
from gramc.problem import Array, Fields, Problem, position_type
from gramc.solving import Options
from gramc_compiler.program import Extent, Formula, Read, Slot, Term

_LOOKED_UP = "def formula(table, position):\n    return lookup(table, position)\n"
_ONLY_INFINITIES = (
    "\n\ndef formula(*reads, whole=formula):\n    return where(whole(*reads) == inf, inf, 0.0)\n"
)


def best_labels(
    problem: Problem, options: Options, probabilities: dict[str, Array], hard: bool
) -> Fields:
    likeliest = {
        name: p.argmax(axis=-1).astype(position_type(p.shape[-1]))
        for name, p in probabilities.items()
    }
    if not hard or not score(problem, likeliest).broken:
        return likeliest
    options = Options(options.seed, options.threads)
    wrong = {name: 1 - each for name, each in probabilities.items()}
    counting = _counting_errors(problem, wrong)
    if lines.why_not_exact(counting) is None:
        return lines.lowest(counting, options).fields
    legal = mended(problem, {name: field[None] for name, field in likeliest.items()})
    legal = legal or legal_starts(problem, options, 1, wrong)
    rounded = {name: field[0] for name, field in legal.items()}
    return messages.lowest(counting, replace(options, start=rounded)).fields


def _counting_errors(problem: Problem, wrong: dict[str, Array]) -> Problem:
    """The model with the same hard rules, whose energy is the expected number of wrong sites."""
    program = problem.program
    terms = [
        replace(term, formula=replace(term.formula, source=term.formula.source + _ONLY_INFINITIES))
        for term in program.terms
        if not (term.formula.bounded and has_finite_data(problem, term))
    ]
    span = (program.terms or program.rules)[0].span
    for name in wrong:
        axes = program.fields[name].axes
        slots = tuple(map(Slot, axes))
        reads = Read("data", f"wrong {name}", (*slots, None)), Read("position", name, slots)
        terms.append(
            Term(f"wrong {name}", "energy", Formula(_LOOKED_UP, reads, True), Extent(axes), span)
        )
    rules = tuple(
        replace(rule, automaton=rule.automaton.unweighted())
        for rule in program.rules
        if rule.penalty is None
    )
    counting = replace(problem, program=replace(program, terms=tuple(terms), rules=rules))
    return counting.with_data({f"wrong {name}": each for name, each in wrong.items()})
