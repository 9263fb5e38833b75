"""The views that need no data, by name. Each is plain blocks, which the runtime caches."""

from collections.abc import Iterator
from dataclasses import replace

from gramc_compiler import pipeline
from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.check.declarations import names_in
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.explain import dots
from gramc_compiler.explain.automaton import automaton_blocks
from gramc_compiler.explain.document.blocks import Block, said
from gramc_compiler.explain.gradient import gradient_blocks, param_blocks
from gramc_compiler.explain.matrices import chain_blocks, matrix_blocks
from gramc_compiler.explain.network import network_blocks
from gramc_compiler.explain.sites import SiteViews
from gramc_compiler.explain.terms import energy_blocks, expressions, measure_blocks
from gramc_compiler.ir.program import (
    Term,
)
from gramc_compiler.signature import Origin

_OF_A_GRAMMAR = {"automaton": automaton_blocks, "matrix": matrix_blocks, "chain": chain_blocks}


def energy_terms(origin: Origin) -> dict[str, Expr]:
    return expressions(*pipeline.program(origin))


def _of_a_grammar(view: str, grammar: Grammar) -> Iterator[Block]:
    yield from _OF_A_GRAMMAR[view](grammar.relaxed)
    for window in grammar.long_windows:
        yield said(f"This leaves out the `count` on line {window.span.line}: it is too long.")


def of_fields(
    origin: Origin, view: str, unknown: tuple[str, ...], terms: tuple[Term, ...]
) -> list[Block]:
    """In `terms`, the sums over unknowns are written out, so that each site has its conditional."""
    written, grammars = pipeline.program(origin)
    if view in _OF_A_GRAMMAR:
        return [block for each in grammars.values() for block in _of_a_grammar(view, each)]
    program = replace(written, terms=terms)
    sites = SiteViews(program, unknown)
    if view == "energy":
        return [
            *energy_blocks(written, grammars),
            *(sites.conditionals() if terms or not written.terms else ()),
            *measure_blocks(written),
        ]
    if view == "gradient":
        reals = tuple(name for name in unknown if name in program.reals)
        return [*gradient_blocks(program, reals), *sites.slopes()]
    return list(sites.mean_field())


def of_params(origin: Origin, names: tuple[str, ...], terms: tuple[Term, ...]) -> list[Block]:
    """What `fit` follows. `terms` have their sums written out."""
    declared = pipeline.declarations(origin.source)
    program = replace(pipeline.program(origin)[0], terms=terms)
    followed = {rule.grammar: declared.declared[rule.grammar] for rule in program.rules}
    blocks: list[Block] = [
        said(
            "The slope of the log likelihood by a fitted param sums these slopes of each term e "
            "over its sites. It is their mean under the prior, less their mean given the data."
        )
    ]
    for name in names:
        grammars = [each for each, node in followed.items() if name in names_in(node)]
        blocks += param_blocks(program, name, grammars)
    return blocks


def of_dots(origin: Origin, view: str, dimensions: int, z: tuple[float, ...]) -> list[Block]:
    rules = pipeline.rules(origin)
    if view == "energy":
        return list(dots.energy_blocks(rules, dimensions, z))
    return list(dots.gradient_blocks(rules) if view == "gradient" else network_blocks(rules))
