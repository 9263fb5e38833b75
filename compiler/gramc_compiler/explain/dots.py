"""A visual grammar's energy, derived in the order of Mjolsness et al. and with their numbers."""

from collections.abc import Iterator, Mapping, Sequence

import sympy

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import (
    Block,
    Equation,
    EquationLine,
    Heading,
    equation,
    prose,
    said,
    summed,
)
from gramc_compiler.explain.document.maths import Math
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.explain.gradient import partial
from gramc_compiler.explain.terms import introduced
from gramc_compiler.explain.writer import Writer
from gramc_compiler.visual.form import ROOT
from gramc_compiler.visual.polar import AIM, TURN, R, polar, summands
from gramc_compiler.visual.rules import Placing, Rules, Spread
from gramc_compiler.visual.vectors import AXES, A, Angle, Arrow, B, Measure, Norm, P, Q

_AT_DOTS = {P: typeset("x_i"), A: typeset("θ_i"), Q: typeset("x_j"), B: typeset("θ_j")}
_COORDINATES = {R: typeset("r"), AIM: typeset("α"), TURN: typeset("φ")} | {
    axis: typeset(f"e_{letter}") for axis, letter in zip(AXES, "xyz", strict=True)
}
_BOX = maths.words("volume of the box")


def _opened(expression: Expr) -> Expr:
    return expression.replace(symbolic.Group, lambda inner: inner)


def expressions(rules: Rules) -> dict[str, Expr]:
    """Each alternative's energy, in the file's own variables."""

    def named(placing: Placing) -> Expr:
        arrows = placing.energy.atoms(Arrow)
        names = {v: sympy.Symbol(placing.names.get(v, v.name.replace(".", "_"))) for v in arrows}
        return _opened(placing.energy).xreplace(names)

    return {each.name: named(each) for each in rules.placings}


def _writer(variables: Mapping[Expr, Math]) -> Writer:
    return Writer({}, {**_COORDINATES, **variables})


def _numbered(letter: str, number: int) -> Math:
    return maths.script(maths.name(letter), maths.number(number))


def energy_blocks(rules: Rules, dimensions: int, values: Sequence[float]) -> Iterator[Block]:
    """`values` are the Zs, which the runtime has found for the params at hand."""
    yield prose(
        "By the rules (1), an alternative is taken with probability $q$, and draws its new "
        "variables from $exp(-E)/Z$, here in # dimensions.",
        str(dimensions),
    )
    for number, (placing, value) in enumerate(zip(rules.placings, values, strict=True), 1):
        write = _writer({arrow: maths.name(name) for arrow, name in placing.names.items()})
        yield from introduced(placing.name, placing.span)
        yield equation(_numbered("q", number), write(placing.probability))
        steps = (step for term in summands(placing.energy) for step in write.steps(term))
        yield summed(_numbered("E", number), steps)
        yield from _normaliser(placing, write, number, dimensions, value)
        if placing.spread:
            yield _scattered("The step shows", "its place along the step", placing.spread)
    yield Heading("The joint energy (4)")
    for kind in (rules.root, *rules.kinds):
        if kind.stop not in (0, 1):
            yield prose("`#` stops with probability #.", kind.name, _writer({})(kind.stop))
        if kind.error is not None:
            yield _measured(kind.name, kind.error, rules)
        if kind.spread and kind.spread.mean != 0:
            yield _scattered("Its last point shows", "the point", kind.spread)
    if rules.file.frames:
        yield said(
            "A step moves on by one frame, unless it comes `after` more. Curves begin at a steady "
            "rate, also before the first frame, and a step past the last frame ends one unseen."
        )
    if rules.grammar.closed:
        yield said(
            "A closed curve is no child of the root: it has its steps, and no start or stop."
        )
    yield prose("$P_{cs,i}$ is 1 where dot $s$ of curve $c$ is seen as dot $i$, and $G = q/Z$.")
    yield _joint(rules, "Σ_j (Σ_c P_{c1,j}@)", "Σ_ij (Σ_cs P_{cs,i} P_{c(s+1),j}@)")
    yield from _change_of_variables(several_kinds=len(rules.kinds) > 1)
    yield Heading("The energy of links (8, 9)")
    yield prose("The $C!$ ways of numbering the curves are summed out.")
    yield _joint(rules, "Σ_j start_j@", "Σ_ij next_ij@", EquationLine("-", typeset("log C!")))


def _measured(kind: str, error: Expr, rules: Rules) -> Block:
    signed = rules.file.directions is not None and rules.file.directions.word == "towards"
    text = "A dot of `#` shows its direction" + " up to the sign" * (not signed)
    if error == 0:
        return prose(f"{text}.", kind)
    text += ", at an angle $δ$ whose energy is $(1 - cos(δ))/σ^2$, with $σ$ = #."
    return prose(text, kind, _writer({})(error))


def _scattered(subject: str, centre: str, spread: Spread) -> Block:
    return prose(
        f"{subject} a Poisson number of dots, with mean #. Each is normal about {centre}, "
        "with sd #.",
        *map(_writer({}), (spread.mean, spread.width)),
    )


