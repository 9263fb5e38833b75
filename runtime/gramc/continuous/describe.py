"""What `inspect` says of the plan for real fields, and the kernels that were emitted for them."""

from gramc.continuous.objective import smooth_plan
from gramc.continuous.subsets import FEWEST_VIEWS
from gramc.operations import awaited
from gramc.problem import Problem
from gramc_compiler.smooth.plan import SmoothPlan, Stencil


def _stencils(plan: SmoothPlan) -> list[Stencil]:
    return [each for each in (*plan.steps, *plan.terms) if isinstance(each, Stencil)]


def describe(problem: Problem) -> str:
    plan, program = smooth_plan(problem, for_map=True), problem.program
    moved = ", ".join("√" * program.reals[n].nonnegative + n for n in problem.free_reals)
    operators = {name: program.operations[name].operator for name in awaited(problem)}
    edges = [name for name, operator in operators.items() if operator == "zero_crossing"]
    rows = [f"map: lbfgs on {moved}, scaled by the curvature at each site. Others: em."]
    if {"radon", "tof_radon"} & set(operators.values()):
        rows.append(f"  With {FEWEST_VIEWS} views or more, it begins with passes through subsets.")
    if problem.free:
        rows.append(
            f"  {', '.join(problem.free)}: summed out under annealing, and then made legal."
        )
    if edges:
        rows.append(f"  {', '.join(edges)}: recomputed between its steps.")
    if plan.kinks:
        rows.append(f"  Corners that are rounded off, less at each stage: {len(plan.kinks)}.")
    if plan.walls:
        rows.append(f"  Hard rules that are met by the method of multipliers: {len(plan.walls)}.")
    if edges:
        rows.append(
            "sample, mean: refused, since edges of an unknown field define no distribution."
        )
    else:
        turns = ", in turn with Gibbs moves of the discrete fields" * bool(problem.free)
        rows.append(f"sample, mean: hamiltonian{turns}. Others: langevin.")
    rows += ["", "Each gradient takes, in float64:"]
    rows += [
        f"  `{step}`: {operators[step]}, and its adjoint"
        for step in plan.steps
        if isinstance(step, str)
    ]
    rows += [
        f"  {', '.join(f'`{name}`' for name in each.names)}: a kernel on [{', '.join(each.axes)}], "
        f"16 sites a vector, of {', '.join(map(str, each.reads))}"
        for each in _stencils(plan)
    ]
    return "\n".join(rows)


def sources(problem: Problem, task: str) -> list[str]:
    return [
        f"# {', '.join(each.names)}: "
        + ", ".join(f"v{n} is {read}" for n, read in enumerate(each.reads))
        + f"\n{each.source}"
        for each in _stencils(smooth_plan(problem, for_map=task == "map"))
    ]
