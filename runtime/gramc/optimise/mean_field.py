"""Two ways to relax each site's probabilities, from the mean energies that its neighbours give it.

Mean field sets each site to its best probabilities in turn. The paper's descent moves all sites at
once down the gradient of the mean energy, which ends at a corner: a locally lowest state.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.mcmc.driver import Run
from gramc.mcmc.gibbs.chains import SiteChains
from gramc.solving import Answer, Options, progress
from gramc_compiler.errors import DataError
from gramc_compiler.signature import Ending

TOLERANCES = {"meanfield": 1e-5, "descent": 1e-3}  # of any probability, between two checks
SWEEPS_A_CHECK = 8
MOST_SWEEPS = 4096
TILT = 0.02  # of the start, the same at every site, so that a symmetric model can choose a phase
_TILT = 141  # the purpose of a random key


def _start(graph: FactorGraph, options: Options, name: str, method: Ending) -> Array:
    """[symbol, one chain, *sites]."""
    shape, symbols = graph.shape(name), np.arange(graph.symbols(name))
    symbols = symbols.reshape(-1, 1, *(1,) * len(shape))
    if name in options.start:
        given = np.asarray(symbols == options.start[name])
        # At a corner the gradient is 0, so descent starts a little way inside it.
        doubt = TILT * (graph.pinned.get(name, -1) < 0) if method == "descent" else 0
        return np.asarray(given * (1 - doubt) + doubt / len(symbols))
    tilted = 1 + TILT * np.random.default_rng(options.key(_TILT)).permutation(symbols)
    start = np.broadcast_to(tilted / tilted.sum(), (len(symbols), 1, *shape))
    pins = graph.pinned.get(name)
    return start if pins is None else np.where(pins < 0, start, symbols == pins)


def relax(graph: FactorGraph, options: Options, method: Ending) -> Answer:
    if options.record:
        raise DataError(f"method={method} has no draws to `record`")
    chains = SiteChains(graph, options, method, 1)
    chains.begin({name: _start(graph, options, name, method) for name in graph.free})
    tolerance, last = TOLERANCES[method], options.sweeps or MOST_SWEEPS
    with progress(options, options.sweeps) as bar:
        run, change = Run(graph, options, [chains], bar), 1.0
        # A run of a given length reports only its last change.
        run.advance(last - 1 - (last - 1) % SWEEPS_A_CHECK if options.sweeps else 0)
        now = run.fields()
        while run.sweeps < last and change > tolerance:
            run.advance(min(SWEEPS_A_CHECK, last - run.sweeps))
            before, now = now, run.fields()
            change = max(float(np.abs(now[name] - before[name]).max()) for name in now)
    probabilities = {
        name: np.moveaxis(each[:, 0], 0, -1).astype(np.float64, order="C")
        for name, each in now.items()
    }
    diagnostics = {"sweeps": run.sweeps, "change": change, "converged": change <= tolerance}
    return Answer(method, {}, probabilities, True, diagnostics=chains.diagnostics | diagnostics)
