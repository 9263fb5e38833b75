"""Mean field: each site's probabilities follow the mean energies that its neighbours' give it."""

import numpy as np

from gramc.markov.drive import Run
from gramc.problem import Array, Problem
from gramc.sites.chains import SiteChains
from gramc.solving import Answer, Options, progress
from gramc.survey import Survey
from gramc_compiler.errors import DataError

TOLERANCE = 1e-5
SWEEPS_A_CHECK = 8
MOST_SWEEPS = 4096
TILT = 0.02  # of the start, the same at every site, so that a symmetric model can choose a phase
_TILT = 141  # the purpose of a random key


def _start(problem: Problem, options: Options, name: str) -> Array:
    """[symbol, one chain, *sites]."""
    shape, symbols = problem.shape(name), np.arange(problem.symbols(name))
    symbols = symbols.reshape(-1, 1, *(1,) * len(shape))
    if name in options.start:
        return np.asarray(symbols == options.start[name])
    tilted = 1 + TILT * np.random.default_rng(options.key(_TILT)).permutation(symbols)
    start = np.broadcast_to(tilted / tilted.sum(), (len(symbols), 1, *shape))
    pins = problem.pinned.get(name)
    return start if pins is None else np.where(pins < 0, start, symbols == pins)


def mean_field(problem: Problem, options: Options, found: Survey) -> Answer:
    if options.record:
        raise DataError("method=meanfield has no draws to `record`")
    chains = SiteChains(problem, options, found, "meanfield", 1)
    chains.begin({name: _start(problem, options, name) for name in problem.free})
    with progress(options, options.sweeps) as bar:
        run, change = Run(problem, options, [chains], bar), 1.0
        now = run.fields()
        while run.sweeps < (options.sweeps or MOST_SWEEPS) and (
            options.sweeps or change > TOLERANCE
        ):
            run.advance(
                max(options.sweeps - run.sweeps - 1, 1) if options.sweeps else SWEEPS_A_CHECK
            )
            before, now = now, run.fields()
            change = max(float(np.abs(now[name] - before[name]).max()) for name in now)
    probabilities = {
        name: np.moveaxis(each[:, 0], 0, -1).astype(np.float64, order="C")
        for name, each in now.items()
    }
    diagnostics = {
        **chains.diagnostics,
        "sweeps": run.sweeps,
        "change": change,
        "converged": change <= TOLERANCE,
    }
    return Answer("meanfield", {}, probabilities, approximate=True, diagnostics=diagnostics)
