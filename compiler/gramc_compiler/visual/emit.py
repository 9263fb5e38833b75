"""Turns lowered rules into plain data: formulas, and the source of the energy kernel."""

from collections.abc import Mapping, Sequence

import sympy

from gramc_compiler.codegen.code import CodeWriter
from gramc_compiler.codegen.printer import BUILT_IN, Printer
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.verify import verify_formula
from gramc_compiler.visual import network
from gramc_compiler.visual.dimensions import length_powers
from gramc_compiler.visual.form import (
    ROOT,
    Chart,
    CurveKind,
    NetworkEquations,
    Production,
    RuleProbabilities,
    Scatter,
    Vector,
    Visual,
)
from gramc_compiler.visual.polar import plain_part, polar, turning_part
from gramc_compiler.visual.rules import Placing, Rules, Spread
from gramc_compiler.visual.vectors import (
    VARIABLES,
    A,
    B,
    P,
    by_components,
    component,
    components,
    scalar,
)

_HEAD = f'''\
"""The energies of a visual grammar's alternatives, emitted by gramc."""

from math import inf, nan

import numpy as np

from gramc.backend.kernels import Kernel
from gramc.backend.simd.geometry import angle, norm
from gramc.backend.simd.functions import {BUILT_IN}
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, cast, where

Real = np.float64


@Kernel
def energies(part, params, work, points, olds, count, news, out):
    """Part 2n holds the terms of production n that read b, for rows of pairs of a and b.
    Part 2n + 1 holds the others, with a in lanes. All but `params` are offsets into `work`.
    """
'''

_PLACES: tuple[str, ...] = (
    "cast(work[points + {0}], Real)",
    "load(work, olds + LANES * (4 * row + {0}))",
    "cast(work[points + 3 + {0}], Real)",
    "load(work, news + LANES * {0})",
)
_HEAD_IN_TIME = '''

@Kernel
def steps(part, params, work, count, out):
    """Part n is production n, for rows that each hold p, the velocity and q in lanes."""
'''
_PLACES_IN_TIME = tuple(f"load(work, LANES * (9 * row + {3 * n} + {{0}}))" for n in range(3))


def _formula(*spelled: Expr) -> Formula:
    """Of one number, or of several as a vector."""
    parts = list(map(from_sympy, spelled))
    verify_formula(formula := Formula("vector", *parts) if parts[1:] else parts[0])
    return formula


def _number(expression: Expr) -> Formula:
    return _formula(by_components(expression))


def _vector(vector: Expr) -> Vector | None:
    return None if vector is None else _formula(*components(vector))


def _add_part(
    code: CodeWriter, energy: Expr, params: Mapping[Expr, str], places: Sequence[str]
) -> None:
    spelled, leaves = by_components(energy), {}
    with code.inside("for row in range(count):"):
        for arrow, place in zip(VARIABLES, places, strict=False):
            for number in range(3):
                if spelled.has(ref := component(arrow, number)):
                    leaves[ref] = ref.name.replace(".", "")
                    code.add(f"{leaves[ref]} = {place.format(number)}")
        printer = Printer({from_sympy(r): x for r, x in {**params, **leaves}.items()}, False)
        value = printer.print(from_sympy(spelled))
        code.add(*printer.lines, f"store(work, out + LANES * row, {value})")


def _kernel(placings: Sequence[Placing], labels: Sequence[str], in_time: bool) -> str:
    params = {scalar(label): f"cast(params[{n}], Real)" for n, label in enumerate(labels)}
    numbers: dict[Expr, list[int]] = {}
    for number, placing in enumerate(placings):
        numbers.setdefault(turning_part(placing.energy), []).append(2 * number)
        numbers.setdefault(plain_part(placing.energy).xreplace({A: B}), []).append(2 * number + 1)
    kernels = [(_HEAD, _PLACES, numbers)]
    if in_time:
        whole: dict[Expr, list[int]] = {}
        for number, placing in enumerate(placings):
            whole.setdefault(placing.energy, []).append(number)
        kernels.append((_HEAD_IN_TIME, _PLACES_IN_TIME, whole))
    code = CodeWriter()
    for head, places, energies in kernels:
        with code.inside(head.rstrip()):
            for energy, parts in energies.items():
                with code.inside(f"if {' or '.join(f'part == {part}' for part in parts)}:"):
                    _add_part(code, energy, params, places)
    return str(code)


