"""The shared maximiser, beside scipy and closed forms."""

import numpy as np
import pytest
from scipy import optimize

from gramc.learn.ascent import Curvature, newton_ascent
from gramc.learn.averaging import averaged


@pytest.mark.parametrize("units", [1.0, np.array([1e-8, 1, 1e6])])
@pytest.mark.parametrize("high", [np.inf, 0.6])
@pytest.mark.parametrize("valued", [True, False])
def test_a_curved_valley_is_climbed_within_bounds_in_any_units(units, high, valued):
    def curvature(vector):
        hessian = optimize.rosen_hess(vector / units) / np.outer(units, units)
        return Curvature.of_entries(-optimize.rosen_der(vector / units) / units, hessian)

    value = (lambda vector: -optimize.rosen(vector / units)) if valued else None
    start, bounds = np.array([-1.2, 0.5, 0]), (-np.inf, high * units)
    top = newton_ascent(value, curvature, start * units, 1e-12, 200, 0.5 * units, bounds)
    right = optimize.minimize(optimize.rosen, np.zeros(3), bounds=[(None, high)] * 3, tol=1e-14).x
    assert top.settled
    assert top.vector / units == pytest.approx(right, abs=1e-4)


def test_errors_are_those_of_the_inverse_information():
    information = np.array([[4e6, 30], [30, 1e-3]])
    found = Curvature.of_entries(np.zeros(2), information).errors()
    assert found == pytest.approx(np.sqrt(np.diag(np.linalg.inv(information))))


def test_averaging_outlasts_a_drift():
    rng, path = np.random.default_rng(0), [np.array([50.0])]

    def step():
        path.append(0.8 * path[-1] + rng.normal(0, 0.1))
        return path[-1]

    found = averaged(step, lambda drift, _: abs(drift[0]) < 0.1, 4, 1000, lambda: False)
    assert found.settled
    assert abs(found.vector[0]) < 0.1
