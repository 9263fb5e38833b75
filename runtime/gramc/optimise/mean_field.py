"""Naive mean field, and the paper's descent: a factor graph in, each site's probabilities out.

Mean field sets each site to its best probabilities in turn. The paper's descent moves all sites at
once down the gradient of the mean energy, which ends at a corner: a locally lowest state.
"""

from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.mcmc.chains import Chains
from gramc.mcmc.driver import Run
from gramc.mcmc.gibbs.move import SiteUpdates
from gramc.solving import Answer, Options, progress
from gramc_compiler.errors import DataError
from gramc_compiler.signature import Ending

TOLERANCES = {"meanfield": 1e-5, "descent": 1e-3}  # of any probability, between two checks
BIASES = {
    "meanfield": "Mean field treats sites as independent, so its probabilities are too sure.",
    "descent": "Descent ends at a local minimum, so a lower energy may exist.",
}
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
    move = SiteUpdates(graph, options, method, 1)
    move.load({name: _start(graph, options, name, method) for name in graph.free})
    tolerance, last = TOLERANCES[method], options.sweeps or MOST_SWEEPS
    with progress(options, options.sweeps) as bar:
        run, change = Run([Chains([move], 1)], options, bar), 1.0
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
    diagnostics: dict[str, Any] = {
        "sweeps": run.sweeps,
        "change": change,
        "converged": change <= tolerance,
    }
    notes = [BIASES[method]]
    if change > tolerance:
        notes.append(
            f"It had not converged after {run.sweeps:,} sweeps: a probability still moved by "
            f"{change:.2g} between two checks."
        )
    diagnostics = move.diagnostics() | diagnostics
    return Answer(method, {}, probabilities, True, diagnostics=diagnostics, notes=notes)