def _scatter(spread: Spread | None) -> Scatter | None:
    return spread and Scatter(*map(_number, spread))


def _production(placing: Placing) -> Production:
    found = polar(placing)
    factors = found.factors and {c.name[1:]: _number(e) for c, e in found.factors.items()}
    centre, aim_axis, turn_axis = map(_vector, (found.centre, found.aim_axis, found.turn_axis))
    return Production(
        placing.name,
        placing.span,
        placing.source,
        placing.target,
        placing.direction,
        _number(placing.probability),
        _number(placing.energy),
        Chart(centre, aim_axis, turn_axis, found.turns_first, factors, found.proved),
        aimed=placing.energy.has(B if placing.source == ROOT else A),
        rigid=found.rigid,
        closed=found.closing is not None,
        simple=found.simple,
        closing=_number(found.closing or sympy.S.Zero),
        scatter=_scatter(placing.spread),
        frames=placing.frames,
    )


def _network(rules: Rules) -> NetworkEquations:
    equations = network.equations(len(rules.kinds) > 1)
    slopes = (network.gradient(p.energy, A) + network.gradient(p.energy, B) for p in rules.placings)
    return NetworkEquations(
        {name: _formula(each) for name, each in equations.items()},
        tuple(_formula(*own) if any(each != 0 for each in own) else None for own in slopes),
    )


def _with_lengths(placing: Placing) -> Expr:
    """The energy, with a velocity as a multiple of a point that cancels no other."""
    return placing.energy.xreplace({A: sympy.pi * P}) if placing.moving else placing.energy


def plain_form(rules: Rules) -> Visual:
    shared, sources = rules.shared, {placing.source for placing in rules.placings}
    reached = {placing.target for placing in rules.placings if placing.source != ROOT}
    frames, directions = rules.file.frames, rules.file.directions
    in_time = bool(frames) and not any(kind.directed for kind in rules.kinds)
    return Visual(
        rules.grammar.name.text,
        rules.observe.name.text,
        rules.observe.axes[0].text,
        rules.observe.axes[1].text,
        kinds=tuple(
            CurveKind(
                kind.name,
                kind.span,
                kind.directed,
                _number(kind.stop),
                clutter=n not in sources | reached and not kind.spread,
                scatter=_scatter(kind.spread),
                moving=kind.moving,
                error=None if kind.error is None else _number(kind.error),
            )
            for n, kind in enumerate(rules.kinds)
        ),
        productions=tuple(map(_production, rules.placings)),
        choices=tuple(
            RuleProbabilities(
                rule.name,
                rule.span,
                tuple(map(_number, rule.given)),
                rule.has_rest,
                tuple(each.name for each in rule.given if isinstance(each, Ref)),
            )
            for rule in (rules.root, *rules.kinds)
        ),
        entries=shared.entries,
        vectors=tuple(shared.vectors),
        literal_lengths=shared.literal_lengths,
        powers=length_powers(
            [*map(_with_lengths, rules.placings), *(each.mean for each in rules.spreads())],
            [each.width for each in rules.spreads()],
            shared.entries,
        ),
        kernel=_kernel(rules.placings, list(shared.entries), in_time),
        network=_network(rules),
        frames=frames.name.text if frames else None,
        directions=directions.name.text if directions else None,
        signed=bool(directions and directions.word == "towards"),
        angles=bool(directions and len(directions.axes) == 1),
        closed=rules.grammar.closed,
    )
