"""Runs one task on many data sets at once, where each is a line that can be solved exactly.

A list of data sets goes in. Out come the results of those that could be joined.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, plain
from gramc.exact import forward_backward
from gramc.exact.lines.groups import exact_answer, lines_of, why_not_exact
from gramc.exact.lines.passes import run_ragged
from gramc.exact.lines.ragged import ShortLines
from gramc.exact.lines.runner import Runner
from gramc.exact.viterbi import posterior_decoding, viterbi
from gramc.fields.line_results import line_results
from gramc.fields.simulate import draw_observations
from gramc.fields.tasks import OBSERVATIONS, derived_values, measures_of
from gramc.graph import arrays
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.graph.joined import FEWEST_JOINED, DataSet, Lines, joinable_lines
from gramc.graph.line_totals import constant_energies, line_sites, line_totals, one_line, part_of
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.rewrite import without_zero_weights
from gramc.measurement import Measurement
from gramc.options import check_options
from gramc.pictures.backdrop import Backdrop
from gramc.pictures.png import as_png
from gramc.result import Result
from gramc.solving import Answer, Options, seed_of
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import GramError
from gramc_compiler.ir.program import ENERGY, Program
from gramc_compiler.ir.reads import Slot

_TASKS = ("map", "mean", "sample", "simulate", "score", "evidence")
_PLAIN_OPTIONS = {"seed", "draws", "threads", "progress", "temperature", "seconds", "gradient"}

Numbered = dict[int, Result]


def run_joined(
    task: str, declarations: Declarations, data_sets: Sequence[DataSet], given: Mapping[str, Any]
) -> Iterator[Numbered]:
    """Whatever is left out, a fault included, is for a run on its own."""
    asked = {name: value for name, value in given.items() if value is not None}
    plain_run = all(n in _PLAIN_OPTIONS or (n, v) == ("method", "exact") for n, v in asked.items())
    if not (plain_run and task in _TASKS):
        return

    def serves(program: Program, axis: str, first: DataSet) -> bool:
        if task == "simulate":
            extents = [each.extent for each in program.observations]
            slots = {slot for each in extents for slot in each.slots if slot.axis == axis}
            return slots <= {Slot(axis)} and all(axis in each.axes for each in extents)
        by_draws = task == "mean" and program.measures.names  # which hide all other costs
        return task == "score" or not (
            by_draws or declarations.to_fit_in_run(first) or declarations.to_choose(first)
        )

    draws = check_options(task, None, _without_gradient(task, asked)).draws
    for program, lines in joinable_lines(declarations, data_sets, serves, draws):
        yield from _or_halves(task, program, lines, asked)


def _or_halves(
    task: str, program: Program, lines: Lines, asked: Mapping[str, Any]
) -> Iterator[Numbered]:
    """A data set at fault is found by halving, and costs the others no more than that."""
    if len(lines) < FEWEST_JOINED:
        return
    try:
        found = (_evidence if task == "evidence" else _results)(task, program, lines, asked)
    except (GramError, ShortLines) as error:
        cut = error.others if isinstance(error, ShortLines) else len(lines) // 2
    else:
        yield found
        return
    yield from _or_halves(task, program, lines[:cut], asked)
    yield from _or_halves(task, program, lines[cut:], asked)


def _options(task: str, lines: Lines, asked: Mapping[str, Any]) -> Options:
    options = check_options(task, None, _without_gradient(task, asked))
    return replace(options, seed=seed_of(options.seed, lines.numbers[0]), progress=False)


def _without_gradient(task: str, asked: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in asked.items() if (task, name) != ("evidence", "gradient")}


def _params(lines: Lines, problem: Problem) -> dict[str, Any]:
    return {name: plain(problem.data[name]) for name in lines.declarations.names("param")}


def _evidence(task: str, program: Program, lines: Lines, asked: Mapping[str, Any]) -> Numbered:
    from gramc.evidence.joined import line_evidence

    began, problem, by = time.perf_counter(), lines.bound(True), asked.get("gradient", ())
    options = _options(task, lines, asked)
    found = line_evidence(lines.declarations, lines.data_sets[0], problem, lines.axis, by, options)
    if found is None:
        return {}
    (columns, parts), timings = found, {"solve": (time.perf_counter() - began) / len(lines)}
    common = Result(
        task, "exact", {}, {}, error=0.0, params=_params(lines, problem), timings=timings
    )
    parts |= {name: each.__getitem__ for name, each in columns.items()} | {"draw": _drawer(lines)}
    results = line_results(common, parts, len(lines))
    return _numbered(lines, results, np.isfinite(columns["log_likelihood"]))


def _numbered(lines: Lines, results: list[Result], kept: Array) -> Numbered:
    return dict(itertools.compress(zip(lines.numbers, results, strict=True), kept.tolist()))


def _drawer(lines: Lines) -> Callable[[int], Any]:
    declarations, data_sets = lines.declarations, lines.data_sets
    axes = {n: declarations.axes_of(n) for n in declarations.names("field", "input", "observation")}
    return lambda line: partial(as_png, Backdrop(data_sets[line], axes))


def _results(task: str, program: Program, lines: Lines, asked: Mapping[str, Any]) -> Numbered:
    """Of the lines whose fields are legal."""
    began, problem = time.perf_counter(), lines.bound(needs_data=task != "simulate")
    options = _options(task, lines, asked)
    answer = Answer("exact", {})
    if problem.free:
        graph = factor_graph(problem.prior() if task == "simulate" else problem)
        if task == "score" or why_not_exact(graph):
            return {}
        solver = {"map": viterbi, "mean": _mean}.get(task, forward_backward.sample)
        answer = solver(graph, replace(options, temperature=options.temperature[-1:]))
    elif task == "mean":
        return {}
    fields, observed = answer.fields | problem.known, {}
    if task in ("sample", "simulate"):
        fields = {n: np.broadcast_to(f, (options.draws, f.shape[-1])) for n, f in fields.items()}
    if task == "simulate":
        fields = fields if "draws" in asked else {name: each[0] for name, each in fields.items()}
        problem = forgetting(problem, (each.name for each in program.observations))
        random = np.random.default_rng(options.key(OBSERVATIONS))
        observed = draw_observations(problem, fields, random)
    finished = time.perf_counter()
    problem = problem.with_data(observed)
    terms = _terms(problem, fields)
    seconds = {"solve": finished - began, "score": time.perf_counter() - finished}
    common = Result(
        task,
        "exact",
        {},
        program.all_fields | {n: each for n, each in program.symbolic.items() if n in observed},
        seed=None if task == "score" else asked["seed"],
        params=_params(lines, problem),
        diagnostics=answer.diagnostics,
        timings={name: each / len(lines) for name, each in seconds.items()},
    )
    energy = sum(terms.values(), np.zeros((*next(iter(fields.values())).shape[:-1], len(lines))))
    energies, parts = _rows(energy), _parts(common, problem, lines, fields, observed, terms)
    parts |= dict.fromkeys(["energy"] + ["bound"] * (task == "map"), energies.__getitem__)
    means = _rows(answer.measures[ENERGY].value) if task == "mean" else energies
    parts["measures"] = lambda n: {ENERGY: Measurement(means[n])}
    if task == "mean":
        for name, field in problem.known.items():
            answer.probabilities[name] = np.eye(problem.symbols(name), dtype=np.float32)[field]
        sites = line_sites(problem)
        parts["probabilities"] = lambda n: {f: p[sites(n)] for f, p in answer.probabilities.items()}
    results = line_results(common, parts, len(lines))
    if program.derived or program.measures.names:
        _add_lets(results, problem, lines, fields)
    return _numbered(lines, results, np.ravel(np.isfinite(energy).reshape(-1, len(lines)).all(0)))


def _rows(totals: Array) -> list[Any]:
    """Each line's number, or its array over the draws."""
    return list(totals.T) if totals.ndim > 1 else totals.tolist()


