"""Runs one task on a bound problem, and makes a result of the answer."""

import math
import time
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array, plain
from gramc.backend.memory import require_memory
from gramc.fields.simulate import draw_observations
from gramc.graph import arrays
from gramc.graph.angles import refuse_aperiodic
from gramc.graph.fused import tables
from gramc.graph.lets import leading_shape, let_values
from gramc.graph.observables import Observables
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.rewrite import without_zero_weights
from gramc.graph.score import score
from gramc.measurement import Measurement
from gramc.result import Result
from gramc.solvers.tasks import solved
from gramc.solving import Answer, Options
from gramc_compiler.errors import DataError, NotConverged
from gramc_compiler.ir.program import ENERGY, LineRule, Term

OBSERVATIONS = 101  # the purpose of a random key


def run_task(task: str, problem: Problem, options: Options, one_draw: bool) -> Result:
    """`one_draw` leaves the axis of draws out of a simulation."""
    began, program = time.perf_counter(), problem.program
    sites = sum(math.prod(problem.shape(name)) for name in program.all_fields)
    require_memory(4 * sites * options.draws, f"{options.draws * sites:,} sites")
    if program.fields:
        tables.compile_now()
    refuse_aperiodic(problem)
    free = [*problem.free_reals, *problem.free]
    if task == "score" and free:
        raise DataError(f"`score` needs every site of every field; `{free[0]}` is not given whole")
    answer = Answer("exact", {}) if task == "score" else solved(task, problem, options)
    given = problem.known | {name: problem.data[name] for name in program.reals if name not in free}
    if task in ("sample", "simulate"):
        given = {n: np.broadcast_to(f, (options.draws, *f.shape)) for n, f in given.items()}
    answer.fields |= given
    observed: dict[str, Array] = {}
    if task == "simulate":
        if one_draw:
            answer.fields = {name: field[0] for name, field in answer.fields.items()}
        problem = forgetting(problem, (each.name for each in program.observations))
        random = np.random.default_rng(options.key(OBSERVATIONS))
        observed = draw_observations(problem, answer.fields, random)
    finished = time.perf_counter()
    problem = worked_out(problem.with_data(observed), answer.fields, options.threads)
    result = _result(task, problem, answer, observed)
    timings = {"solve": finished - began, "score": time.perf_counter() - finished}
    return replace(result, seed=None if task == "score" else options.seed, timings=timings)


def measures_of(
    task: str, problem: Problem, fields: Fields, energy: Array
) -> dict[str, Measurement]:
    """For the returned fields. Under `mean` those were all given, and so are their own average."""
    observables, names = Observables(problem), (ENERGY, *problem.program.measures.names)
    values = observables(np.asarray(energy), fields)
    if task == "mean":
        values |= observables.formulas(values)
    return {name: Measurement(plain(values[name])) for name in names if name in values}


def derived_values(problem: Problem, fields: Fields) -> dict[str, Array]:
    """The `let`s that a result holds."""
    program, lets = problem.program, {}
    for name in program.derived:
        if name in program.lets:
            lets[name] = let_values(problem, program.lets[name], fields)
            continue
        shape = *leading_shape(problem, fields), *problem.shape_on(program.operations[name].axes)
        found = problem.data[name]
        lets[name] = found if found.shape == shape else np.broadcast_to(found, shape)
    return lets


def _result(task: str, problem: Problem, answer: Answer, observed: dict[str, Array]) -> Result:
    program, fields = problem.program, answer.fields
    scored = score(without_zero_weights(problem), fields)
    parts: list[Term | LineRule] = [*program.terms, *program.rules]
    zeros = {part.name: np.zeros_like(scored.energy) for part in parts}
    if scored.broken and task != "score":
        raise NotConverged(f"the method `{answer.method}` found nothing legal: {scored.broken}")
    if task == "mean":
        for name, field in problem.known.items():
            answer.probabilities[name] = np.eye(problem.symbols(name), dtype=np.float32)[field]
        answer.sd = {name: np.zeros(problem.shape(name)) for name in program.reals} | answer.sd
    held = {
        name: arrays.values(field, fields[name]) if field.symbols else np.array(fields[name])
        for name, field in program.all_fields.items()
    }
    symbolic = {name: each for name, each in program.symbolic.items() if name in observed}
    observed = observed | {n: arrays.observed_values(f, observed[n]) for n, f in symbolic.items()}
    return Result(
        task,
        answer.method,
        held | derived_values(problem, fields) | observed,
        program.all_fields | symbolic,
        energy=plain(np.asarray(scored.energy)),
        terms={name: plain(np.asarray(total)) for name, total in (zeros | scored.terms).items()},
        bound=None if answer.bound is None else min(answer.bound, float(scored.energy)),
        approximate=answer.approximate,
        probabilities=answer.probabilities,
        sd=answer.sd,
        trace=answer.trace,
        diagnostics=answer.diagnostics | ({"broken": scored.broken} if scored.broken else {}),
        broken=scored.broken,
        notes=answer.notes,
        measures=answer.measures or measures_of(task, problem, fields, scored.energy),
    )
