"""Reconstructions through `model.map`, on one thread. Run it as a script, with any of these parts:

heart     the bundled models beside ML-EM at its best stopping point and best Gaussian filter
thorax    the same on a stack of planes with attenuation, under a prior on three axes
measured  a measured scan, judged by the likelihood of counts that were held out
subsets   the projections that a penalised reconstruction takes to come within 1% of its limit
em        ML-EM beside one with a stored scipy.sparse matrix, built as in projectors.py

Weights are tuned on seed 0 and reported on others. ML-EM is tuned anew for each seed that is
reported, against the truth itself, which can only favour it.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import math
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import projectors
from scipy import ndimage, sparse, stats

import gramc
from gramc.demos.phantoms import coarsened
from gramc.demos.tomography import heart_scan, nrmse
from gramc.files.loaded import Request
from gramc.files.read import read
from gramc.operators import make_operator

DATA = Path(__file__).parents[3] / "shared" / "data" / "pet"
STOPS = (5, 10, 15, 20, 30, 40, 50, 70, 100, 150, 200)
SEEDS = (1, 2, 3)
GOOD = "weight * ((root[y, x+1] - root[y, x])^2 + (root[y+1, x] - root[y, x])^2)"
VARIATION = "weight * sqrt((root[y, x+1] - root[y, x])^2 + (root[y+1, x] - root[y, x])^2 + 1e-4)"


def best_em(model, data, loss, sigmas):
    """The least loss, with its number of steps and its filter."""
    start, found = {}, []
    for done, stop in zip((0, *STOPS), STOPS, strict=False):
        start = model.map(data, method="em", sweeps=stop - done, start=start, threads=1)
        found += [(loss(ndimage.gaussian_filter(start["activity"], s)), stop, s) for s in sigmas]
    return min(found)


def solved(model, data, **options):
    return model.map(data, threads=1, **options)["activity"]


def heart():
    print("Targets at 300K: pet_good within 2% of ML-EM, pet_edges 12% lower, pet 18% lower.")
    for total in (3e5, 1e5):
        scans, plain = [heart_scan(total, seed) for seed in SEEDS], []
        for scan in scans:

            def loss(image, truth=scan.truth):
                return nrmse(image, truth)

            plain.append(best_em(gramc.load("pet"), {"M": scan.counts}, loss, np.arange(13) / 5)[0])
        print(f"{total:,.0f} counts: filtered ML-EM {np.mean(plain):.4f}")
        for name in ("pet_good", "pet_marr", "pet_rdp", "pet_edges", "pet"):
            images = [solved(gramc.load(name), {"M": scan.counts}) for scan in scans]
            pairs = list(zip(images, scans, strict=True))
            errors = np.array([nrmse(image, scan.truth) for image, scan in pairs])
            peak = max(image.max() / scan.truth.max() for image, scan in pairs)
            changes = ", ".join(f"{change:+.1%}" for change in errors / plain - 1)
            print(f"  {name:10} {errors.mean():.4f} ({changes}); peak {peak:.2f} of the truth's")


STACK = """
param weight = 1
axis y = 77, x = 77
input survival[z, view, bin]
field activity[z, y, x] in nonnegative
let lines[z, view, bin] = radon(activity, pixel=0.6258, fwhm=0.6)
observe M[z, view, bin] ~ Poisson(survival[z, view, bin] * lines[z, view, bin])
let root[z, y, x] = sqrt(activity[z, y, x])
let steep[z, y, x] = (root[z, y, x+1] - root[z, y, x])^2 + (root[z, y+1, x] - root[z, y, x])^2
let deep[z, y, x] = (root[z+1, y, x] - root[z, y, x])^2
"""
STACK_PRIORS = {
    "Good's roughness": ("energy weight * (steep[z, y, x] + deep[z, y, x])", (0.05, 0.1, 0.2, 0.4)),
    "total variation": (
        "energy weight * sqrt(steep[z, y, x] + deep[z, y, x] + 1e-4)\n"
        "energy weight * sqrt(steep[-1, y, x] + 1e-4)",
        (0.15, 0.25, 0.4, 0.6),
    ),
}


def thorax():
    """Simulated at the phantom's own 3.1 mm, and reconstructed at twice that."""
    fine, density = (read(Request(DATA / f"{n}_g1.hv")).array[:, 1:, 1:] for n in ("FDG", "CTAC"))
    geometry = {"pixel": 0.3129, "width": 0.6258, "fwhm": 0.6}
    scanner = make_operator("radon", geometry, fine.shape, (len(fine), 96, 111))
    survival = np.exp(-scanner.forward(density.astype(float)))
    means = survival * scanner.forward(fine.astype(float))
    dose = 3e5 * len(fine) / means.sum()
    truth = dose * np.array([coarsened(plane, 2) for plane in fine])
    first, second = (
        {"M": np.random.default_rng(seed).poisson(dose * means), "survival": survival}
        for seed in (0, 1)
    )
    filters = [(deep, flat, flat) for deep in (0, 0.4, 0.6) for flat in (0, 0.4, 0.5, 0.6, 0.8, 1)]
    plain = best_em(gramc.compile(STACK), second, lambda image: nrmse(image, truth), filters)
    print(
        f"Thorax, 300K counts a plane: filtered ML-EM {plain[0]:.4f} (steps, filter: {plain[1:]})"
    )
    for name, (prior, weights) in STACK_PRIORS.items():
        model = gramc.compile(STACK + prior)
        weight = min(weights, key=lambda w: nrmse(solved(model, first | {"weight": w}), truth))
        error = nrmse(solved(model, second | {"weight": weight}), truth)
        print(f"  {name}, weight {weight}: {error:.4f} ({error / plain[0] - 1:+.1%})")


