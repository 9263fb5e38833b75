"""EM beside closed forms, direct maximisation of the likelihood, and known truths."""

import numpy as np
import pytest
from scipy import ndimage, optimize, special, stats

import gramc

RANDOM = np.random.default_rng(0)
MIXTURE = """
param mu = [0, 1] fit
param sd = [1, 1] fit
field z[t] in {a, b}
observe y[t] ~ Normal(mu[z[t]], sd[z[t]])
"""
GAMMAS = """
param shape = [2, 2] fit
param scale = [5, 1] fit
field z[t] in {a, b}
observe y[t] ~ Gamma(shape[z[t]], scale[z[t]])
"""
THREE = """
param mu = [1, 2, 3] fit
field C[i, j] in {0..2}
observe N[i, j] ~ Poisson(mu[C[i, j]])
energy (C[i, j] != C[i, j+1]) + (C[i, j] != C[i+1, j])
"""


def blobs(side, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 8) > 0


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e8, 0), (1e-9, 0), (1, 1e12)])
def test_a_mixture_reaches_the_maximum_likelihood_at_any_scale(scale, shift):
    y = np.random.default_rng(1).normal([0, 3], [1, 0.5], (500, 2)).ravel()

    def cost(p):
        return -special.logsumexp(stats.norm(p[:2], p[2:]).logpdf(y[:, None]), axis=1).sum()

    best = optimize.minimize(cost, [0, 3, 1, 0.5]).x
    found = gramc.compile(MIXTURE).fit([{"y": y * scale + shift}]).params
    assert np.concatenate([found["mu"] - shift, found["sd"]]) / scale == pytest.approx(
        best, abs=2e-3
    )


def test_overlapping_classes_reach_the_maximum_likelihood_in_few_steps():
    y = np.random.default_rng(1).normal([0, 1.5], 1, (2000, 2)).ravel()

    def cost(p):
        return -special.logsumexp(stats.norm(p[:2], p[2:]).logpdf(y[:, None]), axis=1).sum()

    result = gramc.compile(MIXTURE).fit([{"y": y}])
    found = np.concatenate([result.params["mu"], result.params["sd"]])
    assert cost(found) == pytest.approx(optimize.minimize(cost, found).fun, abs=1e-3)
    assert result.diagnostics["steps"] < 60


def test_gammas_far_from_the_start_agree_with_scipy():
    z = np.arange(6000) % 2
    y = np.random.default_rng(3).gamma(np.take([400, 0.3], z), np.take([1e-3, 150], z))
    found = gramc.compile(GAMMAS).fit([{"y": y, "z": z}]).params
    shape, _, scale = np.transpose([stats.gamma.fit(y[z == n], floc=0) for n in (0, 1)])
    assert [*found["shape"], *found["scale"]] == pytest.approx([*shape, *scale], rel=1e-3)


def test_classes_keep_the_order_of_their_means_whichever_argument_sets_it():
    y = np.random.default_rng(4).gamma(30, [1e5, 1e6], (200, 2)).ravel()
    found = gramc.compile(GAMMAS).fit([{"y": y}]).params
    assert found["shape"] * found["scale"] == pytest.approx([3e7, 3e6], rel=0.05)


def test_equal_data_leave_a_gamma_narrow_but_finite():
    result = gramc.compile(GAMMAS).fit([{"y": np.full(20, 3.0), "z": 0}])
    assert result.params["shape"][0] * result.params["scale"][0] == pytest.approx(3)
    assert result.params["shape"][1] == 2


def test_labelled_sets_pool_to_their_class_means_and_an_empty_class_stays():
    sets = [{"N": RANDOM.poisson(50, (9, n)), "C": RANDOM.integers(2, size=(9, n))} for n in (5, 8)]
    counts, labels = (np.concatenate([each[name].ravel() for each in sets]) for name in "NC")
    found = gramc.compile(THREE).fit(sets).params["mu"]
    assert found == pytest.approx(
        [counts[labels == 0].mean(), counts[labels == 1].mean(), 3], rel=1e-5
    )


