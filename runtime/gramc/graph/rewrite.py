"""Applies the compiler's passes to a bound problem, now that its sizes and data are known.

A problem goes in, and one with the same energy comes out, in the few forms that solvers know.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import numpy as np

from gramc.graph.evaluate import box_of, box_shape, evaluate, over, pieces, tabulate, varies
from gramc.graph.lets import summand_weight, summed_ranges
from gramc.graph.problem import Problem
from gramc.operators.summation import WeightedSum
from gramc_compiler import limits
from gramc_compiler.errors import DataError
from gramc_compiler.ir.formula import ZERO, Formula, number
from gramc_compiler.ir.passes.condition import conditioned, positions_name, symbols_name
from gramc_compiler.ir.passes.contract_sums import contracted, matrix_name
from gramc_compiler.ir.passes.drop_zeros import multipliers, without_zeros
from gramc_compiler.ir.passes.unfold_mirrors import unfolded
from gramc_compiler.ir.passes.write_out_sums import SumWriter, weight_name
from gramc_compiler.ir.program import LineRule, Term
from gramc_compiler.ir.reads import Extent
from gramc_compiler.ir.verify import verified


def for_solvers(problem: Problem, varied: Collection[str] = ()) -> Problem:
    """The energy is also the same for other values of the data that are `varied`."""
    found = with_sums_written_out(without_zero_weights(problem, varied))
    if not found.free_reals:  # whose stencils read mirrors themselves
        found = _with_mirrors_unfolded(found, varied)
    found = _conditioned(_with_sums_contracted(found, varied))
    if found is not problem:
        verified(found.program)
    return found


def _with_each_term(problem: Problem, rewrite: Callable[[Term], Term]) -> Problem:
    """Rewrites the energy's terms, and those that belong to its rules."""

    def rule(old: LineRule) -> LineRule:
        local = old.local and tuple(map(rewrite, old.local))
        return replace(old, unless=old.unless and rewrite(old.unless), local=local)

    program = problem.program
    terms, rules = tuple(map(rewrite, program.terms)), tuple(map(rule, program.rules))
    return replace(problem, program=replace(program, terms=terms, rules=rules))


def _conditioned(problem: Problem) -> Problem:
    """Terms read the known fields as data, so that their kernels know of no other fields."""
    if not problem.known:
        return problem
    data = {positions_name(name): field for name, field in problem.known.items()}
    for name in problem.known:
        if isinstance((symbols := problem.program.fields[name].symbols)[0], int):
            data[symbols_name(name)] = np.array(symbols, np.float64)
    return _with_each_term(
        problem.with_data(data), lambda t: replace(t, formula=conditioned(t.formula, problem.known))
    )


def with_sums_written_out(problem: Problem, fitted: Iterable[str] = ()) -> Problem:
    """Those that rest on unknown fields, or on params that are to be `fitted`."""
    program = problem.program
    if not (sums := [each for each in program.operations.values() if each.reduces]):
        return problem
    ranges = {each.name: summed_ranges(problem, each) for each in sums}
    tabulated, real = frozenset([*problem.free, *fitted]), frozenset(problem.free_reals)
    writer = SumWriter(program, problem.sizes, ranges, tabulated, real)
    written = replace(
        program,
        terms=tuple(part for term in program.terms for part in writer.terms(term)),
        rules=tuple(
            replace(r, unless=r.unless and writer.unrolled(r.unless)) for r in program.rules
        ),
        observations=tuple(
            replace(each, arguments=tuple(map(writer.unrolled_formula, each.arguments)))
            for each in program.observations
            if any(term.name == each.name for term in program.terms)
        ),
        expectations=tuple(
            replace(each, statistic=writer.unrolled(each.statistic))
            for each in program.expectations
        ),
    )
    weights = {weight_name(each): np.array(summand_weight(problem, each)) for each in sums}
    return replace(problem.with_data(weights), program=written)


