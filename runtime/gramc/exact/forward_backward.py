"""The forward-backward algorithm, and forward filtering with backward sampling.

A factor graph that is independent lines goes in, and exact marginals or exact draws come out.
"""

import math
from dataclasses import replace

from gramc.backend.arrays import Array
from gramc.exact.lines.groups import exact_answer, lines_of
from gramc.exact.lines.line import Line
from gramc.exact.lines.passes import run_lines
from gramc.exact.lines.runner import Runner
from gramc.exact.viterbi import posterior_decoding
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import constant_energy
from gramc.measurement import Measurement
from gramc.solving import Answer, Options
from gramc_compiler.ir.program import ENERGY

_DRAWS = 21  # the purpose of a random key


def sample(graph: FactorGraph, options: Options) -> Answer:
    """Independent exact draws."""
    lines, fields = lines_of(graph), Fields()
    for number, line in enumerate(lines):
        key = options.key(_DRAWS, number)
        runner = Runner(line, "draw", options.draws, options.temperature[-1], key)
        run_lines(runner, options)
        fields |= runner.output.results()
    return exact_answer(lines, fields)


def _marginals(line: Line, options: Options) -> tuple[dict[str, Array], float]:
    """With the mean cost."""
    runner = Runner(line, "marginals", temperature=options.temperature[-1])
    run_lines(runner, options)
    return runner.output.results(), math.fsum(each[0] for each in runner.expected.values())


def marginals(graph: FactorGraph, options: Options) -> dict[str, Array]:
    """[*sites, symbol] for each free field: `mean`, without the pass that chooses its labels."""
    return {n: p for line in lines_of(graph) for n, p in _marginals(line, options)[0].items()}


def mean(graph: FactorGraph, options: Options) -> Answer:
    """The marginals, the mean energy, and the legal fields with the most sites expected right."""
    lines, fields, found, energy = lines_of(graph), Fields(), Fields(), constant_energy(graph)
    for line in lines:
        own, cost = _marginals(line, options)
        found, energy = found | own, energy + cost
        fields |= posterior_decoding(line, own, options)
    return replace(
        exact_answer(lines, fields), probabilities=found, measures={ENERGY: Measurement(energy)}
    )
