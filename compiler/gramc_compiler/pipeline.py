"""The compiler's stages, in order. The runtime caches what each public one returns."""

from functools import lru_cache

import numpy as np

from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations, declare
from gramc_compiler.document.blocks import Block
from gramc_compiler.emit import formulas
from gramc_compiler.errors import Source
from gramc_compiler.factors.form import Energy
from gramc_compiler.factors.lower import lower
from gramc_compiler.program import Program
from gramc_compiler.regular.grammar import Grammar
from gramc_compiler.signature import Origin, SiteSignature
from gramc_compiler.sites.conditional import Derivation
from gramc_compiler.sites.plan import LatticePlan
from gramc_compiler.sites.planner import plan_sites
from gramc_compiler.smooth.plan import SmoothPlan, SmoothSignature
from gramc_compiler.smooth.planner import Planner
from gramc_compiler.symbolic import Expr
from gramc_compiler.syntax.parse import parse


@lru_cache(maxsize=16)
def declarations(source: Source) -> Declarations:
    return declare(source, parse(source))


def _checked(origin: Origin) -> tuple[Declarations, Constants]:
    declared = declarations(origin.source)
    structure = {name: np.array(value, np.float64) for name, value in origin.structure}
    return declared, declared.constants(structure)


@lru_cache(maxsize=16)
def energy(origin: Origin) -> Energy:
    return lower(*_checked(origin))


def program(origin: Origin) -> tuple[Program, dict[str, Grammar]]:
    lowered = energy(origin)
    return formulas.program(lowered), lowered.grammars


def site_plans(origin: Origin, signature: SiteSignature) -> tuple[LatticePlan, ...]:
    return plan_sites(Derivation(energy(origin), signature))


def smooth_plan(origin: Origin, signature: SmoothSignature) -> SmoothPlan:
    return Planner(energy(origin), signature).plan()


def visual(origin: Origin) -> object:
    from gramc_compiler.visual import compile_visual

    return compile_visual(*_checked(origin))


def energy_terms(origin: Origin) -> dict[str, Expr]:
    from gramc_compiler.explain.terms import expressions

    return expressions(energy(origin))


def field_view(origin: Origin, view: str, unknown: tuple[str, ...]) -> tuple[Block, ...]:
    from gramc_compiler.explain.views import of_fields

    return tuple(of_fields(energy(origin), view, unknown))


def dots_view(
    origin: Origin, view: str, dimensions: int, z: tuple[float, ...]
) -> tuple[Block, ...]:
    from gramc_compiler.explain.views import of_dots
    from gramc_compiler.visual.rules import lower_rules

    return tuple(of_dots(lower_rules(*_checked(origin)), view, dimensions, z))
