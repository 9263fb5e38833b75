"""The derivation as text, in the order of the paper and with its equation numbers."""

import re
from collections.abc import Mapping, Sequence

import sympy

from gramc_compiler import symbolic
from gramc_compiler.symbolic import Expr, Ref
from gramc_compiler.visual import network
from gramc_compiler.visual.form import ROOT
from gramc_compiler.visual.polar import AIM, TURN, R, polar, summands
from gramc_compiler.visual.rules import Placing, Rules
from gramc_compiler.visual.vectors import A, Angle, Arrow, B, Measure, Norm, P, Q

_AT_DOTS = {P: "x_i", A: "θ_i", Q: "x_j", B: "θ_j"}
_LETTERS = {
    **{"beta": "β", "sigma": "σ", "tau": "τ", "eta": "η_i", "u": "u_i", "W": "W_ij"},
    **{"chi": "χ_ij", "psi": "ψ_j", "zeta_i": "ζ_i", "zeta_j": "ζ_j", "log_G": "log G"},
    **{"leaving_i": "Σ_k χ_ik", "leaving_j": "Σ_k χ_jk", "held_i": "h_i", "held_j": "h_j"},
    **{"carried_i": "Σ_k χ_ki v_k", "carried_j": "Σ_k χ_kj v_k", "others": "R_ij"},
    **{R.name: "r", AIM.name: "α", TURN.name: "φ"},
}


def _named(expression: Expr, names: Mapping[Expr, str]) -> Expr:
    arrows = {
        v: sympy.Symbol(names.get(v, v.name.replace(".", "_"))) for v in expression.atoms(Arrow)
    }
    return expression.replace(symbolic.Group, lambda inner: inner).xreplace(arrows)


def _text(
    expression: Expr, names: Mapping[Expr, str] = _AT_DOTS, letters: Mapping[str, str] = {}
) -> str:
    shown = _named(expression, names)
    letters = {R.name: "r", AIM.name: "α", TURN.name: "φ", **letters}
    shown = shown.xreplace(
        {r: sympy.Symbol(letters[r.name]) for r in shown.atoms(Ref) if r.name in letters}
    )
    text = str(shown).replace("**", "^").replace("*", "·")
    return re.sub(r"\(-(\w+) \+ (\w+)([,)])", r"(\2 - \1\3", text)


def terms(rules: Rules) -> dict[str, Expr]:
    """Each alternative's energy, in the file's own variables."""
    return {each.name: _named(each.energy, each.names) for each in rules.placings}


def _summed(head: str, energy: Expr, names: Mapping[Expr, str]) -> list[str]:
    first, *others = (_text(term, names) for term in summands(energy))
    return [f"{head} = {first}", *(f"{'':{len(head)}} + {term}" for term in others)]


def _label(number: int) -> str:
    return f"{number + 1}"


def _z_lines(placing: Placing, label: str, dimensions: int, value: float) -> list[str]:
    found, whole = polar(placing), "2π" if dimensions == 2 else "4π"
    introduced = " ".join(f"d{placing.names[v]}" for v in (Q, B) if v in placing.names)
    meanings, parts = [], [] if found.centre is not None else ["volume of the box"]
    if found.factors is None:
        parts.append(f"∫ exp(-E{label}) {introduced}")
    else:
        arm = Q - (found.centre or 0)
        coordinates = [(R, arm, None), (AIM, arm, found.aim_axis)] * (found.centre is not None)
        for coordinate, vector, axis in coordinates + [(TURN, B, found.turn_axis)] * (
            placing.direction == "new"
        ):
            letter, energy = _text(coordinate), found.factors[coordinate]
            if energy == 0:
                parts.append(whole)
                continue
            if coordinate == R:
                meanings.append(f"r = {_text(Norm(vector), placing.names)}")
                start = f"∫₀^∞ r{'²' * (dimensions == 3)}"
            else:
                meanings.append(f"{letter} = {_text(Angle(vector, axis), placing.names)}")
                start = "2 ∫₀^π" if dimensions == 2 else f"2π ∫₀^π sin({letter})"
            parts.append(f"{start} exp(-({_text(energy)})) d{letter}")
    head = f"    Z{label}"
    lines = [f"{head} = {parts[0]}", *(f"{'':{len(head)}} × {part}" for part in parts[1:])]
    lines.append(f"{'':{len(head)}} = {value:.6g}{' × volume of the box' * (found.centre is None)}")
    return lines + [f"    with {', '.join(meanings)}"] * bool(meanings)


def _joint_lines(rules: Rules, starts: str, steps: str) -> list[str]:
    """A sum for each alternative, with `starts` or `steps` as the variable that selects it."""
    lines = []
    for number, each in enumerate(rules.placings):
        alike = sum((other.source == ROOT) == (each.source == ROOT) for other in rules.placings)
        variable = (starts if each.source == ROOT else steps).format(
            f"^{_label(number)}" * (alike > 1)
        )
        read = ", ".join(name for arrow, name in _AT_DOTS.items() if each.energy.has(arrow))
        energy = f"E{_label(number)}({read}) " * bool(read)
        lines.append(f"{variable} [{energy}- log G{_label(number)}]")
    return lines


