"""The default solver for counts behind an operator, against L-BFGS; and ML-EM's tolerance."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

import gramc
from gramc.demos.tomography import heart_scan, nrmse

SIDE = 64
STEEPNESS = "(root[y, x+1] - root[y, x])^2 + (root[y+1, x] - root[y, x])^2"
PRIORS = {"good": f"4 * ({STEEPNESS})", "variation": f"2 * sqrt({STEEPNESS} + 1e-4)"}
SCANNERS = {
    "radon": ("view, bin", "radon(activity, pixel=0.5)"),
    "timed": ("view, bin, tof", "tof_radon(activity, 0.5, fwhm=1, tof_width=2, tof_fwhm=7.5)"),
    "matrix": ("row", "linear(A, activity)\ninput A"),
}


@cache
def model_of(scanner, prior):
    axes, call = SCANNERS[scanner]
    return gramc.compile(f"""
        axis y = {SIDE} mirrored
        axis x = {SIDE} mirrored
        input efficiency[{axes}] = 1
        field activity[y, x] in nonnegative
        let lines[{axes}] = {call}
        observe M[{axes}] ~ Poisson(efficiency[{axes}] * lines[{axes}])
        let root[y, x] = sqrt(activity[y, x])
        energy {PRIORS[prior]}
    """)


def strips(views, bins):
    """Each pixel shared between its two nearest bins in each view, as a sparse matrix."""
    y, x = (np.indices((SIDE, SIDE)).reshape(2, 1, -1) - (SIDE - 1) / 2).astype(float)
    angles = np.pi * np.arange(views)[:, None] / views
    places = x * np.cos(angles) + y * np.sin(angles) + (bins - 1) / 2
    rows, shares = places.astype(int) + bins * np.arange(views)[:, None], places % 1
    columns = np.tile(np.arange(SIDE**2), 2 * views)
    entries = np.append(1 - shares, shares), (np.append(rows, rows + 1), columns)
    return sparse.csr_array(entries, (views * bins, SIDE**2))


@cache
def data_of(scanner, total):
    scan = heart_scan(total, 0, 16 if scanner == "timed" else 48, scanner == "timed", SIDE)
    if scanner != "matrix":
        return {"M": scan.counts}
    matrix = strips(48, 96) / 2  # 16 subsets of every 16th row would each miss most pixels
    return {"M": np.random.default_rng(0).poisson(matrix @ scan.truth.ravel()), "A": matrix}


@cache
def limit_of(scanner, prior, total):
    options = {"method": "lbfgs", "tolerance": 1e-5, "sweeps": 3000}
    return model_of(scanner, prior).map(data_of(scanner, total), **options)["activity"]


@pytest.mark.parametrize("total", [2e4, 1e6])
@pytest.mark.parametrize(
    ("scanner", "prior"),
    [("radon", "good"), ("radon", "variation"), ("timed", "good"), ("matrix", "good")],
)
def test_ten_passes_come_within_a_hundredth_and_thirty_end_it(scanner, prior, total):
    model, data = model_of(scanner, prior), data_of(scanner, total)
    early, final = model.map(data, sweeps=9), model.map(data)
    assert early.diagnostics["projections"] <= 10.5
    assert nrmse(early["activity"], limit_of(scanner, prior, total)) < 0.01
    assert (final.method, final.diagnostics["stopped"]) == ("svrg", "tolerance")
    assert final.diagnostics["projections"] <= 30
    assert nrmse(final["activity"], limit_of(scanner, prior, total)) < 2e-3


@pytest.mark.parametrize("tolerance", [0.1, 1e-3])
def test_every_site_is_within_the_tolerance(tolerance):
    limit = limit_of("radon", "variation", 2e4)
    found = model_of("radon", "variation").map(data_of("radon", 2e4), tolerance=tolerance)
    assert np.abs(found["activity"] - limit).max() < tolerance * limit.std()


@pytest.mark.parametrize("start", ["limit", "dim", "bright", "holed"])
def test_any_start_ends_alike_and_a_good_one_ends_soon(start):
    limit = limit_of("radon", "good", 1e6)
    holed = limit * (np.arange(SIDE) < SIDE // 2)
    given = {"limit": limit, "dim": limit / 1e3, "bright": limit * 1e3, "holed": holed}[start]
    found = model_of("radon", "good").map(data_of("radon", 1e6), start={"activity": given})
    assert nrmse(found["activity"], limit) < 2e-3
    assert start != "limit" or found.diagnostics["projections"] < 4


def test_given_sites_stay_and_threads_change_nothing():
    given = np.full((SIDE, SIDE), np.nan)
    given[:4], given[30:34, 30:34] = 0, 7
    model, data = model_of("radon", "good"), data_of("radon", 2e4) | {"activity": given}
    one, two = (model.map(data, threads=n)["activity"] for n in (1, 2))
    assert np.array_equal(one, two)
    assert np.array_equal(one[~np.isnan(given)], given[~np.isnan(given)])
    assert nrmse(one, model.map(data, method="lbfgs")["activity"]) < 2e-3


def test_transmission_counts_through_a_blur_and_two_scans():
    model = gramc.compile(f"""
        axis y = {SIDE}, x = {SIDE}
        field density[y, x] in nonnegative
        let spread[y, x] = blur(density, 1.5)
        let depth[view, bin] = radon(spread)
        let again[turn, bin] = radon(density)
        observe N[view, bin] ~ Poisson(1000 * exp(-depth[view, bin]))
        observe D[turn, bin] ~ Normal(again[turn, bin], 0.1)
        energy 2e4 * ((density[y, x+1] - density[y, x])^2 + (density[y+1, x] - density[y, x])^2)
    """)
    truth = heart_scan(1, 0, 8, False, SIDE).truth
    known = {"density": 0.1 * truth / truth.max(), "view": 48, "turn": 20, "bin": 92}
    drawn = model.simulate(known, seed=0)
    data = {"N": drawn["N"], "D": drawn["D"]}
    found, limit = model.map(data), model.map(data, method="lbfgs")
    assert found.method == "svrg"
    assert nrmse(found["density"], limit["density"]) < 2e-3


def test_terms_that_tie_views_leave_no_subsets():
    model = gramc.compile("""
        axis y = 8, x = 8
        field f[y, x] in nonnegative
        let lines[view, bin] = radon(f)
        observe M[view, bin] ~ Normal(lines[view, bin] + lines[view+1, bin], 1)
    """)
    with pytest.raises(gramc.DataError, match="split into subsets"):
        model.map({"M": np.ones((40, 12))}, method="svrg")


def test_em_stops_at_its_tolerance():
    """With more counts than unknowns, and those exact, its limit is the truth."""
    random = np.random.default_rng(0)
    truth, matrix = random.uniform(1, 3, 9), random.random((30, 9)) ** 2
    model = gramc.compile("""
        input A
        field f[n] in nonnegative
        let means[row] = linear(A, f)
        observe M[row] ~ Poisson(means[row])
    """)
    data = {"M": matrix @ truth, "A": matrix}
    rough, fine = (model.map(data, method="em", tolerance=each) for each in (0.1, 1e-6))
    assert rough.diagnostics["sweeps"] < fine.diagnostics["sweeps"] / 2
    assert np.abs(rough["f"] - truth).max() < 0.1 * truth.std()
    assert np.abs(fine["f"] - truth).max() < 1e-6 * truth.std()
