"""An energy in parts: subsets of the data behind its operators, and the rest.

In comes an objective. Out come objectives whose sum it is, each with a share of the projecting.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.operations import operator_of
from gramc.graph.problem import Problem
from gramc.graph.reals.objective import Objective
from gramc.operators import Operator
from gramc_compiler.codegen.stencils.plan import SmoothPlan, Stencil, root_of
from gramc_compiler.distributions import DISTRIBUTIONS
from gramc_compiler.ir.program import Operation
from gramc_compiler.ir.reads import Read
from gramc_compiler.operators import OPERATORS

FEWEST_SUBSETS = 4  # with fewer, L-BFGS does as well


def _stencils(plan: SmoothPlan) -> Iterator[Stencil]:
    return (each for each in (*plan.steps, *plan.terms) if isinstance(each, Stencil))


def _reads(stencil: Stencil) -> Iterator[Read]:
    yield from stencil.reads
    yield from (read for each in stencil.coefficients for read in each.formula.reads)


def _is_along(read: Read, axis: str) -> bool:
    return any(slot.axis == axis for slot in read.placed)


def _for_terms(problem: Problem, plan: SmoothPlan, terms: list[Stencil]) -> SmoothPlan:
    """The plan of some terms, with only the steps that they need."""
    needed = {read.name for term in terms for read in term.reads}
    steps: list[Stencil | str] = []
    for step in reversed(plan.steps):
        if isinstance(step, str) and step in needed:
            needed.add(problem.program.operations[step].operand)
        elif isinstance(step, Stencil) and step.let in needed:
            needed |= {read.name for read in step.reads}
        else:
            continue
        steps.insert(0, step)
    return replace(plan, steps=tuple(steps), terms=tuple(terms))


def _may_split(problem: Problem, operation: Operation) -> bool:
    """As far as can be told without making the operator. `inspect` may lack its arrays."""
    at_hand = {*problem.data, *problem.matrices, *problem.program.lets}
    opaque = any(
        hasattr(problem.matrices.get(name), "matvec") for name in operation.arrays.values()
    )
    given = at_hand.issuperset(operation.arrays.values())
    return OPERATORS[operation.operator].splits and given and not opaque


def split_axes(problem: Problem, plan: SmoothPlan, threads: int = 1) -> dict[str, str]:
    """For each operator whose results can be taken a subset at a time, the axis that is split.
    There are none unless all real fields are nonnegative, and otherwise unconstrained."""
    program = problem.program
    if plan.inequalities or not all(program.reals[n].nonnegative for n in problem.free_reals):
        return {}
    steps = {step: program.operations[step] for step in plan.steps if isinstance(step, str)}
    operators = {
        name: operator_of(problem, each, threads)
        for name, each in steps.items()
        if _may_split(problem, each)
    }
    axes = {
        name: steps[name].axes[operator.split_axis]
        for name, operator in operators.items()
        if operator.split_axis is not None and operator.most_subsets >= FEWEST_SUBSETS
    }

    def can_split(axis: str) -> bool:
        """Whether each place on it has terms of its own, of data and of those operators alone."""
        own = {name for name in axes if axes[name] == axis}
        lying = [each.operand_axes for each in steps.values()]
        lying += [each.axes for name, each in steps.items() if name not in own]
        slots = (s for term in problem.all_terms for s in term.extent.slots if s.axis == axis)
        reads = (r for each in _stencils(plan) for r in _reads(each) if _is_along(r, axis))
        data = _for_terms(problem, plan, [term for term in plan.terms if axis in term.axes])
        return (
            not any(axis in each for each in lying)
            and not any(slot.offset or slot.steps or slot.anchor != "site" for slot in slots)
            and all(r.kind == "data" and (r.name in problem.data or r.name in own) for r in reads)
            and data.read.isdisjoint(map(root_of, problem.free_reals))
        )

    return {name: axis for name, axis in axes.items() if can_split(axis)}


def _taken(array: Array, indices: Array, along: int) -> Array:
    """Without spelling out a value that is the same all along."""
    if array.strides[along]:
        return np.take(array, indices, along)
    return array[*[slice(None)] * along, : len(indices)]


def _occurred(events: Array, counts: Array) -> Array:
    """One is kept if none did, since an axis cannot be empty."""
    occurred = counts[events] > 0
    return events if occurred.all() else events[occurred] if occurred.any() else events[:1]


class SplitEnergy:
    """The `subsets` of the data and their `totals`, as functions of the fields themselves, and the
    `rest`, as a function of their roots. The totals are terms of the same observations that lie on
    no split axis, as a count of events has."""

    def __init__(self, whole: Objective, axes: dict[str, str], most: int) -> None:
        problem, plan = whole.problem, whole.plan
        split = [term for term in plan.terms if set(term.axes) & {*axes.values()}]
        observed = {each.name for each in problem.program.observations}
        observed &= {name for term in split for name in term.names}
        totals = [t for t in plan.terms if t not in split and observed.issuperset(t.names)]
        self._whole, self._axes = whole, {*axes.values()}
        whole.work_in(*whole.layout.rows(1))  # pages that no part touches then take no room
        self.rest = self._part([t for t in plan.terms if t not in (*split, *totals)], roots=True)
        count = min(most, *(whole.operators[name].most_subsets for name in axes))
        shares = {axis: whole.operators[name].partition(count) for name, axis in axes.items()}
        for each in problem.program.observations:  # an event that did not occur has no energy
            own = [term.names for term in split if set(term.axes) & {*each.extent.axes}]
            alone = len(each.extent.axes) == 1 and own == [(each.name,)]
            if DISTRIBUTIONS[each.distribution].process and alone:
                counts, (axis,) = problem.data[each.name], each.extent.axes
                shares[axis] = [_occurred(share, counts) for share in shares[axis]]
        self.subsets = [
            self._subset(split, axes, {axis: each[number] for axis, each in shares.items()})
            for number in range(count)
        ]
        self.totals = self._part(totals) if totals else None

    def _part(
        self,
        terms: list[Stencil],
        problem: Problem | None = None,
        operators: dict[str, Operator] | None = None,
        roots: bool = False,
    ) -> Objective:
        whole = self._whole
        plan = _for_terms(whole.problem, whole.plan, terms)
        operators = whole.operators | (operators or {})
        used = {step: operators[step] for step in plan.steps if isinstance(step, str)}
        part = Objective(problem or whole.problem, plan, whole.threads, operators=used, roots=roots)
        part.become_part_of(whole, self._axes)
        return part

    def _subset(
        self, terms: list[Stencil], axes: dict[str, str], indices: dict[str, Array]
    ) -> Objective:
        problem, data = self._whole.problem, {}
        for read in {read for term in terms for read in _reads(term)}:
            for along, slot in enumerate(read.slots):
                if read.name in problem.data and slot and slot.axis in indices:
                    data[read.name] = _taken(problem.data[read.name], indices[slot.axis], along)
        sizes = problem.sizes | {axis: len(each) for axis, each in indices.items()}
        operators = {n: self._whole.operators[n].subset(indices[axis]) for n, axis in axes.items()}
        return self._part(terms, replace(problem.with_data(data), sizes=sizes), operators)
