"""Exact draws, lowest energies and marginals, for a model that is independent lines."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.groups import lines_of
from gramc.exact.lines.line import Line, NotLines
from gramc.exact.lines.passes import run_lines
from gramc.exact.lines.runner import Runner
from gramc.exact.trellis import Variable
from gramc.graph.evaluate import Box, box_shape, over
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.rules import fields_of
from gramc.graph.score import constant_energy
from gramc.solving import Answer, Options
from gramc_compiler.errors import DataError
from gramc_compiler.ir.automaton import Automaton, only_infinities

_DRAWS = 21  # the purpose of a random key


def _lines(graph: FactorGraph) -> list[Line]:
    try:
        return lines_of(graph)
    except NotLines as reason:
        raise DataError(f"this model cannot be solved exactly: {reason}") from None


def _answer(lines: list[Line], fields: Fields) -> Answer:
    sizes = {
        "states": [li.trellis.states for li in lines],
        "arcs": [li.trellis.arcs for li in lines],
    }
    return Answer(
        "exact", fields, diagnostics={n: int(max(v, default=0)) for n, v in sizes.items()}
    )


def sample(graph: FactorGraph, options: Options) -> Answer:
    lines, fields = _lines(graph), Fields()
    for number, line in enumerate(lines):
        key = options.key(_DRAWS, number)
        runner = Runner(line, "draw", options.draws, options.temperature[-1], key)
        run_lines(runner, options)
        fields |= runner.output.results()
    return _answer(lines, fields)


def lowest(graph: FactorGraph, options: Options) -> Answer:
    lines, fields, energy = _lines(graph), Fields(), constant_energy(graph)
    for line in lines:
        runner = Runner(line, "argmin")
        energy += run_lines(runner, options)
        fields |= {name: field[0] for name, field in runner.output.results().items()}
    return replace(_answer(lines, fields), bound=energy)


def _most_right(line: Line, probabilities: dict[str, Array], options: Options) -> Fields:
    """The legal lines with the most sites expected to be right."""
    trellis, program = line.trellis, line.graph.program
    legal = replace(
        trellis,
        layers=tuple(replace(layer, cost=np.zeros_like(layer.cost)) for layer in trellis.layers),
        start=only_infinities(trellis.start),
        end=only_infinities(trellis.end),
    )
    # Otherwise a symbol's probability, which is then 0, already tells where the data forbid it.
    joint = any(len(values) > 1 for values in trellis.label_values)
    hidden = trellis.phases > len(probabilities)
    names = {line.fields.index(name): name for name in probabilities}

    def costs(box: Box) -> Array:
        forbidden = only_infinities(line.costs(box)) if joint or hidden else None
        total = np.empty((trellis.labels, *box_shape(box)))
        for phase, values in enumerate(trellis.label_values):
            rows, name = total[trellis.labels_of(phase)], names.get(phase)
            if name is None:
                rows[...] = 0
                continue
            order = map(program.fields[name].axes.index, line.axes)
            chances = probabilities[name].transpose(-1, *order)[over(box)]
            for row, symbol in zip(rows, values[Variable(phase)], strict=True):
                np.negative(chances[symbol], out=row)
            if rows.max() == 0:
                rows[rows == 0] = np.inf
        return total if forbidden is None else total + forbidden

    runner = Runner(line, "argmin", instead=(legal, costs))
    run_lines(runner, options)
    return {name: field[0] for name, field in runner.output.results().items()}


def _marginals(line: Line, options: Options) -> dict[str, Array]:
    runner = Runner(line, "marginals", temperature=options.temperature[-1])
    run_lines(runner, options)
    return runner.output.results()


def probabilities(graph: FactorGraph, options: Options) -> dict[str, Array]:
    """[*sites, symbol] for each free field: `mean`, without the pass that chooses its labels."""
    return {n: p for line in _lines(graph) for n, p in _marginals(line, options).items()}


def mean(graph: FactorGraph, options: Options) -> Answer:
    lines, fields, found = _lines(graph), Fields(), Fields()
    for line in lines:
        marginals = _marginals(line, options)
        found |= marginals
        fields |= _most_right(line, marginals, options)
    return replace(_answer(lines, fields), probabilities=found)


def why_not_chain(graph: FactorGraph) -> str | None:
    program = graph.program
    rules = [rule for rule in program.rules if rule.field not in graph.known]
    faults = [f"`{term.name}` adds to it" for term in program.terms if fields_of(graph, term)]
    faults += [f"some sites of `{name}` are given" for name in graph.pinned]
    faults += [f"`{rule.name}` has `unless`" for rule in program.rules if rule.unless]
    faults += [f"`{rule.name}` has a `penalty`" for rule in rules if rule.penalty]
    faults += [f"{rule.axis} is periodic" for rule in rules if rule.axis in program.periodic]
    names = [rule.field for rule in rules]
    faults += [f"`{name}` follows two rules" for name in names if names.count(name) > 1]
    faults += ["no field follows a grammar"] * (not rules)
    needs = "it needs a model that is just one `follows` a field, along a free axis"
    return f"{needs}, but {faults[0]}" if faults else None


def chain(graph: FactorGraph, options: Options, chains: Mapping[str, Automaton]) -> Answer:
    """Draws from each rule's stationary chain, keeping to the stretches that are whole words."""
    program = graph.program
    both = []
    for rule in (rule for rule in program.rules if rule.field not in graph.known):
        plain = rule.automaton.unweighted()
        both += [replace(rule, automaton=each) for each in (chains[rule.name], plain)]
    answer = sample(replace(graph, program=replace(program, rules=tuple(both))), options)
    return replace(answer, method="chain", approximate=True)
