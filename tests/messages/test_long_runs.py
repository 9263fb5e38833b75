"""Grammars with many states under `trw`: their junctions, and the shares of their lines."""

import itertools

import numpy as np
import pytest

from gramc.exact.trellis import Layer
from gramc.messages import shares
from gramc.messages.junctions import junctions_of, with_junctions
from messages.images import labelling


def least_costs(layer):
    """[source, target], by way of any junction. Junctions take the last rows and columns."""
    more = junctions_of(layer)
    costs = np.full((layer.sources + more, layer.targets + more), np.inf)
    np.minimum.at(costs, (layer.source, layer.target), layer.cost)
    (direct, inward), (onward, _) = (
        np.hsplit(part, [layer.targets]) for part in np.vsplit(costs, [layer.sources])
    )
    return np.minimum(direct, (inward[..., None] + onward).min(axis=1, initial=np.inf))


@pytest.mark.parametrize("seed", range(12))
def test_junctions_keep_the_least_costs_in_fewer_arcs(seed):
    random, unit = np.random.default_rng(seed), 1e6 ** (seed % 5 - 2)
    choices = np.where(random.random((3, 8)) < 0.3, np.inf, random.normal(size=(3, 8)))
    costs = choices[random.integers(3, size=30)] + random.normal(size=(30, 1))
    costs[:6] += 1e-7 * random.normal(size=(6, 8))  # these must not be taken for the others
    source, target = np.nonzero(np.isfinite(costs) | (random.random(costs.shape) < 0.2))
    layer = Layer(30, 8, source, target, 0 * source, 0 * source, unit * costs[source, target])
    joined = with_junctions(layer)
    assert least_costs(joined) / unit == pytest.approx(costs, abs=1e-10)
    assert len(joined.cost) < 0.75 * len(layer.cost)


HEIGHT, LENGTHS = 20, np.arange(19)
WEIGHTS = (bell := np.exp(-(((LENGTHS - 6) / 3) ** 2) / 2)) / bell.sum()
STACK = f"""
    param n = {WEIGHTS.tolist()}
    grammar Stack over {{0..3}} {{ Column -> 0+ 1{{~n}} 2{{~n}} 3+ }}
    C follows Stack along i
"""


@pytest.mark.parametrize("sweeps", [None, 1, 3])
@pytest.mark.parametrize("reach", [0, 1])
def test_weighted_runs_match_a_search_over_whole_columns(reach, sweeps, monkeypatch):
    """With a `reach` the sideways term slants. A few `sweeps` end while the shares are unequal."""
    weights, weighed = [], shares.BeliefShares._weighed
    monkeypatch.setattr(
        shares.BeliefShares, "_weighed", lambda s, w: weights.append(w) or weighed(s, w)
    )
    runs = np.array(
        [r for r in itertools.product(LENGTHS[1:], LENGTHS, LENGTHS) if sum(r) < HEIGHT]
    )
    columns = (np.arange(HEIGHT)[:, None] >= runs.cumsum(axis=1)[:, None]).sum(axis=2)
    own = np.random.default_rng(reach).normal(size=(HEIGHT, 56, 4))
    own -= np.eye(4)[np.repeat(range(4), [4, 6, 6, 4])][:, None]
    costs = own[np.arange(HEIGHT), :, columns].sum(axis=1).T - np.log(WEIGHTS[runs[:, 1:]]).sum(1)
    steps = 0.4 * (columns[None, :, : HEIGHT - reach] != columns[:, None, reach:]).sum(axis=-1)
    least = costs[0]
    for cost in costs[1:]:
        least = cost + (least + steps).min(axis=1)

    model = labelling(STACK + f"energy 0.4 * (C[i, j] != C[i+{reach}, j+1])", 4)
    result = model.map({"own": own}, method="trw", sweeps=sweeps, seed=0)
    assert min(weights) < 1
    assert result.bound <= least.min() <= result.energy + 1e-9
    if not sweeps:
        allowed = 1e-3 * (least.min() - own.min(axis=-1).sum())
        assert result.energy == pytest.approx(least.min(), abs=allowed)
        assert result.bound > least.min() - 10 * allowed
