"""The forward-backward algorithm, and forward filtering with backward sampling.

A factor graph that is independent lines goes in, and exact marginals or exact draws come out.
"""

from dataclasses import replace

from gramc.backend.arrays import Array
from gramc.exact.lines.groups import exact_answer, lines_of
from gramc.exact.lines.line import Line
from gramc.exact.lines.passes import run_lines
from gramc.exact.lines.runner import Runner
from gramc.exact.viterbi import posterior_decoding
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.solving import Answer, Options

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


def _marginals(line: Line, options: Options) -> dict[str, Array]:
    runner = Runner(line, "marginals", temperature=options.temperature[-1])
    run_lines(runner, options)
    return runner.output.results()


def marginals(graph: FactorGraph, options: Options) -> dict[str, Array]:
    """[*sites, symbol] for each free field: `mean`, without the pass that chooses its labels."""
    return {n: p for line in lines_of(graph) for n, p in _marginals(line, options).items()}


def mean(graph: FactorGraph, options: Options) -> Answer:
    """The marginals, and the legal fields with the most sites expected to be right."""
    lines, fields, found = lines_of(graph), Fields(), Fields()
    for line in lines:
        own = _marginals(line, options)
        found |= own
        fields |= posterior_decoding(line, own, options)
    return replace(exact_answer(lines, fields), probabilities=found)
