"""Expectations from draws: batches of fields go in, and their factors' frequencies come out."""

import math
from collections.abc import Iterable

import numpy as np

from gramc.backend.memory import require_memory
from gramc.evidence.grammar_weights import usage_by
from gramc.graph.evaluate import box_shape, window
from gramc.graph.expectations import Expectations, Needed, counting_violations
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.rules import rule_energy


def add_frequencies(
    found: Expectations, graph: FactorGraph, needed: Needed, batches: Iterable[Fields]
) -> None:
    """Each batch has a leading axis of draws."""
    for factor in needed.factors:
        shape = box_shape(factor.box) if factor in needed.by_point else (1,) * len(factor.box)
        require_memory(8 * factor.choices * math.prod(shape), f"the marginals of `{factor.name}`")
        found.marginals[factor] = np.zeros((*factor.counts, *shape))
    found.violations, draws = dict.fromkeys(needed.penalties, 0.0), 0
    for fields in batches:
        draws += len(fields[graph.free[0]])
        for factor, tally in found.marginals.items():
            choice = np.zeros((), np.int64)
            for site, count in zip(factor.sites, factor.counts, strict=True):
                choice = choice * count + window(graph, fields[site.field], site.slots, factor.box)
            points = np.arange(tally.size // factor.choices).reshape(
                tally.shape[len(factor.sites) :]
            )
            np.add.at(tally.reshape(-1), (choice * points.size + points).ravel(), 1.0)
        for rule in needed.weighted:
            for each in zip(*(fields[name] for name in graph.free), strict=True):
                own = usage_by(graph, rule.rule, dict(zip(graph.free, each, strict=True)))
                found.usage[rule.name] = found.usage.get(rule.name, 0) + own
        for rule in needed.penalties:
            found.violations[rule] += rule_energy(graph, counting_violations(rule.rule), fields)[
                0
            ].sum()
    for factor, tally in found.marginals.items():
        tally /= tally.sum(tuple(range(len(factor.sites))), keepdims=True)
    found.violations = {rule: total / draws for rule, total in found.violations.items()}
    found.usage = {name: total / draws for name, total in found.usage.items()}
    found.notes.append(estimated_from(draws))


def estimated_from(draws: int) -> str:
    return f"The gradient is an estimate from {draws:,} draws; `error` is not its error."
