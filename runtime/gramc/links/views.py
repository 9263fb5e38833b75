"""The views of `gramc inspect` for a visual grammar."""

import math
from collections.abc import Mapping
from typing import Any

from gramc.links.law import Law
from gramc.links.scene import Binding, bind
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.visual import explain as derivation
from gramc_compiler.visual.rules import lower_rules

VIEWS = ("energy", "gradient", "meanfield", "plan", "kernel")


def _plan(binding: Binding, law: Law) -> str:
    from gramc.links.graph import MOST_PARTNERS
    from gramc.links.scorer import accurate_scorer
    from gramc.links.solve import METHODS, default_method
    from gramc.links.triples import Triples

    triples = Triples(accurate_scorer(law))
    count = 1000 if binding.count is None else binding.count
    lines = [f"For {count:,} dots in {law.dimensions} dimensions:", ""]
    for task in METHODS:
        method, reason = default_method(task, triples, count)
        lines.append(f"  {task:7}{method:12}{reason}")
    lines += ["", f"A dot chooses up to {MOST_PARTNERS} candidate partners, found by a k-d tree."]
    if triples.directed:
        turns = (
            "worked out for each triple" if triples.table is None else "looked up by their angle"
        )
        lines += [
            f"Energies are exact: a direction is summed over {triples.scorer.nodes} nodes.",
            f"The search is guided by costs on three dots, {turns}.",
            f"They miss {triples.memory:.3f} nats a dot.",
        ]
    return "\n".join(lines)


def explain(declarations: Declarations, data: Mapping[str, Any], show: str | None) -> str:
    if show is not None and show not in VIEWS:
        hint = did_you_mean(show, VIEWS) or f"It has {', '.join(VIEWS)}."
        raise DataError(f"a visual grammar has no view `{show}`. {hint}")
    binding = bind(declarations, data)
    law = binding.law()
    rules = lower_rules(declarations, declarations.constants())

    def view(name: str) -> str:
        if name == "energy":
            values = [math.exp(min(density.log_z, 700)) for density in law.densities]
            return derivation.energy_text(rules, law.dimensions, values)
        if name in ("gradient", "meanfield"):
            return (derivation.gradient_text if name == "gradient" else derivation.network_text)(
                rules
            )
        return _plan(binding, law) if name == "plan" else binding.visual.kernel

    if show:
        return view(show)
    return "\n\n".join(f"{f'── {name} ':─<80}\n\n{view(name)}" for name in VIEWS[:-1])