def test_params_inside_a_formula_with_an_input():
    model = gramc.compile("""
        param a = 1 fit
        param b = 0 fit
        param noise = 1 fit
        input g[t]
        observe y[t] ~ Normal(a * g[t] + b, noise)""")
    g = RANDOM.uniform(100, 110, 300)
    y = 3 * g - 250 + RANDOM.normal(size=300)
    line = np.polyfit(g, y, 1)
    found = model.fit([{"g": g, "y": y}]).params
    expected = [*line, np.std(y - np.polyval(line, g))]
    assert [found["a"], found["b"], found["noise"]] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("start", "law", "right"),
    [
        ("[0, 1]", "Normal(p[0] - 5, p[1])", lambda y: [y.mean() + 5, y.std()]),
        ("[-3, 1]", "Normal(p[0], p[1])", lambda y: [y.mean(), y.std()]),
        ("[1, 0]", "Bernoulli(p[x[t]])", lambda y: [y[::2].mean(), y[1::2].mean()]),
        ("[0, 0]", "Poisson(p[0] + p[1] * x[t])", lambda y: [0.25, y[1::2].mean() - 0.25]),
    ],
)
def test_starts_on_the_edge_and_arrays_of_mixed_arguments(start, law, right):
    y, x = np.tile([1, 1, 0, 1, 0, 0, 0, 1], 20), np.arange(160) % 2
    model = gramc.compile(f"param p = {start} fit\nfield x[t] in {{0, 1}}\nobserve y[t] ~ {law}")
    assert model.fit([{"y": y, "x": x}]).params["p"] == pytest.approx(right(y), rel=1e-4)


def test_a_table_agrees_with_baum_welch():
    hmm = pytest.importorskip("hmmlearn.hmm")
    model = gramc.compile("""
        param table = [[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]] fit
        field x[t] in {0, 1}
        energy log(9) * (x[t] != x[t+1])
        observe y[t] ~ Categorical(table[x[t]])""")
    y = model.simulate({"t": 3000, "table": [[0.8, 0.2, 0], [0.1, 0.3, 0.6]]}, seed=1)["y"]
    peer = hmm.CategoricalHMM(2, params="e", init_params="", n_iter=500, tol=1e-8)
    peer.startprob_, peer.transmat_ = np.full(2, 0.5), np.array([[0.9, 0.1], [0.1, 0.9]])
    peer.emissionprob_ = np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]])
    assert model.map({"y": y}).params["table"] == pytest.approx(
        peer.fit(y[:, None]).emissionprob_, abs=2e-3
    )


def test_an_observation_of_two_sites():
    model = gramc.compile("""
        param tap = [1, 0.1] fit
        param noise = 1 fit
        field x[t] in {-1, 1}
        observe y[t] ~ Normal(tap[0] * x[t] + tap[1] * x[t-1], noise)""")
    y = model.simulate({"t": 20_000, "tap": [2, 0.7], "noise": 0.6}, seed=1)["y"]
    found = model.fit([{"y": y}], seed=1).params
    assert [*found["tap"], found["noise"]] == pytest.approx([2, 0.7, 0.6], abs=0.02)


@pytest.mark.parametrize("rates", [(3, 5), (3000, 3200), (0.2, 1)])
def test_rates_under_a_smooth_prior(rates):
    counts = np.random.default_rng(1).poisson(np.where(blobs(192), rates[1], rates[0]))
    found = gramc.load("nuclei").mean({"N": counts}, seed=1, sweeps=8).params["mu"]
    assert found == pytest.approx(rates, abs=0.04 * (rates[1] - rates[0]))


def test_a_bound_param_is_fixed_and_score_fits_nothing():
    model, counts = gramc.load("nuclei"), RANDOM.poisson(40, (8, 8))
    assert model.map({"N": counts, "mu": [1, 2]}).params["mu"].tolist() == [1, 2]
    assert model.score({"N": counts, "C": 0}).params["mu"].tolist() == [3, 9]


@pytest.mark.parametrize(
    "counts",
    [
        np.zeros((20, 20)),
        np.full((20, 20), 7),
        40 * (RANDOM.random((20, 20)) > 0.95),
        9 * blobs(20),
    ],
    ids=["zeros", "constant", "mostly zeros", "two values"],
)
@pytest.mark.parametrize(
    "family", ["Poisson(mu[C[i, j]])", "Normal(mu[C[i, j]], sd)\nparam sd = 1 fit"]
)
def test_degenerate_images_give_no_nan(counts, family):
    model = gramc.compile(THREE.replace("Poisson(mu[C[i, j]])", family))
    result = model.mean({"N": counts}, seed=1, sweeps=20)
    assert np.isfinite([result.energy, *result.params["mu"]]).all()
    assert result.probabilities["C"].sum(axis=-1) == pytest.approx(1)
    assert result.params["mu"][result["C"]] == pytest.approx(counts, abs=0.1)
