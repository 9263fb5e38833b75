"""Hierarchical models with unknown scales, against quadrature over the scale."""

import numpy as np
import pytest
from scipy import stats

import gramc
from gramc.mcmc.reals.rescaling import funnels, rescaling

SCHOOLS = gramc.compile("""
    param unit = 1
    axis o = 1
    field mu[o] in real
    field tau[o] in nonnegative
    field effect[g] in real
    input s[g]
    energy (mu[0] / unit)^2 / 50 + log(1 + (tau[0] / unit / 5)^2)
    energy ((effect[g] - mu[0]) / tau[0])^2 / 2 + 8 * log(tau[0])
    observe y[g] ~ Normal(effect[g], s[g])
    measure depth = sum(log(tau[o] / unit))
""")
# Rubin's eight schools (1981).
Y, S = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def schools_depth():
    logs = np.linspace(-14, 7, 400)
    evidence = [
        stats.multivariate_normal(cov=np.diag(S**2 + tau**2) + 25).pdf(Y) * tau / (25 + tau**2)
        for tau in np.exp(logs)
    ]
    return np.average(logs, weights=evidence)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_eight_schools_in_any_units(unit):
    data = {"y": unit * Y, "s": unit * S, "unit": unit}
    depth = SCHOOLS.mean(data, seed=0, tolerance=0.05).measures["depth"]
    assert abs(depth.value - schools_depth()) < 4 * depth.error < 0.3


HEAD = "axis o = 1, g = 3, t = 4\nfield x[g, t] in real\nfield m[g] in real\n"
FORMS = {
    "field s[o] in nonnegative\nenergy abs(x[g, t] - m[g]) / s[0]": 1,
    "field s[g] in real\nenergy (2 * x[g, t] - m[g])^2 * exp(-s[g])": 1,
    "field s[g] in nonnegative\nenergy s[g] * (x[g, t+1] - x[g, t])^2": 1,
    "field s[o] in nonnegative\nenergy sqrt((x[g+1, t] - x[g, t])^2 + x[g, t+1]^2) / s[0]": 1,
    "field s[g, t] in nonnegative\nenergy log(1 + (x[g, t] / s[g, t])^2)": 1,
    "field s[g] in real\nenergy (s[g] * x[g, t])^2": 0,  # it may change its sign
    "field s[g] in nonnegative\nenergy (x[g, t] / s[g+1])^2": 0,
}


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_jacobians_are_those_of_finite_differences(form, pinned):
    given = np.full((3, 4), np.nan)
    given[1, 2] = 0.7 if pinned else np.nan
    problem = gramc.compile(HEAD + form).graph({"x": given})
    found = [each for each in funnels(problem) if each.field == "x"]
    assert len(found) == FORMS[form]
    for funnel in found:
        random, free = np.random.default_rng(0), np.isnan(given)
        fields = {n: random.uniform(1, 2, (1, *problem.shape(n))) for n in ("x", "m", "s")}
        fields["x"][0, ~free] = 0.7

        def mapped(point, fields=fields, free=free, funnel=funnel):
            moved = fields | {"x": fields["x"].copy(), "s": point[free.sum() :]}
            moved["x"][0, free] = point[: free.sum()]
            moved["s"] = moved["s"].reshape(fields["s"].shape)
            image, jacobian = rescaling(funnel).image(moved, np.random.default_rng(2))
            assert (image["x"][0, ~free] == 0.7).all()
            return np.append(image["x"][0, free], image["s"]), jacobian.sum()

        point = np.append(fields["x"][0, free], fields["s"])
        slopes = [mapped(point + e)[0] - mapped(point - e)[0] for e in 1e-6 * np.eye(len(point))]
        assert mapped(point)[1] == pytest.approx(
            np.linalg.slogdet(np.divide(slopes, 2e-6))[1], abs=1e-5
        )
        scales = 1.5 * fields["s"]
        there = fields | {"x": funnel.rescaled(fields, scales)[0], "s": scales}
        assert not np.allclose(there["x"], fields["x"])
        assert funnel.rescaled(there, fields["s"])[0] == pytest.approx(fields["x"])


@pytest.mark.slow
def test_each_site_may_have_a_scale_of_its_own():
    """Neal's funnel, side by side: v is normal, whatever x does."""
    model = gramc.compile("""
        field v[g] in real
        field x[g, t] in real
        energy v[g]^2 / 8 + x[g, t]^2 * exp(-v[g]) / 2 + 2 * v[g]
        measure level = mean(v[g])
        measure square = mean(v[g]^2)
    """)
    found = model.mean({"g": 3, "t": 4}, seed=0, tolerance=0.05).measures
    assert abs(found["level"].value) < 4 * found["level"].error < 0.3
    assert abs(found["square"].value - 4) < 4 * found["square"].error < 1
