"""The views of `gramc inspect` for a visual grammar."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from gramc.backend import compiled
from gramc.explain import Views, param_rows
from gramc.graph.bind import bind_params
from gramc.links.binding import Binding, bind
from gramc.links.law import Law
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.explain.document.blocks import Block, Verbatim, said, table

STAND_IN_COUNT = 1000


def views(declarations: Declarations, data: Mapping[str, Any]) -> Views:
    binding = bind(declarations, data)
    law = binding.law()
    origin = bind_params(declarations, {name: binding.params[name] for name in binding.bound})[1]
    z = tuple(math.exp(min(density.log_z, 700)) for density in law.densities)

    def derived(view: str) -> Iterator[Block]:
        if view == "energy" and binding.params:
            yield table(("name", "meaning"), param_rows(binding.params, declarations.to_fit(data)))
        yield from compiled.stage("explain.views:of_dots", origin, view, law.dimensions, z)

    return {
        **{view: partial(derived, view) for view in ("energy", "gradient", "meanfield")},
        "plan": partial(_plan, binding, law),
        "kernel": partial(_kernel, binding),
    }


def _plan(binding: Binding, law: Law) -> Iterator[Block]:
    from gramc.links.enumeration import MOST_DOTS
    from gramc.links.graph import MOST_PARTNERS
    from gramc.links.scorer import accurate_scorer
    from gramc.links.solve import METHODS, default_method, suits_network
    from gramc.links.timed.pairs import MOST_NEAR
    from gramc.links.triples import Triples

    triples = Triples(accurate_scorer(law))
    count = STAND_IN_COUNT if binding.count is None else binding.count
    rows = []
    for task, known in METHODS.items():
        method, reason = default_method(task, triples, count)
        refused = {method, "exact"} if count > MOST_DOTS else {method}
        refused |= set() if suits_network(law.visual) else {"meanfield"}
        rows.append((task, method, ", ".join(n for n in known if n not in refused), reason))
    yield said(f"For {count:,} dots in {law.dimensions} dimensions:")
    yield table(("task", "method", "others", "reason"), rows)
    most, where = (MOST_NEAR, " in each later frame") if law.visual.frames else (MOST_PARTNERS, "")
    yield said(f"A dot chooses up to {most} candidate partners{where}, found by a k-d tree.")
    if triples.directed:
        turns = "worked out for each triple" if triples.table is None else "looked up by angle"
        yield said(
            f"Energies are exact: a direction is summed over {triples.scorer.nodes} nodes. The "
            f"search is guided by costs on three dots, {turns}. They miss {triples.memory:.3f} "
            "nats a dot."
        )


def _kernel(binding: Binding) -> Iterator[Block]:
    yield said(
        "The alternatives' energies are emitted. The solvers that call them are hand-written."
    )
    yield Verbatim(binding.visual.kernel)
