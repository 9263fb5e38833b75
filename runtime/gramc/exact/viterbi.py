"""The Viterbi algorithm: the cheapest path through the trellis of each line.

A factor graph that is independent lines goes in, and the fields of lowest energy come out. Given
marginals in place of the energy, the same pass does posterior decoding.
"""

from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.groups import exact_answer, lines_of
from gramc.exact.lines.line import Line
from gramc.exact.lines.passes import run_lines
from gramc.exact.lines.runner import Runner
from gramc.exact.trellis import Variable
from gramc.graph.evaluate import Box, box_shape, over
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import constant_energy
from gramc.solving import Answer, Options
from gramc_compiler.ir.automaton import only_infinities


def viterbi(graph: FactorGraph, options: Options) -> Answer:
    """The fields of lowest energy, with that energy as the bound."""
    lines, fields, energy = lines_of(graph), Fields(), constant_energy(graph)
    for line in lines:
        runner = Runner(line, "argmin")
        energy += run_lines(runner, options)
        fields |= {name: field[0] for name, field in runner.output.results().items()}
    return replace(exact_answer(lines, fields), bound=energy)


def posterior_decoding(line: Line, probabilities: dict[str, Array], options: Options) -> Fields:
    """The legal lines with the most sites expected to be right."""
    trellis, program = line.trellis, line.problem.program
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