def energy_text(rules: Rules, dimensions: int, values: Sequence[float]) -> str:
    """`values` are the Zs, which the runtime has found for the params at hand."""
    lines = [
        f"The rules (1): each draws its new variables from exp(-E)/Z, in {dimensions} dimensions."
    ]
    for number, each in enumerate(rules.placings):
        label = _label(number)
        lines += ["", f"  {each.name}, with probability q{label} = {_text(each.probability)}"]
        lines += _summed(f"    E{label}", each.energy, each.names)
        lines += _z_lines(each, label, dimensions, values[number])
    stops = [
        (kind.name, _text(kind.stop))
        for kind in (rules.root, *rules.kinds)
        if kind.stop not in (0, 1)
    ]
    lines += ["", *(f"  {name} stops with probability {stop}" for name, stop in stops)]
    closing = [
        "    - Σ log(a stop's probability), for each curve and for the root",
    ]
    by_permutation = _joint_lines(rules, "Σ_j (Σ_c P_c1,j{})", "Σ_ij (Σ_cs P_cs,i P_c(s+1),j{})")
    by_links = _joint_lines(rules, "Σ_j start_j{}", "Σ_ij next_ij{}")
    several = len(rules.kinds) > 1
    return "\n".join(
        [
            *lines,
            "",
            "The joint energy (4). P_cs,i is 1 where dot s of curve c is seen as dot i; G = q/Z.",
            "",
            "  E = " + "\n    + ".join(by_permutation),
            *closing,
            "",
            "The change of variables (6):",
            "",
            "  next_ij  = Σ_cs P_cs,i P_c(s+1),j    dot j follows dot i",
            "  start_cj = P_c1,j                    dot j starts curve c",
            "  mbr_i    = Σ_cs s P_cs,i             dot i's place along its curve",
            "",
            "The constraints (table 2):",
            "",
            "  curves      C = N - Σ_ij next_ij",
            "  no loops    mbr_j = 1 + Σ_i next_ij mbr_i",
            "  one start   start_j = Σ_c start_cj = 1 - Σ_i next_ij",
            "  one end     Σ_j next_ij = 1 - ω_i",
            *["  one kind    a dot leaves, or stops, by the rule that it was made for"] * several,
            "  ranges      next_ij, start_cj and ω_i are 0 or 1; next_ii = 0; 1 ≤ mbr_i ≤ N",
            "",
            "The energy of links (8, 9). The C! ways of numbering the curves are summed out.",
            "",
            "  E = " + "\n    + ".join(by_links),
            *closing,
            "    - log C!",
        ]
    )


def gradient_text(rules: Rules) -> str:
    lines = [
        "Each direction θ settles where ∂Ê/∂θ = 0 (14). By the chain rule, ∂Ê/∂θ is a sum over the",
        "dot's links and starts, weighed by χ or ψ, of these times the measure's gradient.",
    ]
    for number, each in enumerate(rules.placings):
        measures = sorted((m for m in each.energy.atoms(Measure) if m.has(A, B)), key=str)
        lines += ["", f"  {each.name}" + ": reads no direction" * (not measures)]
        for measure in measures:
            moving = sympy.Dummy(real=True)
            slope = each.energy.xreplace({measure: moving}).diff(moving).xreplace({moving: measure})
            lines.append(f"    ∂E{_label(number)}/∂{_text(measure)} = {_text(slope)}")
    return "\n".join(lines)


def network_text(rules: Rules) -> str:
    several = len(rules.kinds) > 1
    found, i, j = network.equations(several), network.Dot("i", several), network.Dot("j", several)

    def shown(expression: Expr, energy: str = "E_ij") -> str:
        return _text(expression, letters=_LETTERS | {"E": energy})

    entropy = {name: shown(each) for name, (each, _) in network.ENTROPIES.items()}
    kinds = [
        "ζ and A's penalty are for each kind of curve; h_i sums the χ and ψ that give i that kind.",
    ]
    return "\n".join(
        [
            "The means (11): χ_ij = ⟨next_ij⟩, ψ_j = ⟨start_j⟩, ζ_i = ⟨ω_i⟩, v_i = ⟨mbr_i⟩.",
            "Each alternative has its own χ or ψ, E and G. A curve's stop is charged to its start,",
            "and C = Σ_j ψ_j.",
            *kinds * several,
            "",
            "The free energy (13) is F = Ê - S/β, with the constraints as penalties:",
            "",
            f"  Ê = Σ_ij {shown(network.weighed(network.CHI))}",
            f"    + Σ_j {shown(network.weighed(network.PSI), 'E_j')}",
            f"    + Σ_i {shown(i.end)}",
            f"    + Σ_j {shown(j.loop)}",
            f"    + ({shown(network.ORDERS)})",
            "",
            f"  S = Σ_i [{entropy['zeta']} - η_i·ζ_i]",
            "    + Σ_j [log(exp(W_j) + Σ_i exp(W_ij)) - W_j·ψ_j - Σ_i W_ij·χ_ij]",
            f"    + Σ_i [{entropy['v']} - u_i·v_i]",
            f"    + {entropy['sigma']} - τ·σ",
            "",
            "The mean-field equations (14), from ∂F = 0 in each variable:",
            "",
            f"  ζ_i  = {shown(found['zeta'])}",
            f"  η_i  = {shown(found['eta'])}",
            f"  χ_ij = {shown(found['chi'])}, and ψ_j likewise",
            "  R_ij = exp(W_j) + Σ_k≠i exp(W_kj)",
            f"  W_ij = {shown(found['W'])}",
            f"  W_j  = {shown(found['W_start'], 'E_j')}",
            f"  v_i  = {shown(found['v'])}",
            f"  u_i  = {shown(found['u'])} + Σ_j {shown(found['u_link'])}",
            f"  σ    = {shown(found['sigma'])}",
            f"  τ    = {shown(found['tau'])}",
            "  ∂Ê/∂θ_i = 0",
            "",
            "β rises from 0.01 by 2 - β → 0.9·(2 - β), and A = B = 2/(2 - β).",
        ]
    )
