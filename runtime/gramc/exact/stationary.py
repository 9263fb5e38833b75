"""Draws from the stationary Markov chain of greatest entropy that a grammar allows.

A factor graph with one rule a field goes in, with each rule's chain, and legal lines come out.
"""

from collections.abc import Mapping
from dataclasses import replace

from gramc.exact.forward_backward import sample
from gramc.graph.factor_graph import FactorGraph
from gramc.solving import Answer, Options
from gramc_compiler.ir.automaton import Automaton


def why_not_chain(graph: FactorGraph) -> str | None:
    program = graph.program
    rules = [rule for rule in program.rules if rule.field not in graph.known]
    faults = [f"`{factor.name}` adds to it" for factor in graph.factors]
    faults += [f"some sites of `{name}` are given" for name in graph.pinned]
    faults += [f"`{rule.name}` has `unless`" for rule in program.rules if rule.unless]
    faults += [f"`{rule.name}` has a `penalty`" for rule in rules if rule.penalty]
    faults += [f"{rule.axis} is periodic" for rule in rules if rule.axis in program.periodic]
    names = [rule.field for rule in rules]
    faults += [f"`{name}` follows two rules" for name in names if names.count(name) > 1]
    faults += ["no field follows a grammar"] * (not rules)
    needs = "it needs a model that is just one `follows` a field, along a free axis"
    return f"{needs}, but {faults[0]}" if faults else None


def sample_chain(graph: FactorGraph, options: Options, chains: Mapping[str, Automaton]) -> Answer:
    """Draws from each rule's stationary chain, keeping to the stretches that are whole words."""
    program = graph.program
    both = []
    for rule in (rule for rule in program.rules if rule.field not in graph.known):
        plain = rule.automaton.unweighted()
        both += [replace(rule, automaton=each) for each in (chains[rule.name], plain)]
    answer = sample(replace(graph, program=replace(program, rules=tuple(both))), options)
    return replace(answer, method="chain", approximate=True)
