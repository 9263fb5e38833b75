"""The compiler's stages, in order. The runtime asks for each by name, and caches its result."""

from dataclasses import replace
from functools import lru_cache

from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.automata.tracing import traced_weights
from gramc_compiler.check.declarations import Declarations, declare
from gramc_compiler.codegen.sites.plan import LatticePlan
from gramc_compiler.codegen.sites.planner import plan_sites
from gramc_compiler.codegen.stencils.plan import HessianPlan, SmoothPlan, SmoothSignature
from gramc_compiler.codegen.stencils.planner import Planner
from gramc_compiler.errors import Source
from gramc_compiler.ir.automaton import ArcWeights
from gramc_compiler.ir.energy import LocalEnergy
from gramc_compiler.ir.program import Program
from gramc_compiler.lower.statements import lower
from gramc_compiler.signature import Origin, SiteSignature
from gramc_compiler.syntax import tree
from gramc_compiler.syntax.parse import parse
from gramc_compiler.visual.emit import plain_form
from gramc_compiler.visual.field_dots import statements_of
from gramc_compiler.visual.form import Visual
from gramc_compiler.visual.rules import Rules, lower_rules


@lru_cache(maxsize=16)
def declarations(source: Source) -> Declarations:
    if source.part:
        return declare(source, statements_of(declarations(replace(source, part="")), source.part))
    return declare(source, parse(source))


def _part(origin: Origin, part: str) -> Declarations:
    whole = declarations(origin.source)
    return declarations(replace(origin.source, part=part)) if whole.has_dots_on_fields else whole


@lru_cache(maxsize=16)
def program(origin: Origin) -> tuple[Program, dict[str, Grammar]]:
    declared = _part(origin, "fields")
    return lower(declared, declared.constants(origin.params))


def arc_weights(origin: Origin, grammar: str) -> tuple[ArcWeights, dict[str, tree.Expr]]:
    declared = declarations(origin.source)
    node, constants = declared.declared[grammar], declared.constants(origin.params)
    assert isinstance(node, tree.GrammarDeclaration)
    return traced_weights(node, declared.alphabet(node.symbols, constants), constants)


def site_plans(energy: LocalEnergy, signature: SiteSignature) -> tuple[LatticePlan, ...]:
    return plan_sites(energy, signature)


def smooth_plan(energy: LocalEnergy, signature: SmoothSignature) -> SmoothPlan:
    return Planner(energy, signature).plan()


def hessian_plan(energy: LocalEnergy, signature: SmoothSignature) -> HessianPlan:
    return Planner(energy, signature).hessian_plan()


def rules(origin: Origin) -> Rules:
    declared = _part(origin, "dots")
    return lower_rules(declared, declared.constants(origin.params))


def visual(origin: Origin) -> Visual:
    return plain_form(rules(origin))