def _terms(problem: Problem, fields: Fields) -> dict[str, Array]:
    """[*draws, line] for each name, with 0 for those of no weight."""
    assert problem.borders is not None
    program, shape = problem.program, next(iter(fields.values())).shape[:-1]
    names = [term.name for term in program.terms] + [rule.name for rule in program.rules]
    zeros = dict.fromkeys(names, np.zeros((*shape, len(problem.borders) - 1)))
    return zeros | line_totals(without_zero_weights(worked_out(problem, fields)), fields)


def _mean(graph: FactorGraph, options: Options) -> Answer:
    """As `forward_backward.mean`, but with the mean energy of each line."""
    answer, energies = exact_answer(lines_of(graph), {}), constant_energies(graph)
    for line in lines_of(graph):
        runner = Runner(line, "marginals", temperature=options.temperature[-1])
        energies = energies + run_ragged(runner, options)[:, 1]
        answer.probabilities |= (own := runner.output.results())
        answer.fields |= posterior_decoding(line, own, options)
    return replace(answer, measures={ENERGY: Measurement(energies)})


def _parts(
    common: Result,
    problem: Problem,
    lines: Lines,
    fields: Fields,
    observed: dict[str, Array],
    terms: dict[str, Array],
) -> dict[str, Callable[[int], Any]]:
    held = {
        name: arrays.values(field, fields[name]) for name, field in problem.program.fields.items()
    }
    for name, array in observed.items():
        field = common.fields.get(name)
        held[name] = arrays.observed_values(field, array) if field else array
    sites, totals = line_sites(problem), {name: _rows(each) for name, each in terms.items()}
    axis, axes = lines.axis, {name: lines.declarations.axes_of(name) for name in held}
    return {
        "arrays": lambda n: {
            name: part_of(a, axes[name], axis, sites(n)) for name, a in held.items()
        },
        "terms": lambda n: {name: each[n] for name, each in totals.items()},
        "draw": _drawer(lines),
    }


def _add_lets(results: list[Result], problem: Problem, lines: Lines, fields: Fields) -> None:
    """These may read a whole line, so each is worked out on its own."""
    for result, sites in zip(results, map(line_sites(problem), itertools.count()), strict=False):
        line = one_line(problem, lines.declarations, lines.axis, sites)
        own, program = {name: each[..., sites] for name, each in fields.items()}, line.program
        line = worked_out(line, own, only_for=[program.lets[name] for name in program.derived])
        held = {name: result[name] for name in fields}
        result.arrays = {**held, **derived_values(line, own), **result.arrays}
        if program.measures.names:
            result.measures = measures_of(result.task, line, own, result.energy)
