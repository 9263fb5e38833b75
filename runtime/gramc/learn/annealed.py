"""The log likelihood of a fit to grids that are too wide to sum: problems in, an estimate out."""

import math
from dataclasses import replace

from gramc.evidence.partition import expectations
from gramc.evidence.tasks import prior_of
from gramc.graph.expectations import Needed
from gramc.graph.factor_graph import factor_graph
from gramc.graph.problem import Problem
from gramc.learn.labels import lawful
from gramc.learn.tiles import sites_of
from gramc.solving import Options
from gramc_compiler.errors import GramError

# Sites times sweeps, which take about as long as the fit did; and the range of the sweeps.
WORK, FEWEST_SWEEPS, MOST_SWEEPS = 2**26, 128, 512


def annealed_likelihood(problems: list[Problem], options: Options) -> tuple[float, float] | None:
    """With its error. None where that would take much longer than the fit, or has no method."""
    if any(each.program.reals for each in problems) or options.out_of_time():
        return None
    if (sweeps := WORK // sum(map(sites_of, problems))) < FEWEST_SWEEPS:
        return None
    own = Options(0, options.threads)
    try:
        posteriors = [lawful(each, own)[0] for each in problems]
        sides = [*posteriors, *(prior_of(each) or each for each in posteriors)]
        own = replace(own, sweeps=min(sweeps, MOST_SWEEPS))
        found = [
            expectations(factor_graph(side), Needed(), replace(own, seed=2 * number))
            for number, side in enumerate(sides)
        ]
    except GramError:
        return None
    logs, sets = [each.log_z for each in found], len(problems)
    return sum(logs[:sets]) - sum(logs[sets:]), math.hypot(*(each.error for each in found))