def measured():
    """The counts are split at random. One half is reconstructed, and predicts the other."""
    scan, model = np.load(DATA / "mmr_2d.npz"), gramc.load("pet_tv")
    half = np.random.default_rng(0).binomial(scan["prompts"], 0.5)
    data = {"M": half, "delayeds": scan["delayeds"] / 2, "efficiency": scan["live"]}
    data |= {"theta": scan["angles"], "s": scan["s_cm"]}

    def loss(image):
        lets = model.score(data | {"activity": image}, threads=1)
        means = (lets["lines"] + lets["background"])[scan["live"]]
        return -stats.poisson.logpmf((scan["prompts"] - half)[scan["live"]], means).sum()

    plain = best_em(model, data, loss, (0, 1, 1.5, 2, 2.5, 3, 4))
    print(f"Held-out log likelihood: filtered ML-EM {-plain[0]:.1f} (steps, filter: {plain[1:]})")
    chosen = model.map(data, choose={"weight": [1, 2, 4, 8]}, seed=0, threads=1)
    print(f"  pet_tv at its default weight {-loss(solved(model, data)):.1f}")
    print(
        f"  pet_tv at the chosen weight {chosen.params['weight']} {-loss(chosen['activity']):.1f}"
    )


def scanner_text(timed, pixel, settings=""):
    axes, call = ("view, bin, tof", "tof_radon") if timed else ("view, bin", "radon")
    timing = ", tof_width=2.0, tof_fwhm=7.5" * bool(timed)
    return f"""
        field activity[y, x] in nonnegative
        let lines[{axes}] = {call}(activity, pixel={pixel}{timing}{settings})
        observe M[{axes}] ~ Poisson(lines[{axes}])
    """


def subsets():
    print("Target: within 1% RMS of the limit in 12 projections, with 96 views.")
    for timed in (False, True):
        data = {"M": heart_scan(3e5, 1, 96, timed).counts, "y": 128, "x": 128}
        text = (
            scanner_text(timed, 0.25, ", fwhm=1.0" * timed)
            + "let root[y, x] = sqrt(activity[y, x])"
        )
        for name, prior, weight in (
            ("Good's roughness", GOOD, 2),
            ("total variation", VARIATION, 1.5),
        ):
            model = gramc.compile(f"{text}\nparam weight = {weight}\nenergy {prior}")
            limit, first = solved(model, data), None
            for sweeps in (*range(5, 16), *range(20, 200, 10)):
                result = model.map(data, sweeps=sweeps, threads=1)
                work, error = result.diagnostics["projections"], nrmse(result["activity"], limit)
                first = error if work <= 12 else first
                if error < 0.01:
                    break
            shortfall = f" ({first:.1%} away within 12)" * (work > 12)
            print(f"  {'TOF' if timed else '   '} {name}: {work} projections{shortfall}")


def compare_em(side, views, tof_bins, steps=50):
    """Our whole call is timed, with its planning and scoring; the peer's matrix is free."""
    bins = math.ceil(side * math.sqrt(2)) + 1
    size = projectors.bytes_of(projectors.view_matrix(0.6, side, bins, tof_bins))
    angles = (np.pi * np.arange(views) / views)[:: math.ceil(2 * views * size / 2e9)]
    matrix = sparse.vstack([projectors.view_matrix(a, side, bins, tof_bins) for a in angles], "csr")
    transposed = matrix.T.tocsr()
    means = matrix @ heart_scan(3e5, 0, 1, False, side).truth.ravel()
    counts = np.random.default_rng(0).poisson(means * 3e6 / means.sum()).astype(np.float32)
    text = scanner_text(tof_bins, projectors.FIELD_CM / side, ", angles=theta")
    model, images = gramc.compile(f"input theta[view]\n{text}"), {}
    data = {"M": counts.reshape(len(angles), bins, *[tof_bins] * bool(tof_bins)), "theta": angles}

    def ours():
        images["ours"] = solved(model, data | {"y": side, "x": side}, method="em", sweeps=steps)

    def peer():
        image, sensitivity = np.ones(side**2, np.float32), transposed @ np.ones_like(counts)
        for _ in range(steps):
            image *= transposed @ (counts / (matrix @ image + np.float32(1e-9))) / sensitivity
        images["peer"] = image.reshape(side, side)

    ours()
    tracemalloc.start()
    ours()
    memory, stored = tracemalloc.get_traced_memory()[1], projectors.bytes_of(matrix)
    tracemalloc.stop()
    rounds = 1 if tof_bins else 3
    own, peers = np.min(
        [list(map(projectors.seconds, (ours, peer))) for _ in range(rounds)], axis=0
    )
    print(
        f"  {side}² {'TOF' if tof_bins else '   '} {len(angles):3} of {views:3} views: "
        f"{own:.3f} s against {peers:.3f}, {peers / own:.1f} times as fast; {memory / 1e6:.1f} MB "
        f"against {stored / 1e6:.0f}, 1/{stored / memory:.1f}; {nrmse(*images.values()):.1%} apart"
    )


def em():
    print("Targets for 50 steps of ML-EM: twice as fast, in 1/10 of one matrix's memory.")
    for tof_bins in (0, projectors.TOF_BINS):
        for side in (128, 256):
            for views in (96, 180):
                compare_em(side, views, tof_bins)


if __name__ == "__main__":
    for part in (heart, thorax, measured, subsets, em):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
