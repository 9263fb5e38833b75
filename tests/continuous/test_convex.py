"""Convex problems come within the tolerance at every site, in any units."""

import numpy as np
import pytest
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import LinearOperator, spsolve

import gramc
from continuous.convex_problems import KINDS, MODES, Kind, error_of, minimum, model_of
from gramc.graph.reals.objective import smooth_plan
from gramc.optimise.linear import multigrid, products, system
from gramc.optimise.linear.multigrid import v_cycle

LINE = "field x[t] in real\nobserve y[t] ~ Normal(x[t], 1)\n"
NOISE = np.random.default_rng(0).normal(size=10_000)


@pytest.mark.parametrize("kind", KINDS[:6], ids=str)
def test_generated_problems_agree_with_scipy(kind):
    for seed in range(4):
        assert error_of(seed, kind, large=False)[0] < 0.01


def test_a_line_goes_straight_through_a_gap():
    line = np.linspace(0, 21, 10_000)
    y = np.where(abs(np.arange(10_000) - 5_000) < 50, np.nan, line)
    assert model_of(KINDS[0]).map({"y": y, "weight": 5})["x"] == pytest.approx(line, abs=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-12, 1e9), (1e12, -1e6)])
def test_a_rising_line_is_isotonic_regression(scale, offset):
    y = np.linspace(0, 5, 1000) + NOISE[:1000]
    found = gramc.compile(LINE + "forbid x[t+1] < x[t]").map({"y": (y + offset) * scale})["x"]
    assert (np.diff(found) >= 0).all()
    assert found / scale - offset == pytest.approx(optimize.isotonic_regression(y).x, abs=1e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("kind", KINDS[:3], ids=str)
def test_the_energy_may_have_any_units(kind, unit):
    y = np.cumsum(NOISE[:60])
    y[20:35] = np.nan
    found = model_of(kind).map({"y": y, "unit": unit})["x"]
    assert found == pytest.approx(minimum(kind, y, 1, 1, np.zeros(len(y))), abs=1e-3)


def test_absolute_errors_under_linear_rules_are_a_linear_programme():
    y, size = np.cumsum(NOISE[:40]), 40
    model = gramc.compile("""
        input y[t]
        field x[t] in real
        energy abs(x[t] - y[t]) + 0.7 * abs(x[t+1] - x[t])
        forbid abs(x[t] - 1) > 2
    """)
    steps, one = np.diff(np.eye(size), axis=0), np.eye(size)
    rows, bounds = np.vstack([one, steps]), np.append(y, np.zeros(size - 1))
    excess = -np.eye(len(rows))
    wanted = optimize.linprog(
        np.concatenate([np.zeros(size), np.ones(size), np.full(size - 1, 0.7)]),
        np.block([[rows, excess], [-rows, excess]]),
        np.append(bounds, -bounds),
        bounds=[(-1, 3)] * size + [(0, None)] * len(rows),
    )
    assert model.map({"y": y}).energy == pytest.approx(wanted.fun, abs=1e-3)


def test_a_norm_shrinks_vectors_and_a_limit_on_it_clips_them():
    model = gramc.compile("""
        field u[t] in real
        field v[t] in real
        observe a[t] ~ Normal(u[t], 1)
        observe b[t] ~ Normal(v[t], 1)
        energy sqrt(u[t]^2 + v[t]^2)
        forbid sqrt(u[t]^2 + v[t]^2) > 1.5
    """)
    a, b = 2 * NOISE[:200].reshape(2, -1)
    result, length = model.map({"a": a, "b": b}), np.hypot(a, b)
    wanted = np.array([a, b]) * np.clip(length - 1, 0, 1.5) / length
    assert np.array([result["u"], result["v"]]) == pytest.approx(wanted, abs=1e-4)


def test_rules_that_contradict_each_other_are_named():
    with pytest.raises(gramc.NotConverged, match="may contradict"):
        gramc.compile(LINE + "forbid x[t] < 1 or x[t] > 0").map({"y": NOISE[:5]})


@pytest.mark.parametrize("filled", [0, 2**40])
@pytest.mark.parametrize("kind", [Kind("ij", order=2), Kind("ijk", "periodic"), KINDS[3]], ids=str)
def test_multigrid_and_lumped_operators_give_the_same(monkeypatch, kind, filled):
    for name in ("WIDEST_BAND", "CHEAP_BAND", "WORK_A_SITE"):
        monkeypatch.setattr(system, name, 0)
    monkeypatch.setattr(system, "WORK_AN_ITERATION", 1)
    monkeypatch.setattr(system, "MOST_FILLED", filled)
    monkeypatch.setattr(system, "PATIENCE", 2)
    monkeypatch.setattr(multigrid, "COARSEST", 20)
    assert error_of(4, kind, large=False)[0] < 0.01


def test_a_cycle_of_multigrid_gains_as_much_under_ties_of_any_strength():
    side, random = 50, np.random.default_rng(0)
    steps = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    one = sparse.eye_array(side)
    ties = sparse.vstack([sparse.kron(steps, one), sparse.kron(one, steps)])
    for decades in (0, 4):
        weights = sparse.diags_array(10 ** random.uniform(0, decades, ties.shape[0]))
        matrix = sparse.csr_array(ties.T @ weights @ ties + 1e-4 * sparse.eye_array(side**2))
        right, cycle = random.normal(size=side**2), v_cycle(matrix)
        inverse = LinearOperator(matrix.shape, cycle, dtype=float)
        found = sparse.linalg.cg(matrix, right, rtol=0, maxiter=30, M=inverse)[0]
        assert found == pytest.approx(spsolve(matrix, right), abs=1e-4 * abs(found).max())


def test_tolerance_is_a_share_of_the_fields_size_and_seconds_a_budget():
    model, y = model_of(KINDS[2]), np.cumsum(NOISE[:100])
    wanted = minimum(KINDS[2], y, 1, 1, np.zeros(len(y)))
    results = {share: model.map({"y": y}, tolerance=share) for share in (1e-2, 1e-8)}
    for share, result in results.items():
        assert abs(result["x"] - wanted).max() < share * wanted.std()
        assert (result.diagnostics["stopped"], result.notes) == ("tolerance", [])
    assert results[1e-2].diagnostics["sweeps"] < results[1e-8].diagnostics["sweeps"]
    for kind in KINDS[1:3]:  # the best so far is legal too
        hurried = model_of(kind).map({"y": y}, seconds=1e-9)
        assert hurried.diagnostics["stopped"] == "seconds"
        assert "best so far" in hurried.notes[0]


@pytest.mark.parametrize("domain", ["real", "nonnegative"])
def test_an_operator_in_float32_is_solved_to_its_own_precision(domain):
    matrix, y = NOISE[:1800].reshape(60, 30).astype(np.float32), NOISE[-60:]
    forward, adjoint = (lambda x, m=m: m @ x.astype(np.float32) for m in (matrix, matrix.T))
    model = gramc.compile(f"""
        input A
        field x[t] in {domain}
        let m[k] = linear(A, x)
        observe y[k] ~ Normal(m[k], 1)
    """)
    wanted = optimize.lsq_linear(matrix * 1.0, y, (-np.inf if domain == "real" else 0, np.inf)).x
    found = model.map({"A": LinearOperator((60, 30), forward, adjoint, dtype=float), "y": y})
    assert found["x"] == pytest.approx(wanted, abs=1e-4)


def test_a_sum_of_data_times_a_field_is_a_product_of_matrices():
    model = gramc.compile("""
        input X[t, k]
        field w[k, j] in real
        let fitted[t, j] = mean(k: 3 * X[t, k] * w[k, j])
        observe y[t, j] ~ Normal(fitted[t, j], 0.5)
        measure first = fitted[0, 0]
    """)
    data = {"X": NOISE[:120].reshape(20, 6), "y": NOISE[-40:].reshape(20, 2)}
    assert all(isinstance(step, str) for step in smooth_plan(model.graph(data), True).steps)
    result, wanted = model.map(data), np.linalg.lstsq(data["X"] / 2, data["y"])[0]
    assert result["w"] == pytest.approx(wanted, abs=1e-6)
    assert result["fitted"] == pytest.approx(data["X"] / 2 @ wanted, abs=1e-6)
    drawn = model.mean(data, sweeps=200, seed=0).measures["first"]
    assert drawn.value == pytest.approx(result["fitted"][0, 0], abs=0.1)


def test_a_limit_on_a_sum_projects_onto_the_simplex():
    y = NOISE[:2000]
    found = gramc.compile(LINE + "forbid x[t] < 0 or sum(x[t]) > 1").map({"y": y})["x"]
    level = optimize.brentq(lambda at: np.maximum(y - at, 0).sum() - 1, 0, 9, xtol=1e-14)
    assert found == pytest.approx(np.maximum(y - level, 0), abs=1e-6)


def test_two_fields_that_share_the_data_are_told_apart_by_a_faint_prior():
    model = gramc.compile("""
        field u[t] in real
        field v[t] in real
        input a[t]
        observe y[t] ~ Normal(u[t] + v[t], 1)
        energy 1e-9 * (u[t] - a[t])^2 + 1e-9 * v[t]^2
    """)
    y, a = NOISE[:5000], NOISE[5000:]
    assert model.map({"y": y, "a": a})["u"] == pytest.approx((y + a) / 2, abs=1e-3)


def test_a_level_field_of_angles_is_already_at_its_minimum():
    model, sizes = gramc.load("xy"), {"i": 6, "j": 6}
    result = model.map(sizes)
    (name,) = model.graph(sizes).free_reals
    assert result.energy == pytest.approx(model.score({name: np.zeros((6, 6))}).energy)


def test_threads_change_no_bit_and_an_easy_problem_needs_no_hessian():
    y = np.resize(NOISE, (300, 450))
    model, data = model_of(Kind("ij", order=2)), {"y": y, "weight": 0.05}
    alone, shared = (model.map(data, threads=threads) for threads in (1, 3))
    assert np.array_equal(alone["x"], shared["x"])
    assert "newton_steps" not in alone.diagnostics


@pytest.mark.parametrize("limit", [0, 1e-12, 3])
def test_a_field_may_end_level_against_its_limit(limit):
    model = gramc.compile("param c = 0\nfield x[t] in real\nenergy x[t]^2\nforbid x[t] < c")
    found = model.map({"t": 2, "c": limit})["x"]
    assert found == pytest.approx(limit, rel=1e-6, abs=1e-8 * (limit == 0))


@pytest.mark.parametrize("density", [0, 0.02, 0.3])
def test_sparse_products_and_substitutions_agree_with_dense_ones(density):
    random = np.random.default_rng(0)
    left, right = (random.normal(size=s) * (random.random(s) < density) for s in [(70, 9), (9, 50)])
    found = products.product(sparse.csr_array(left), sparse.csr_array(right))
    assert found.toarray() == pytest.approx(left @ right)
    matrix, vector = left @ left.T + np.eye(70), random.normal(size=70)
    both = products.triangles(sparse.csr_array(matrix), 1 / matrix.diagonal())
    for transfers, triangle in zip(both, (np.tril(matrix), np.triu(matrix)), strict=True):
        solved = vector / matrix.diagonal()
        assert transfers.add(solved, solved) == pytest.approx(np.linalg.solve(triangle, vector))


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize(
    "borders", [("free", "free"), ("mirrored", "periodic"), ("periodic", "periodic")]
)
def test_a_blur_under_a_weak_prior_takes_few_steps(monkeypatch, borders, uneven):
    monkeypatch.setattr(system, "MOST_IN_FULL", 0)
    shape, taps, weight = (27, 30), np.array([1, 6, 15, 20, 15, 6, 1]) / 64, 1e-5
    axes = [f"{a} {b}".removesuffix(" free") for a, b in zip("ij", borders, strict=True)]
    model = gramc.compile(f"""
        axis {", ".join(axes)}
        input sd[i, j]
        field x[i, j] in real
        let seen[i, j] = convolve(x, {np.outer(taps, taps).tolist()})
        observe y[i, j] ~ Normal(seen[i, j], sd[i, j])
        energy {weight} / 2 * ((x[i+1, j] - x[i, j])^2 + (x[i, j+1] - x[i, j])^2)
    """)
    blurs, ties = [], []
    for size, border in zip(shape, borders, strict=True):
        blurs.append(ndimage.convolve1d(np.eye(size), taps, 0, mode=MODES[border]))
        steps = (np.roll(np.eye(size), 1, 1) - np.eye(size))[: size - (border != "periodic")]
        ties.append(steps.T @ steps)
    blur, y = np.kron(*blurs), NOISE[: np.prod(shape)]
    sd = 1 + uneven * np.linspace(0, 0.5, y.size)
    prior = np.kron(ties[0], np.eye(shape[1])) + np.kron(np.eye(shape[0]), ties[1])
    wanted = np.linalg.solve(blur.T / sd**2 @ blur + weight * prior, blur.T / sd**2 @ y)
    result = model.map({"y": y.reshape(shape), "sd": sd.reshape(shape)})
    assert result["x"].ravel() == pytest.approx(wanted, abs=1e-3)
    assert result.diagnostics["projections"] < (600 if "free" in borders else 80)


def test_a_wave_that_a_blur_erases_is_not_amplified(monkeypatch):
    monkeypatch.setattr(system, "WORK_AN_ITERATION", 1)
    monkeypatch.setattr(system, "WORK_A_SITE", 0)
    model = gramc.compile("""
        axis t periodic
        field x[t] in real
        let seen[t] = convolve(x, [0.25, 0.5, 0.25])
        observe y[t] ~ Normal(seen[t], 1)
    """)
    blur = ndimage.convolve1d(np.eye(20), [0.25, 0.5, 0.25], mode="wrap")
    wanted = np.linalg.pinv(blur, 1e-9) @ NOISE[:20]
    assert model.map({"y": NOISE[:20]})["x"] == pytest.approx(wanted, abs=1e-3)
