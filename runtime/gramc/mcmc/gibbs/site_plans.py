"""Asks the compiler for single-site kernels: a factor graph in, a plan for each lattice out."""

from gramc.backend import compiled
from gramc.graph.couplings import local_terms
from gramc.graph.factor_graph import FactorGraph
from gramc_compiler.codegen.sites.plan import LatticePlan
from gramc_compiler.ir.energy import LocalEnergy
from gramc_compiler.ir.program import Term
from gramc_compiler.signature import Ending, SiteSignature

LARGEST_IN_FLOAT32 = 1000.0  # couplings above this would blur the terms of order 1 beside them


def why_not_sites(graph: FactorGraph) -> str | None:
    for rule in graph.program.rules:
        if rule.local is None and (
            rule.field in graph.free or (rule.unless and graph.unknowns(rule.unless))
        ):
            return f"`{rule.name}` is not a short list of forbidden words"
    return None


def _signature(
    graph: FactorGraph, terms: tuple[Term, ...], ending: Ending, device: str
) -> SiteSignature:
    spans = dict.fromkeys(sorted(graph.program.periodic & set(graph.sizes)), 0)
    for term in terms:
        for axis in spans:
            offsets = [
                s.offset for site in term.formula.sites for s in site.slots if s.axis == axis
            ] or [0]
            spans[axis] = max(spans[axis], max(offsets) - min(offsets))
    read = {r.name for term in terms for r in term.formula.reads if r.kind == "data"}
    return SiteSignature(
        ending,
        uniform=tuple(sorted(n for n in read if (a := graph.data[n]).ndim and not any(a.strides))),
        rings=tuple(
            (axis, graph.sizes[axis])
            for axis, span in spans.items()
            if graph.sizes[axis] <= 2 * span
        ),
        precise=bool(graph.couplings.largest > LARGEST_IN_FLOAT32),
        infinite=bool(graph.couplings.infinite_data),
        device=device,
    )


def site_plans(
    graph: FactorGraph,
    ending: Ending,
    device: str = "cpu",
) -> tuple[LatticePlan, ...]:
    terms = tuple(filter(graph.unknowns, local_terms(graph)))
    fields = tuple(graph.program.fields[name] for name in graph.free)
    energy = LocalEnergy(fields, terms, tuple(sorted(graph.program.periodic)))
    signature = _signature(graph, terms, ending, device)
    plans: tuple[LatticePlan, ...] = compiled.stage("pipeline:site_plans", energy, signature)
    return plans
