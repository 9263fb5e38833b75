"""What `inspect` says of the plan for real fields, and the kernels that were emitted for them."""

from collections.abc import Iterator

from gramc.graph.operations import awaited
from gramc.graph.problem import Problem
from gramc.graph.reals.objective import smooth_plan
from gramc.graph.reals.subsets import split_axes
from gramc.optimise.svrg import SUBSETS
from gramc_compiler.codegen.stencils.plan import SmoothPlan, Stencil
from gramc_compiler.explain.document.blocks import Block, Heading, Verbatim, counted, said, table


def _stencils(plan: SmoothPlan) -> list[Stencil]:
    return [each for each in (*plan.steps, *plan.terms) if isinstance(each, Stencil)]


def _quoted(names: tuple[object, ...] | list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def describe(problem: Problem) -> Iterator[Block]:
    plan, program = smooth_plan(problem, for_map=True), problem.program
    operators = {name: program.operations[name].operator for name in awaited(problem)}
    edges = [name for name, operator in operators.items() if operator == "zero_crossing"]
    if notes := " ".join(_notes_on_map(problem, plan, edges)):
        yield said(notes)
    yield said("Each gradient takes, in float64:")
    rows = [
        (f"`{s}`", f"{operators[s]}, and its adjoint") for s in plan.steps if isinstance(s, str)
    ]
    rows += [
        (
            _quoted(each.names),
            f"a kernel on [{', '.join(each.axes)}], 16 sites a vector, of {_quoted(each.reads)}",
        )
        for each in _stencils(plan)
    ]
    yield table(("for", "work"), rows)


def _notes_on_map(problem: Problem, plan: SmoothPlan, edges: list[str]) -> Iterator[str]:
    if axes := split_axes(problem, plan):
        split = _quoted(list(dict.fromkeys(axes.values())))
        yield f"`map` takes the data in up to {SUBSETS} subsets along {split}."
    if problem.free:
        yield f"`map` sums out {_quoted(problem.free)} under annealing, and then makes them legal."
    if edges:
        yield f"`map` recomputes {_quoted(edges)} between its steps."
    if plan.kinks:
        yield f"`map` rounds off {counted(len(plan.kinks), 'corner')}, less and less."
    if plan.inequalities:
        rules = counted(len(plan.inequalities), "hard rule")
        yield f"`map` meets {rules} by an interior-point method."


def sources(problem: Problem, task: str) -> Iterator[Block]:
    plan = smooth_plan(problem, for_map=task == "map")
    if by_hand := [step for step in plan.steps if isinstance(step, str)]:
        yield said(f"The operators behind {_quoted(by_hand)} are hand-written, and not emitted.")
    for each in _stencils(plan):
        yield Heading(f"The value and gradient of {', '.join(each.names)}")
        yield said(", ".join(f"`v{n}` is `{read}`" for n, read in enumerate(each.reads)) + ".")
        yield Verbatim(each.source)
