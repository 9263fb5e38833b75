"""The views that need no data, by name. Each is plain blocks, which the runtime caches."""

from collections.abc import Iterable, Sequence

from gramc_compiler.document.blocks import Block
from gramc_compiler.explain import dots
from gramc_compiler.explain.automaton import automaton_blocks
from gramc_compiler.explain.gradient import gradient_blocks
from gramc_compiler.explain.matrices import chain_blocks, matrix_blocks
from gramc_compiler.explain.network import network_blocks
from gramc_compiler.explain.sites import SiteViews
from gramc_compiler.explain.terms import energy_blocks
from gramc_compiler.factors.form import Energy
from gramc_compiler.visual.rules import Rules

_OF_A_GRAMMAR = {"automaton": automaton_blocks, "matrix": matrix_blocks, "chain": chain_blocks}


def of_fields(energy: Energy, view: str, unknown: tuple[str, ...]) -> Iterable[Block]:
    if view in _OF_A_GRAMMAR:
        return (block for each in energy.grammars.values() for block in _OF_A_GRAMMAR[view](each))
    sites = SiteViews(energy, unknown)
    if view == "energy":
        return *energy_blocks(energy), *sites.conditionals()
    if view == "gradient":
        reals = tuple(name for name in unknown if name in energy.reals)
        return *gradient_blocks(energy, reals), *sites.slopes()
    return sites.mean_field()


def of_dots(rules: Rules, view: str, dimensions: int, z: Sequence[float]) -> Iterable[Block]:
    if view == "energy":
        return dots.energy_blocks(rules, dimensions, z)
    return dots.gradient_blocks(rules) if view == "gradient" else network_blocks(rules)