def _with_sums_contracted(problem: Problem, varied: Collection[str]) -> Problem:
    """A sum of data times one real unknown becomes a product with a matrix."""
    program, values = problem.program, {}
    if not (problem.free_reals and program.operations):
        return problem
    changing = {*varied, *problem.free_reals, *(each.name for each in program.observations)}
    changing |= {each.multiplier for each in program.expectations}

    def is_weight(term: Term) -> bool:
        names = [read.name for read in term.formula.reads if read.kind != "index"]
        steady = all(
            n in problem.data and changing.isdisjoint(program.sources_of(n)) for n in names
        )
        if not steady or (box := box_of(problem, term.extent)) is None:
            return False
        found, shape = evaluate(problem, term.formula, box), problem.shape_on(term.extent.axes)
        if box_shape(box) != shape:
            inside, found = found, np.zeros(shape)
            found[over(box)] = inside
        values[term.name] = found
        return found.ndim == len(shape) and bool(np.isfinite(found).all())

    rewritten, weights = contracted(program, problem.free_reals, is_weight)
    matrices = {}
    for name, term in weights.items():
        new, share = rewritten.operations[name], summand_weight(problem, program.operations[name])
        own = values[term.name] if share == 1 else values[term.name] * share
        matrices[matrix_name(name)] = WeightedSum(
            own, term.extent.axes, new.operand_axes, new.axes, problem.sizes
        )
    if not matrices:
        return problem
    return replace(problem, program=rewritten, matrices=problem.matrices | matrices)


def without_zero_weights(problem: Problem, varied: Collection[str] = ()) -> Problem:
    """Without the products of unknowns by a weight that is 0, and the rules whose penalty is."""
    program = problem.program
    # A weight is made of params and inputs. The other data may change, and a run keeps its plan.
    changing = {*program.reals, *program.operations, *(each.name for each in program.observations)}
    changing |= {*varied, *(each.multiplier for each in program.expectations)}

    def is_weight(formula: Formula) -> bool:
        data = (r.kind == "data" and r.name in problem.data for r in formula.reads)
        return all(data) and changing.isdisjoint(read.name for read in formula.reads)

    def is_zero(weight: Formula, extent: Extent) -> bool:
        if weight.op == "read" and (weight.type == "table" or not weight.value.slots):
            return not problem.data[weight.value.name].any()
        if (box := box_of(problem, extent)) is None:
            return False
        corner = {axis: points[:1] for axis, points in box.items()}
        parts = itertools.chain([corner], pieces(box) if varies(problem, weight) else ())
        return not any(evaluate(problem, weight, part).any() for part in parts)

    def pruned(term: Term) -> Term:
        zeros = [
            whole
            for factor, whole in multipliers(term.formula)
            if is_weight(factor) and not is_weight(whole) and is_zero(factor, term.extent)
        ]
        return replace(term, formula=without_zeros(term.formula, zeros)) if zeros else term

    terms = tuple(term for term in map(pruned, program.terms) if term.formula != ZERO)
    rules = tuple(
        r
        for r in program.rules
        if not (r.penalty and is_weight(r.penalty) and is_zero(r.penalty, Extent(())))
    )
    if terms == program.terms and len(rules) == len(program.rules):
        return problem
    return replace(problem, program=replace(program, terms=terms, rules=rules))


def _with_mirrors_unfolded(problem: Problem, varied: Collection[str]) -> Problem:
    if not problem.program.mirrored:
        return problem
    terms: list[Term] = []
    for term in problem.program.terms:
        parts = unfolded(term, problem.sizes) if problem.unknowns(term) else [term]
        kept = any(read.name in varied for read in term.formula.reads)
        terms += (
            part if kept or part.extent.axes == term.extent.axes else _folded(problem, part)
            for part in parts
        )
        if len(terms) > limits.SUMMANDS.most:
            raise DataError(
                f"`{term.name}` reads so far past a mirror that it passes {limits.SUMMANDS}"
            )
    return problem.with_terms(term for term in terms if term.formula != ZERO)


def _folded(problem: Problem, term: Term) -> Term:
    """A border term that no symbol changes becomes its value, which costs the kernels nothing."""
    sites, box = problem.unknowns(term), box_of(problem, term.extent)
    if len(sites) != 1 or box is None or varies(problem, term.formula):
        return term
    table = tabulate(problem, term.formula, sites, {axis: each[:1] for axis, each in box.items()})
    value = float(table.flat[0])
    level = math.isfinite(value) and (table == value).all()
    return replace(term, formula=number(value) if value else ZERO) if level else term
