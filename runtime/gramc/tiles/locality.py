"""Along which axes a model can be cut, and how far its terms and operators reach.

In comes the problem of a whole image, without its arrays. Out comes a `Locality`, or a refusal
that names what ties distant sites together.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from gramc.backend import compiled
from gramc.graph.evaluate import fixed_index
from gramc.graph.objects import object_lets
from gramc.graph.operations import arguments_of
from gramc.graph.problem import Problem
from gramc.operators.reach import reach
from gramc.tiles.mixing import unmixed_axes
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import LineRule, Operation, Term
from gramc_compiler.operators import OPERATORS

Cause = tuple[Iterable[str], str]  # some axes that must stay whole, and why


@dataclass(frozen=True)
class Locality:
    axes: tuple[str, ...]  # that can be cut
    whole: dict[str, str]  # the fields' other axes, each with the reason
    radius: dict[str, int]  # how far from its own site a term depends on unknowns


def locality_of(
    declarations: Declarations, problem: Problem, free: Collection[str], fitted: Collection[str]
) -> Locality:
    """`free` are the fields that may have unknown sites, and `fitted` the unknown params."""
    program = problem.program
    if program.expectations:
        span = program.expectations[0].statistic.span
        raise DataError(f"`--tile` cannot cut this model: `expect` ({span}) binds the whole image")
    if not (fields := [program.all_fields[name] for name in free or program.all_fields]):
        raise DataError("`--tile` needs a model that has a field")
    whole = dict.fromkeys((axis for field in fields for axis in field.axes), "")
    for axes, reason in _causes(declarations, problem, {*free, *fitted}):
        whole |= {axis: reason for axis in axes if whole.get(axis) == ""}
    for field in fields:
        lacked = (axis for axis in whole if not whole[axis] and axis not in field.axes)
        whole |= dict.fromkeys(lacked, f"`{field.name}` is the same all along it")
    if not (axes := tuple(axis for axis in whole if not whole[axis])):
        reasons = "".join(f"\n  along `{axis}`, {reason}" for axis, reason in whole.items())
        raise DataError(f"`--tile` cannot cut this model along any axis:{reasons}")
    radius = {
        axis: max(
            [0]
            + [term_radius(problem, term, axis, free) for term in problem.all_terms]
            + [rule_radius(problem, rule, axis, free) for rule in program.rules]
        )
        for axis in axes
    }
    return Locality(axes, {axis: reason for axis, reason in whole.items() if reason}, radius)


def term_radius(problem: Problem, term: Term, axis: str, through: Collection[str] | None) -> int:
    """How far from its site a term reads. Of operators, it follows those that rest on the names in
    `through`; or all that are not yet data."""
    slots = [slot for slot in term.extent.slots if slot.axis == axis]
    fixed = [fixed_index(problem, slot) for slot in slots if slot.anchor != "site"] or [0]
    steps = (sum(map(abs, s.steps or [s.offset])) for s in slots if s.anchor == "site")
    names = {read.name for read in term.formula.reads}
    behind = (_name_radius(problem, name, axis, through) for name in names)
    return max([max(fixed) - min(fixed), *steps]) + max(behind, default=0)


def rule_radius(
    problem: Problem, rule: LineRule, axis: str, through: Collection[str] | None
) -> int:
    cutting = term_radius(problem, rule.unless, axis, through) if rule.unless else 0
    return cutting + ((longest_word(problem, rule) or 1) - 1 if axis == rule.axis else 0)


def _name_radius(problem: Problem, name: str, axis: str, through: Collection[str] | None) -> int:
    program = problem.program
    if name in program.lets:
        return term_radius(problem, program.lets[name], axis, through)
    operation = program.operations.get(name)
    if operation is None or name in problem.data or axis not in operation.axes:
        return 0
    if through is not None and operation.sources.isdisjoint(through):
        return 0
    own = _reach(problem, operation).get(axis, 0)
    names = operation.operand, *operation.arrays.values()
    return own + max(_name_radius(problem, each, axis, through) for each in names)


def _reach(problem: Problem, operation: Operation) -> dict[str, int]:
    """Along each axis on which a part of the result needs only a part of the operand."""
    if operation.reduces:
        return dict.fromkeys(operation.axes, 0)
    form, rank, found = OPERATORS[operation.operator], len(operation.operand_axes), None
    program, arrays = problem.program, operation.arrays.values()
    read = {r.name for n in arrays if n in program.lets for r in program.lets[n].formula.reads}
    if {*problem.data, *program.lets, *problem.sizes} >= {*arrays, *read}:
        found = reach(operation.operator, arguments_of(problem, operation, {}), rank)
    if found is None:  # it may still carry its leading axes along
        found = (0,) * form.kept_axes(rank) if form.new_axes else ()
    both = zip(operation.axes, operation.operand_axes, found, strict=False)
    return {axis: sites for axis, other, sites in both if axis == other}


def longest_word(problem: Problem, rule: LineRule) -> int | None:
    """At least the length of the longest forbidden word, if such words are all that it asks."""
    if rule.local is not None:
        return 1 + max([0, *(-slot.offset for term in rule.local for slot in term.extent.slots)])
    weighted = not rule.penalty and rule.automaton.cost.any()
    if weighted or rule.weights or rule.long_windows or rule.axis in problem.program.periodic:
        return None
    words = compiled.grammars(problem.origin)[rule.grammar].forbidden_dfa
    return None if words is None else words.states  # an acyclic automaton spells no longer word


def _causes(declarations: Declarations, problem: Problem, unknown: set[str]) -> Iterator[Cause]:
    program = problem.program
    for rule in program.rules:
        if longest_word(problem, rule) is None:
            yield [rule.axis], f"`{rule.name}` ({rule.span}) holds for a whole line"
    for axis, part in unmixed_axes(problem, unknown):
        yield [axis], f"`{part.name}` ({part.span}) keeps an order or a period over a whole line"
    in_energy = {each.name for each in program.operations_behind(problem.all_terms)}
    for name, each in program.operations.items():
        place = f"`{name}` ({each.span})"
        if name in object_lets(program) and (
            name not in in_energy or each.sources.isdisjoint(unknown)
        ):
            continue
        if not each.reduces:
            mixed = {*each.axes, *each.operand_axes} - {*_reach(problem, each)}
            mixed.update(*map(declarations.axes_of, each.arrays.values()))
            yield mixed, f"{place} joins distant sites by `{each.operator}`"
        elif name in in_energy and (sources := sorted(each.sources & unknown)):
            yield each.summed_axes, f"{place} adds up the unknown `{sources[0]}`"
    for slot in program.open_slots:
        axes = declarations.axes_of(slot.name)[slot.slot :][:1]
        yield axes, f"`{slot.span.text}` ({slot.span}) may look anywhere"
    for term in (*problem.all_terms, *program.lets.values(), *program.measures.terms):
        place = f"`{term.name}` ({term.span})"
        fixed = {slot.axis for slot in term.extent.slots if slot.anchor != "site"}
        moving = {*term.extent.axes, *program.periodic}
        yield fixed & moving, f"{place} ties every site to a fixed one"
        for axis in fixed:
            ends = {slot.anchor for slot in term.extent.slots if slot.axis == axis}
            yield [axis] * (len(ends) > 1), f"{place} ties the two ends together"
        for read in term.formula.reads:
            if declarations.kinds.get(read.name) == "param" and read.kind == "data":
                yield (slot.axis for slot in read.placed), f"{place} reads the param `{read}`"
