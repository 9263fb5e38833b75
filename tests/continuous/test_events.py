"""The likelihood of events, against binned counts and closed forms; and `pet_list` on a ring."""

from functools import cache

import numpy as np
import pytest

import gramc
from gramc.demos.list_mode import ring_scan
from gramc.demos.tomography import nrmse

SHAPE = (11, 18, 22)
PRIOR = "field f[x] in nonnegative\ninput A\nlet rate[n] = linear(A, f)\n"
LISTED = gramc.compile(PRIOR + "input s[x]\nobserve seen[n] ~ Events(rate[n], sum(s[x] * f[x]))")
BINNED = gramc.compile(PRIOR + "observe M[n] ~ Poisson(rate[n])")


@pytest.mark.parametrize("options", [{}, {"method": "em", "sweeps": 7}])
def test_a_list_of_events_is_its_histogram(options):
    random = np.random.default_rng(0)
    matrix = random.random((40, 6)) ** 4
    counts = random.poisson(matrix @ random.uniform(5, 20, 6))
    start = {"start": {"f": np.full(6, 10.0)}}
    events = {"A": matrix.repeat(counts, axis=0), "s": matrix.sum(axis=0)}
    found = LISTED.map(events, **start, **options)["f"]
    wanted = BINNED.map({"A": matrix, "M": counts, "x": 6}, **start, **options)["f"]
    assert found == pytest.approx(wanted, rel=5e-3)


def test_a_decay_is_fitted_from_its_arrivals():
    model = gramc.compile("""
        param amount = 1 fit positive
        param tau = 1 fit positive
        input t[n]
        observe seen[n] ~ Events(amount / tau * exp(-t[n] / tau), amount)
    """)
    times = np.random.default_rng(0).exponential(3, 500)
    fit = model.fit({"t": times})
    assert [fit.params["amount"], fit.params["tau"]] == pytest.approx([500, times.mean()], rel=1e-3)
    assert fit.standard_errors["tau"] == pytest.approx(times.mean() / 500**0.5, rel=0.02)


@cache
def scan():
    return ring_scan(60_000, 0, SHAPE, 200_000)


@cache
def chosen():
    return gramc.load("pet_list").map(scan().data)


def test_photons_that_were_followed_give_their_activity_back():
    image, truth = chosen()["activity"], scan().truth
    plain = gramc.load("pet_list").map(scan().data, method="em", sweeps=20)["activity"]
    assert nrmse(image, truth) < min(0.25, nrmse(plain, truth))
    assert image[truth == 1].mean() == pytest.approx(1, abs=0.1)


def test_units_and_the_order_of_events_only_scale_the_image():
    data, order = scan().data, np.random.default_rng(0).permutation(60_000)
    other = {name: data[name] / 10 for name in ("voxel", "tof_fwhm", "fwhm")}
    other |= {name: data[name][order] / 10 for name in ("start", "end", "tof")}
    found = gramc.load("pet_list").map(other | {"sensitivity": 1000 * data["sensitivity"]})
    assert nrmse(1000 * found["activity"], chosen()["activity"]) < 0.01
