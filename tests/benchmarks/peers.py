"""Other libraries, set up for the models that they share with gramc. Each is imported on use."""

from typing import NamedTuple

import numpy as np

from benchmarks.measure import WALL, least, one_core

HERE, RIGHT, BELOW, ASLANT = (0, 0), (0, 1), (1, 0), (1, 1)
OWN, BONDS = [(HERE,)], [(HERE, BELOW), (HERE, RIGHT)]


class Torus(NamedTuple):
    """A model for THRML. A term is its footprints, and its weight or table in the log density."""

    colours: np.ndarray
    terms: list
    labels: int = 0  # none for spins


def striped(shape, colours):
    return np.add.outer(*map(np.arange, shape)) % colours


def thrml_seconds(torus, sweeps, draws=1):
    """On one core, without building and compiling its program: the best of three."""
    with one_core():
        run = _thrml_call(torus, sweeps, draws)
        run()
        return least(run, 3, WALL)


def _thrml_call(torus, sweeps, draws):
    import jax
    import jax.numpy as jnp
    import thrml
    from thrml import models

    colours, terms, labels = torus
    node = thrml.CategoricalNode if labels else thrml.SpinNode
    grid = np.array([node() for _ in range(colours.size)]).reshape(colours.shape)

    def factor(footprints, weights):
        corners = [
            thrml.Block([each for step in steps for each in np.roll(grid, step, (0, 1)).flat])
            for steps in zip(*footprints, strict=True)
        ]
        table = (labels,) * len(corners) if labels else ()
        weights = jnp.asarray(np.broadcast_to(weights, (len(footprints) * grid.size, *table)))
        kind = models.SquareCategoricalEBMFactor if labels else models.SpinEBMFactor
        return kind(corners, weights)

    blocks = [thrml.Block(list(grid[colours == n])) for n in np.unique(colours)]
    sampler = (
        models.CategoricalGibbsConditional(labels) if labels else models.SpinGibbsConditional()
    )
    program = thrml.FactorSamplingProgram(
        thrml.BlockGibbsSpec(blocks, []), [sampler] * len(blocks), [factor(*t) for t in terms], []
    )
    schedule = thrml.SamplingSchedule(sweeps, 1, 1)
    start = [jnp.zeros(len(block), jnp.uint8 if labels else jnp.bool_) for block in blocks]

    def draw(key):
        return thrml.sample_states(key, program, schedule, start, [], blocks)

    run = jax.jit(draw if draws == 1 else lambda key: jax.vmap(draw)(jax.random.split(key, draws)))
    return lambda: jax.block_until_ready(run(jax.random.key(0)))


def graph_cut(shape, cost_of, weight, onward=None):
    """Two labels, with the graph's building. `onward` weighs the neighbours after a site."""
    import maxflow

    if onward is None:
        onward = maxflow.vonNeumann_structure(len(shape), directed=True)
    sites = int(np.prod(shape))
    graph = maxflow.Graph[float](sites, np.count_nonzero(onward) * sites)
    nodes = graph.add_grid_nodes(shape)
    graph.add_grid_edges(nodes, weight, onward, symmetric=True)
    graph.add_grid_tedges(nodes, cost_of(1), cost_of(0))
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def expansion(costs, weight):
    """Many labels under a Potts prior."""
    from maxflow.fastmin import aexpansion_grid

    return aexpansion_grid(costs, weight * (1 - np.eye(costs.shape[-1])))


def gaussian_hmms(start, moves, means, noise):
    """The model in each of hmmlearn's implementations."""
    from hmmlearn.hmm import GaussianHMM

    models = [GaussianHMM(len(start), implementation=each) for each in ("scaling", "log")]
    for model in models:
        model.n_features, model.startprob_, model.transmat_ = 1, start, moves
        model.means_ = means[:, None].astype(float)
        model.covars_ = np.full((len(start), 1), noise**2)
    return models


def faster(models, trial):
    return min(models, key=lambda model: least(lambda: trial(model), 3))
