"""Turns masks into pinned fields, so that a table which one switches is not made for each site.

A factor graph goes in, and one with the same log Z and the same gradients comes out.
"""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from gramc.exact import lines
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc_compiler.errors import DataError
from gramc_compiler.ir.formula import read
from gramc_compiler.ir.program import Field
from gramc_compiler.ir.reads import Read

FEWEST_CHOICES = 32  # a mask doubles the arcs, which a smaller table would not repay


def _mask_of(graph: FactorGraph, factor: Factor, varied: Container[str]) -> Read | None:
    """Its one read of data that move, if those are 0 or 1 at each site of its field."""
    given = (each for each in factor.term.formula.reads if not each.of_field)
    moving = [each for each in given if any(slot.anchor == "site" for slot in each.placed)]
    if len(moving) != 1 or len(factor.sites) < 2 or factor.choices < FEWEST_CHOICES:
        return None
    mask, axes = moving[0], graph.program.fields[factor.fields[0]].axes
    plain = tuple(slot and not slot.steps and slot.axis for slot in mask.slots) == axes
    if mask.kind != "data" or mask.name in varied or not (plain and factor.varies):
        return None
    values = graph.data[mask.name]
    return mask if ((values == 0) | (values == 1)).all() else None


def with_masks_as_fields(graph: FactorGraph, varied: Container[str]) -> FactorGraph:
    """Only if that gives lines, and no mask that is `varied`."""
    fields, pinned, terms = {}, dict(graph.pinned), {}
    for factor in graph.factors:
        if mask := _mask_of(graph, factor, varied):
            name = f"the mask {mask.name}"
            fields[name] = Field(name, tuple(slot.axis for slot in mask.placed), (0, 1))
            pinned[name] = np.ascontiguousarray(graph.data[mask.name], np.int16)
            formula = factor.term.formula.substituted(
                {mask: read(Read("value", name, mask.slots))}.get
            )
            terms[factor.term] = replace(factor.term, formula=formula)
    if not fields:
        return graph
    program = replace(graph.program, fields=fields | graph.program.fields)
    masked = replace(graph, program=program, pinned=pinned)
    masked = masked.with_terms(terms.get(term, term) for term in program.terms)
    try:
        return graph if lines.why_not_exact(masked) else masked
    except DataError:  # a term may be undefined at a value that the mask never has
        return graph
