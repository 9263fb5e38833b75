"""The plan of a run: a task and a problem in, the method that will serve and the reason out.

`gramc.solvers` carries a plan out and `gramc inspect` prints it, so the two cannot differ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gramc.exact import elimination, lines
from gramc.exact.min_cut import is_seeded, why_not_min_cut
from gramc.exact.stationary import why_not_chain
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.graph.problem import Problem
from gramc.graph.rules.windows import windowed_rules
from gramc.mcmc.clusters import clusters_preferred, why_not_clusters
from gramc.mcmc.gibbs.site_plans import why_not_sites
from gramc.mcmc.samplers import GibbsMoves, gibbs_moves
from gramc.messages.network import why_not_messages
from gramc.solving import require_method
from gramc_compiler.errors import DataError

Objection = Callable[[FactorGraph], str | None]  # why a method cannot serve, if it cannot


def _always(graph: FactorGraph) -> None:
    return None


def _why_not_exact(graph: FactorGraph) -> str | None:
    not_lines = lines.why_not_exact(graph)
    too_wide = not_lines and elimination.why_not_elimination(graph)
    return too_wide and f"{not_lines}, and {too_wide}"


def _why_not_langevin(graph: FactorGraph) -> str | None:
    wide = (name for name in graph.free if graph.symbols(name) != 2)
    needs = (f"it needs binary fields, and `{name}` is not one" for name in wide)
    return why_not_sites(graph) or next(needs, None)


def _why_not_mlem(graph: FactorGraph) -> str | None:
    from gramc.optimise.mlem import why_not_mlem  # which a discrete model need not load

    return why_not_mlem(graph)


def _why_not_svrg(graph: FactorGraph) -> str | None:
    from gramc.graph.reals.objective import smooth_plan
    from gramc.graph.reals.subsets import split_axes

    if graph.program.operations and split_axes(graph, smooth_plan(graph, for_map=True)):
        return None
    return "it needs nonnegative fields, no hard rule on them, and data that split into subsets"


# In the order of preference. The default is the first that can serve.
DISCRETE_METHODS: dict[str, dict[str, Objection]] = {
    "sample": {
        "exact": _why_not_exact,
        "gibbs": _always,
        "cluster": why_not_clusters,
        "tempering": _always,
        "langevin": _why_not_langevin,
        "chain": why_not_chain,
    },
    "mean": {
        "exact": _why_not_exact,
        "gibbs": _always,
        "cluster": why_not_clusters,
        "tempering": _always,
        "meanfield": why_not_sites,
        "bp": why_not_messages,
    },
    "map": {
        "exact": _why_not_exact,
        "trw": why_not_messages,
        "anneal": _always,
        "min_cut": why_not_min_cut,
        "descent": why_not_sites,
    },
    "evidence": {"exact": _why_not_exact, "ais": _always},
}
_BY_REJECTION: dict[str, Objection] = {"rejection": _always}
_HMC: dict[str, Objection] = {"hamiltonian": _always, "langevin": _always, "tempering": _always}
REAL_METHODS: dict[str, dict[str, Objection]] = {
    "sample": _HMC,
    "mean": _HMC,
    "map": {"svrg": _why_not_svrg, "lbfgs": _always, "em": _why_not_mlem},
}
_ON_ANY_DEVICE = ("gibbs", "langevin", "meanfield")


@dataclass(frozen=True)
class Plan:
    task: str  # "sample", "mean", "map" or "evidence"
    graph: FactorGraph
    method: str
    reason: str

    @cached_property
    def moves(self) -> GibbsMoves:
        """What Gibbs sampling resamples, wherever the method calls on it."""
        return gibbs_moves(self.graph)

    @property
    def eliminates(self) -> bool:
        """Whether it is exact by variable elimination, and not along lines."""
        return self.method == "exact" and lines.why_not_exact(self.graph) is not None

    @property
    def others(self) -> list[str]:
        """The methods that could be asked for instead."""
        known = _methods(self.task, self.graph).items()
        return [name for name, why in known if name != self.method and not why(self.graph)]


def _methods(task: str, graph: FactorGraph) -> dict[str, Objection]:
    if windowed_rules(graph) and not graph.free_reals:
        return _BY_REJECTION
    return (REAL_METHODS if graph.free_reals else DISCRETE_METHODS)[task]


def make_plan(
    task: str,
    problem: Problem,
    method: str | None = None,
    device: str = "cpu",
    iterative: bool = False,
) -> Plan:
    """Refuses a `method` or a `device` that cannot serve. An `iterative` run steers sweeps, so
    elimination is not its default."""
    graph = factor_graph(problem)
    known = _methods(task, graph)
    if known is _BY_REJECTION and method is None:
        plan = Plan(task, graph, "rejection", "a `count` window is too long for an automaton")
    elif method is None and graph.free_reals:
        plan = _real_default(task, graph)
    elif method is None:
        plan = _discrete_default(task, graph, iterative or device != "cpu")
        # Steered draws are often wanted for the dynamics of single sites, such as coarsening.
        free_hand = device == "cpu" and (task == "mean" or not iterative)
        if plan.method == "gibbs" and free_hand and clusters_preferred(graph):
            reason = "a relabelling keeps the couplings, and they are strong enough to slow sites"
            plan = Plan(task, graph, "cluster", reason)
    else:
        require_method(method, task, known, f"{'real' if graph.free_reals else 'discrete'} fields")
        plan = Plan(task, graph, method, "it was asked for")
    if device != "cpu" and graph.free_reals:
        raise DataError("real fields are CPU only. Leave out `device`.")
    if device != "cpu" and plan.method not in _ON_ANY_DEVICE:
        others = " or ".join(name for name in known if name in _ON_ANY_DEVICE)
        raise DataError(
            f"method={plan.method} is CPU only. Leave out `device`, or use method={others}."
        )
    if method and (graph.free or graph.free_reals) and (objection := known[method](graph)):
        raise DataError(f"method={method} does not apply: {objection}. Leave out `method`.")
    return plan


def _discrete_default(task: str, graph: FactorGraph, iterative: bool) -> Plan:
    if (reason := lines.why_not_exact(graph)) is None:
        return Plan(task, graph, "exact", "the model is independent lines")
    if not iterative:
        if task == "map" and is_seeded(graph):
            return Plan(task, graph, "min_cut", "it is submodular, and few sites have data")
        if (too_wide := elimination.why_not_cheaper(graph, task)) is None:
            return Plan(task, graph, "exact", "it is narrow, so elimination costs less than sweeps")
        reason = f"{reason}, and {too_wide}"
    for method, why_not in list(DISCRETE_METHODS[task].items())[1:]:
        if (objection := why_not(graph)) is None:
            return Plan(task, graph, method, reason)
        reason = objection
    raise AssertionError("each task has a method that always serves")


def _real_default(task: str, graph: FactorGraph) -> Plan:
    if task == "map" and not _why_not_svrg(graph):
        finish = "L-BFGS finishes where that is slow, and at corners, edges and symbols"
        return Plan(task, graph, "svrg", f"an operator's data split into subsets; {finish}")
    if task == "map":
        roots = ("√" * graph.program.reals[name].nonnegative + name for name in graph.free_reals)
        moved = ", ".join(f"`{name}`" for name in roots)
        newton = "; Newton's method takes over at corners, hard rules, gaps and stiff priors"
        return Plan(
            task, graph, "lbfgs", f"it moves {moved}, scaled by the curvature at each site{newton}"
        )
    angles = any(graph.program.reals[name].circular for name in graph.free_reals)
    turns = [
        *["moves of the discrete fields"] * bool(graph.free),
        *["cluster reflections and twists of the angles"] * angles,
        "jumps between any wells that a search finds",
    ]
    reason = f"real fields move along the gradient, in turn with {', and '.join(turns)}"
    return Plan(task, graph, "hamiltonian", f"{reason}; if chains disagree, tempering takes over")
