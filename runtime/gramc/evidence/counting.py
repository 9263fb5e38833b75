"""`count`: a bound problem goes in, and its exact number of legal configurations comes out."""

import math

from gramc.evidence.partition import expectations
from gramc.exact import elimination, lines
from gramc.exact.elimination import counting as by_elimination
from gramc.exact.lines import counting as along_lines
from gramc.graph.expectations import Needed
from gramc.graph.factor_graph import factor_graph
from gramc.graph.hard_rules import only_hard_rules
from gramc.graph.operations import refuse_unsolvable
from gramc.graph.problem import Problem
from gramc.graph.score import check_given
from gramc.solving import Options, require_method
from gramc_compiler.errors import DataError, Infeasible

MOST_WORK_A_PRIME = 2**32  # a few seconds, which one pass takes to tell how many primes it needs
MOST_BITS = 2**25  # of a count: Python takes about ten seconds to make such a number


def count(problem: Problem, options: Options) -> int:
    for name in problem.free_reals:
        raise DataError(f"`count` needs discrete fields, but `{name}` is real and not given")
    require_method(options.method or "exact", "count", ["exact"], "discrete fields")
    refuse_unsolvable("count", graph := factor_graph(problem))
    try:
        check_given(graph)
        hard = only_hard_rules(graph)
        not_lines = lines.why_not_exact(hard)
        if not_lines and (too_wide := elimination.why_not_elimination(hard, MOST_WORK_A_PRIME)):
            raise DataError(
                f"this cannot be counted exactly: {not_lines}, and {too_wide}. "
                "Under hard rules alone, `evidence` estimates the log of the count."
            )
        options = Options(options.seed, options.threads, method="exact")
        if not_lines:
            return by_elimination.count(hard, options)
        bits = expectations(hard, Needed(), options).log_z / math.log(2)
    except Infeasible:
        return 0
    if bits > MOST_BITS:
        raise along_lines.too_long(bits)
    return along_lines.count(hard, bits)
