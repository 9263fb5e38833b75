"""The limited memory of a descent, against the update of BFGS written out."""

import numpy as np
import pytest

from gramc.optimise.inverse_hessian import MEMORY, InverseHessian


def _newton_step(pairs, scales, size, vector):
    if not pairs:
        return size * scales * vector
    *older, (move, turn) = pairs
    share = move @ vector / (move @ turn)
    found = _newton_step(older, scales, size, vector - share * turn)
    return found + move * (share - turn @ found / (move @ turn))


@pytest.mark.parametrize("sites", [19, 70_001])
def test_directions_are_those_of_bfgs_on_any_number_of_threads(sites):
    random, pairs = np.random.default_rng(0), []
    scales, bends, gradient = random.uniform(0.1, 3, (3, sites))
    hessians = [InverseHessian(sites, threads) for threads in (1, 3)]
    for step in range(2 * MEMORY):
        move = random.normal(size=sites)
        after, turn = gradient + bends * move, bends * move
        pairs = [*pairs[1 - MEMORY :] * (step != 3), (move, turn)]
        for hessian in hessians:
            hessian.scales[:] = scales * (1 + step // 8)
            if step == 3:
                hessian.forget()
            hessian.learn(move, gradient, after, move @ turn)
        gradient, size = after, move @ turn / (turn @ (scales * turn))
        alone, shared = (hessian.direction(gradient) for hessian in hessians)
        np.testing.assert_allclose(alone, _newton_step(pairs, scales, size, -gradient), atol=1e-9)
        assert np.array_equal(alone, shared)
