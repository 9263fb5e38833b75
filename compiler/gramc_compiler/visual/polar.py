"""Finds the polar coordinates in which an alternative's Z is simplest, and factors Z."""

from dataclasses import dataclass

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.errors import SourceError
from gramc_compiler.visual.form import ROOT
from gramc_compiler.visual.rules import Placing
from gramc_compiler.visual.vectors import (
    VARIABLES,
    A,
    Angle,
    Arrow,
    B,
    Measure,
    Norm,
    P,
    Q,
    scalar,
)

R, AIM, TURN = COORDINATES = tuple(map(scalar, (".r", ".aim", ".turn")))


def summands(energy: Expr) -> list[Expr]:
    """The terms of an energy, with constant factors multiplied in."""
    found = []
    for term in sympy.Add.make_args(energy):
        constant, varying = term.as_independent(*VARIABLES, as_Add=False)
        inner = varying.args[0] if isinstance(varying, symbolic.Group) else varying
        whole = not (inner.is_Add or inner is not varying)
        found += [term] if whole else [constant * part for part in summands(inner)]
    return found


def turning_part(energy: Expr) -> Expr:
    """The terms that read the new direction."""
    return symbolic.total(term for term in summands(energy) if term.has(B))


def plain_part(energy: Expr) -> Expr:
    return symbolic.total(term for term in summands(energy) if not term.has(B))


def _measures(energy: Expr, kind: type[Measure]) -> list[Expr]:
    """Those whose vectors are linear in the variables."""
    linear = (m for m in energy.atoms(kind) if not any(part.has(Measure) for part in m.args))
    return sorted(linear, key=sympy.default_sort_key)


def _multiple(vector: Expr, of: Expr, variable: Expr) -> Expr:
    """k where `vector` is k times `of`, in which `variable` has the coefficient 1; else 0."""
    factor = vector.diff(variable)
    return factor if sympy.expand(vector - factor * of) == 0 else sympy.S.Zero


@dataclass
class Polar:
    centre: Expr
    aim_axis: Expr
    turn_axis: Expr
    turns_first: bool
    terms: list[Expr]  # the summands, with each measure that is a coordinate replaced by it
    factors: dict[Expr, Expr] | None
    closing: Expr  # the energy of TURN, where b enters by nothing else; or None
    rigid: bool
    proved: bool
    simple: bool


def _centre(energy: Expr) -> Expr:
    if not energy.has(Q):
        return None
    vectors = [norm.args[0] for norm in _measures(energy, Norm) if norm.args[0].diff(Q) != 0]
    centres = [sympy.expand(Q - vector / vector.diff(Q)) for vector in vectors]
    # Of several, the one that is shifted most is apt to be the sharpest.
    return max(centres, key=sympy.count_ops, default=sympy.S.Zero)


def _about(
    energy: Expr, arm: Expr, variable: Expr, coordinate: Expr, barred: tuple[Expr, ...]
) -> tuple[Expr, dict[Expr, Expr]]:
    """An axis from which the energy measures the angle of `arm`, and the measures that do."""
    axis, replaced = None, {}
    for angle in _measures(energy, Angle):
        for own, other in (angle.args, angle.args[::-1]):
            factor = _multiple(own, arm, variable)
            if factor.is_Number and factor != 0 and not other.has(*barred):
                axis = other if axis is None else axis
                if other in (axis, -axis):
                    alike = (factor > 0) == (other == axis)
                    replaced[angle] = coordinate if alike else sympy.pi - coordinate
    return axis, replaced


def _is_rigid(energy: Expr) -> bool:
    vectors = [part for measure in energy.atoms(Measure) for part in measure.args]
    linear = [part.xreplace(dict.fromkeys(part.atoms(Measure), sympy.Dummy())) for part in vectors]
    shifts = all(sympy.expand(part.diff(P) + part.diff(Q)) == 0 for part in linear)
    return shifts and energy.atoms(Arrow) <= set(VARIABLES)


def polar(placing: Placing) -> Polar:
    energy = placing.energy
    centre, aim_axis = _centre(energy), None
    replaced: dict[Expr, Expr] = {}
    turns_first = centre is not None and centre.has(B)
    if centre is not None:
        aim_axis, replaced = _about(energy, Q - centre, Q, AIM, (Q,) if turns_first else (Q, B))
        for norm in _measures(energy, Norm):
            if (factor := _multiple(norm.args[0], Q - centre, Q)) != 0:
                replaced[norm] = abs(factor) * R
    turn_axis, turns = _about(energy, B, B, TURN, (B, Q) if turns_first else (B,))
    if turn_axis in (None, A) and energy.has(Norm(A - B), Norm(B - A)):
        turn_axis = A
        turns |= dict.fromkeys((Norm(A - B), Norm(B - A)), 2 * sympy.sin(TURN / 2))
    original = summands(energy)
    terms = [term.xreplace(replaced | turns) for term in original]
    charted = not any(term.has(Measure) for term in terms)
    factors = None
    if charted and all(sum(map(term.has, COORDINATES)) <= 1 for term in terms):
        factors = {
            coordinate: symbolic.total(term for term in terms if term.has(coordinate))
            for coordinate in (AIM, TURN)
        }
        factors[R] = symbolic.total(term for term in terms if not term.has(AIM, TURN))
    closing = symbolic.total(new for new, old in zip(terms, original, strict=True) if old.has(B))
    aimed = any(axis is not None and axis.has(A) for axis in (aim_axis, turn_axis))
    if placing.moving and energy.has(A) and (aimed or not charted):
        hint = "Write its energy with one length, such as `norm(q - p - v)`."
        raise SourceError("the Z of this step may depend on its velocity", placing.span, hint)
    rigid = _is_rigid(energy) and not (placing.moving and energy.has(A))
    about_a = centre == P and aim_axis in (A, None) and turn_axis in (A, None)
    return Polar(
        centre,
        aim_axis,
        turn_axis,
        turns_first,
        terms,
        factors,
        None if closing.has(Measure, R, AIM) else closing,
        rigid,
        proved=charted or rigid or not energy.has(P, A),
        simple=rigid and about_a and factors is not None and placing.source != ROOT,
    )