def _normaliser(
    placing: Placing, write: Writer, number: int, dimensions: int, value: float
) -> Iterator[Block]:
    """Z, as a product of integrals over polar coordinates where the energy allows."""
    found, meanings = polar(placing), []
    parts = [_BOX] if found.centre is None else []
    if found.factors is None:
        measure = (typeset(" {d}#", write(v)) for v in (Q, B) if v in placing.names)
        parts.append(typeset("∫ exp(-#) #", _numbered("E", number), maths.row(*measure)))
    else:
        arm = Q - (found.centre or 0)
        coordinates = [(R, arm, None), (AIM, arm, found.aim_axis)] * (found.centre is not None)
        coordinates += [(TURN, B, found.turn_axis)] * (placing.direction == "new")
        for coordinate, vector, axis in coordinates:
            letter, energy = write(coordinate), found.factors[coordinate]
            if energy == 0:
                parts.append(typeset("2π" if dimensions == 2 else "4π"))
                continue
            meaning = Norm(vector) if coordinate == R else Angle(vector, axis)
            meanings.append(typeset("# = #", letter, write(meaning)))
            if coordinate == R:
                start = typeset("∫_0^∞ r" if dimensions == 2 else "∫_0^∞ r^2")
            else:
                start = typeset("2 ∫_0^π" if dimensions == 2 else "2π ∫_0^π sin(#)", letter)
            parts.append(typeset("# exp(#) {d}#", start, write(-energy), letter))
    total = typeset("# × #" if found.centre is None else "#", maths.number(value), _BOX)
    steps = [EquationLine("×" if n else "=", part) for n, part in enumerate(parts)]
    yield Equation(_numbered("Z", number), (*steps, EquationLine("=", total)))
    if meanings:
        yield prose("Here #.", maths.joined(meanings))


def _joint(rules: Rules, starts: str, steps: str, *closing: EquationLine) -> Equation:
    """A sum for each alternative, with `starts` or `steps` as the variable that selects it. Their
    `@` takes the alternative's number, where there are several."""
    lines = []
    for number, each in enumerate(rules.placings, 1):
        alike = sum((other.source == ROOT) == (each.source == ROOT) for other in rules.placings)
        template = starts if each.source == ROOT else steps
        chosen = typeset(template.replace("@", f"^{number}" * (alike > 1)))
        cost = typeset("-log #", _numbered("G", number))
        if read := [name for arrow, name in _AT_DOTS.items() if each.energy.has(arrow)]:
            energy = maths.applied(_numbered("E", number), *read)
            cost = typeset("# - log #", energy, _numbered("G", number))
        lines.append(EquationLine("+", typeset("# [#]", chosen, cost), each.name))
    stops = EquationLine(
        "-", typeset('Σ log("the probability of a stop")'), "each curve, and the root"
    )
    return summed(maths.name("E"), [*lines, stops, *closing])


def _change_of_variables(several_kinds: bool) -> Iterator[Block]:
    yield Heading("The change of variables (6)")
    yield equation("next_ij", "Σ_cs P_{cs,i} P_{c(s+1),j}", "dot j follows dot i")
    yield equation("start_cj", "P_{c1,j}", "dot j starts curve c")
    yield equation("mbr_i", "Σ_cs s P_{cs,i}", "dot i's place along its curve")
    yield Heading("The constraints (table 2)")
    yield equation("C", "N - Σ_ij next_ij", "the number of curves")
    yield equation("mbr_j", "1 + Σ_i next_ij mbr_i", "no loops")
    yield equation("start_j", "Σ_c start_cj = 1 - Σ_i next_ij", "one start")
    yield equation("ω_i", "1 - Σ_j next_ij", "one end")
    yield prose("$next_ij$, $start_cj$ and $ω_i$ are 0 or 1; $next_ii = 0$; $1 ≤ mbr_i ≤ N$.")
    if several_kinds:
        yield said("A dot leaves, or stops, by the rule that it was made for.")


def gradient_blocks(rules: Rules) -> Iterator[Block]:
    yield prose(
        "Each direction $θ$ settles where $∂Ê/∂θ = 0$ (14). By the chain rule, $∂Ê/∂θ$ is a sum "
        "over the dot's links and starts, weighed by $χ$ or $ψ$, of these times the gradient of "
        "the angle or length."
    )
    write = _writer(_AT_DOTS)
    for number, each in enumerate(rules.placings, 1):
        yield Heading(each.name, f"line {each.span.line}")
        measures = sorted((m for m in each.energy.atoms(Measure) if m.has(A, B)), key=str)
        for measure in measures:
            moving = sympy.Dummy(real=True)
            slope = each.energy.xreplace({measure: moving}).diff(moving).xreplace({moving: measure})
            yield summed(partial(_numbered("E", number), write(measure)), write.steps(slope))
        if not measures:
            yield said("It reads no direction.")
