"""`components` against scipy's labels, graph distances and drawn shapes."""

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse import csgraph

import gramc
from gramc.operators.components import components

SHAPES = [(1,), (200,), (1, 9), (9, 1), (31, 40), (7, 8, 9), (3, 4, 1, 6), (4, 5, 6, 7)]


def neighbours(sites, periodic):
    """The graph of face neighbours among some sites."""
    index, pairs = np.arange(sites.size).reshape(sites.shape), []
    for axis, ring in enumerate(periodic):
        both = sites & np.roll(sites, -1, axis)
        np.moveaxis(both, axis, 0)[-1] &= ring
        pairs.append([index[both], np.roll(index, -1, axis)[both]])
    ends = np.concatenate(pairs, axis=1)
    return sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (sites.size,) * 2)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("share", [0, 0.3, 0.6, 1])
def test_numbers_are_scipys(shape, share):
    mask = np.random.default_rng(0).random(shape) < share
    labels = ndimage.label(mask)[0]
    assert np.array_equal(components(mask), labels)
    large = mask & (np.bincount(labels.ravel())[labels] >= 3)
    assert np.array_equal(components(mask, smallest=3), ndimage.label(large)[0])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_regions_wrap_and_grow_to_the_nearest_sites(shape, seed):
    rng = np.random.default_rng(seed)
    periodic = (rng.random(len(shape)) < 0.5).tolist()
    mask, within = rng.random(shape) < 0.2, rng.random(shape) < 0.6
    mask.flat[0] = True
    seeds = components(mask, periodic=periodic)
    regions = csgraph.connected_components(neighbours(mask, periodic))[1].reshape(shape)[mask]
    assert len(set(zip(regions, seeds[mask], strict=True))) == len(set(regions)) == seeds.max()

    grown, graph = components(mask, within, periodic=periodic), neighbours(mask | within, periodic)
    sources = (np.flatnonzero(seeds == number) for number in range(1, seeds.max() + 1))
    steps = np.array([csgraph.dijkstra(graph, False, each, min_only=True) for each in sources])
    reached = np.isfinite(steps.min(axis=0))
    assert np.array_equal(grown.ravel() > 0, reached)
    assert np.array_equal(steps[grown.ravel() - 1, range(mask.size)], steps.min(axis=0))


def test_a_dropped_region_is_taken_by_its_neighbour():
    mask = np.array([1, 1, 1, 0, 1, 0, 0, 1], bool)
    within = np.array([0, 0, 0, 1, 0, 1, 0, 1], bool)
    assert components(mask, within, smallest=2).tolist() == [1, 1, 1, 1, 1, 1, 0, 0]


TOUCHING = """
    axis x periodic
    param least = 2
    input wanted[y, x]
    field C[y, x] in {0..2}
    energy 40 * (C[y, x] != wanted[y, x])
    let seed[y, x] = C[y, x] == 2
    let body[y, x] = C[y, x] != 0
    let objects[y, x] = components(seed, within=body, smallest=least)
"""


def test_a_model_numbers_its_returned_fields():
    wanted = [[2, 1, 1, 2, 2, 0, 2], [1, 0, 0, 0, 0, 0, 0], [0, 0, 2, 1, 0, 0, 0]]
    expected = [[1, 1, 2, 2, 2, 0, 1], [1, 0, 0, 0, 0, 0, 0], [0] * 7]
    model = gramc.compile(TOUCHING)
    assert model.map({"wanted": wanted})["objects"].tolist() == expected
    assert model.sample({"wanted": wanted}, draws=2)["objects"].tolist() == [expected] * 2
    assert model.mean({"wanted": wanted, "least": 1})["objects"].max() == 3
    with pytest.raises(gramc.GramError, match="cannot solve for `C` through `components`"):
        gramc.compile(TOUCHING + "energy objects[y, x]").map({"wanted": wanted})
