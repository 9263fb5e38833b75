"""`map` of real fields, by L-BFGS or ML-EM, with restarts for small mixed models.

In come a problem and the options. Out comes an `Answer`, with the steps that ran and any notes.
"""

import contextlib
from dataclasses import replace
from itertools import islice

from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.score import score
from gramc.mcmc.trace import Trace
from gramc.optimise.mlem import Mlem
from gramc.solvers.discrete_part import DiscretePart
from gramc.solvers.real_search import RealSearch
from gramc.solving import Answer, Options, progress
from gramc_compiler.errors import GramError

SMALL = 2**12  # sites, up to which a mixed model is searched from two starts
TINY, SHAKES = 2**8, 24  # and up to which its best answer is shaken so many times
STEPS_ON_DATA = 20


def lowest(problem: Problem, options: Options) -> Answer:
    search = (Mlem if options.method == "em" else RealSearch)(problem, options)
    answer = _answer(search, options)
    size = search.objective.coordinates.size
    discrete = search.discrete if isinstance(search, RealSearch) else None
    if discrete is None or size > SMALL or options.start or options.sweeps:
        return answer
    for attempt in range(1 + SHAKES * (size <= TINY)):
        with contextlib.suppress(GramError):
            # Annealing can smooth a narrow feature away, which a start from the data keeps.
            start = (
                _shaken(discrete, answer.fields, attempt)
                if attempt
                else _from_data(problem, discrete)
            )
            other = _answer(RealSearch(problem, replace(options, start=start)), options)
            answer = min(answer, other, key=lambda each: _energy(problem, each.fields))
    return answer


def _shaken(discrete: DiscretePart, fields: Fields, attempt: int) -> Fields:
    """The same real fields, under symbols drawn at one of a few temperatures."""
    reals = {name: fields[name] for name in discrete.problem.free_reals}
    symbols = {name: fields[name] for name in discrete.problem.free}
    temperature = (discrete.typical_gap(reals, symbols) or 1.0) * 2.0 ** (attempt % 4 - 2)
    drawn = discrete.redrawn(_as_chain(reals), _as_chain(symbols), temperature, seed=attempt)
    return reals | {name: field[0] for name, field in drawn.items()}


def _as_chain(fields: Fields) -> Fields:
    return {name: field[None] for name, field in fields.items()}


def _from_data(problem: Problem, discrete: DiscretePart) -> Fields:
    """The real fields that the observations alone suggest, and the best symbols for those."""
    options = replace(discrete.options, sweeps=STEPS_ON_DATA)
    alone = problem.with_terms(term for term in problem.program.terms if term.kind == "observe")
    fields = _answer(RealSearch(alone, options), options).fields
    reals = {name: fields[name] for name in problem.free_reals}
    return reals | discrete.best(reals)


def _energy(problem: Problem, fields: Fields) -> float:
    return float(score(worked_out(problem, fields), fields).energy)


def _answer(search: RealSearch | Mlem, options: Options) -> Answer:
    problem = search.problem
    trace, sweeps = Trace(problem, options), 0

    def fields() -> Fields:
        found = search.fields()
        lacking = isinstance(search, Mlem) and problem.free
        return found | (DiscretePart(problem, options).best(found) if lacking else {})

    with progress(options, options.sweeps) as bar:
        for _ in islice(search.sweeps(), options.sweeps):
            sweeps += 1
            trace.add(fields)
            bar.update(1)
    work = {"sweeps": sweeps, "projections": search.objective.projections}
    if not search.objective.operators:
        work["gradients"] = work.pop("projections")
    return Answer(
        options.method or "lbfgs",
        fields(),
        approximate=isinstance(search, Mlem) and search.ignores_a_prior,
        notes=search.notes,
        trace=trace.series(),
        diagnostics=work | search.diagnostics,
    )
