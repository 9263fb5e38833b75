"""The free energy (13) of a visual grammar, and its mean-field equations (14)."""

from collections.abc import Iterator

from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import (
    Block,
    EquationLine,
    Heading,
    equation,
    prose,
    summed,
)
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.explain.gradient import partial
from gramc_compiler.explain.writer import Writer
from gramc_compiler.visual import network
from gramc_compiler.visual.rules import Rules
from gramc_compiler.visual.vectors import scalar

_LETTERS = {
    **{"beta": "β", "sigma": "σ", "tau": "τ", "eta": "η_i", "u": "u_i", "W": "W_ij"},
    **{"chi": "χ_ij", "psi": "ψ_j", "log_G": "log G", "others": "R_ij"},
    **{
        f"{name}_{dot}": f"{letter}_{dot}"
        for name, letter in (("zeta", "ζ"), ("v", "v"), ("held", "h"))
        for dot in "ij"
    },
    **{f"leaving_{dot}": f"Σ_k χ_{dot}k" for dot in "ij"},
    **{f"carried_{dot}": f"Σ_k χ_k{dot} v_k" for dot in "ij"},
}


def _writer(energy: str) -> Writer:
    letters = _LETTERS | {"E": energy}
    return Writer({}, {scalar(name): typeset(letter) for name, letter in letters.items()})


def network_blocks(rules: Rules) -> Iterator[Block]:
    several = len(rules.kinds) > 1
    found, i, j = network.equations(several), network.Dot("i", several), network.Dot("j", several)
    link, start = _writer("E_ij"), _writer("E_j")
    over_links, over_i, over_j = (typeset(f"Σ_{dots} ") for dots in ("ij", "i", "j"))
    entropy = {name: link(each) for name, (each, _) in network.ENTROPIES.items()}

    yield prose(
        "The means (11) are $χ_ij = ⟨next_ij⟩$, $ψ_j = ⟨start_j⟩$, $ζ_i = ⟨ω_i⟩$ and "
        "$v_i = ⟨mbr_i⟩$. Each alternative has its own $χ$ or $ψ$, $E$ and $G$. A curve's stop is "
        "charged to its start, and $C = Σ_j ψ_j$."
    )
    if several:
        yield prose(
            "$ζ$ and the penalty $A$ are for each kind of curve; $h_i$ sums the $χ$ and $ψ$ that "
            "give dot $i$ that kind."
        )
    yield Heading("The free energy (13)")
    yield prose("$F = Ê - S/β$, with the constraints as penalties:")
    yield summed(
        maths.name("Ê"),
        [
            *link.steps(network.weighed(network.CHI), over_links, "links"),
            *start.steps(network.weighed(network.PSI), over_j, "starts"),
            *link.steps(i.end, over_i, "one end"),
            *link.steps(j.loop, over_j, "no loops"),
            *link.steps(network.ORDERS, note="the orders of the curves"),
        ],
    )
    entropies = [
        typeset("Σ_i [# - η_i ζ_i]", entropy["zeta"]),
        typeset("Σ_j [log(exp(W_j) + Σ_i exp(W_ij)) - W_j ψ_j - Σ_i W_ij χ_ij]"),
        typeset("Σ_i [# - u_i v_i]", entropy["v"]),
        typeset("# - τ σ", entropy["sigma"]),
    ]
    yield summed(maths.name("S"), (EquationLine("+", each) for each in entropies))

    yield Heading("The mean-field equations (14)")
    yield prose("They set the derivative of $F$ in each variable to 0.")
    yield equation("ζ_i", link(found["zeta"]))
    yield equation("η_i", link(found["eta"]))
    yield equation("χ_ij", link(found["chi"]), "and ψ likewise")
    yield equation("R_ij", "exp(W_j) + Σ_{k≠i} exp(W_kj)")
    yield equation("W_ij", link(found["W"]))
    yield equation("W_j", start(found["W_start"]))
    yield equation("v_i", link(found["v"]))
    yield summed(typeset("u_i"), [*link.steps(found["u"]), *link.steps(found["u_link"], over_j)])
    yield equation("σ", link(found["sigma"]))
    yield equation("τ", link(found["tau"]))
    yield equation(partial(maths.name("Ê"), typeset("θ_i")), "0")
    yield prose("$β$ rises from 0.01 by $2 - β → 0.9 (2 - β)$, and $A = B = 2/(2 - β)$.")
