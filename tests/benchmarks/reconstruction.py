"""How good reconstructions are, through `model.map` on one thread.

Weights are tuned on seed 0 and reported on others. ML-EM is tuned anew for each seed that is
reported, against the truth itself, which can only favour it.
"""

import numpy as np
from scipy import ndimage, stats

import gramc
from benchmarks.measure import Figure, Table
from gramc.demos.phantoms import coarsened
from gramc.demos.tomography import heart_scan, nrmse
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc.operators import make_operator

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


def heart_rows(total, targets):
    scans = [heart_scan(total, seed) for seed in SEEDS]
    pet, sigmas = gramc.load("pet"), np.arange(13) / 5
    plain = [
        best_em(pet, {"M": scan.counts}, lambda image, t=scan.truth: nrmse(image, t), sigmas)[0]
        for scan in scans
    ]
    blank = dict.fromkeys(["Against ML-EM, best seed", "Worst seed", "Peak over the truth's"])
    yield {"Model": "Filtered ML-EM", "NRMSE": np.mean(plain), **blank}
    for name in ("pet_good", "pet_marr", "pet_rdp", "pet_edges", "pet"):
        pairs = [(solved(gramc.load(name), {"M": scan.counts}), scan.truth) for scan in scans]
        errors = np.array([nrmse(*pair) for pair in pairs], float)
        changes = errors / plain - 1
        yield {
            "Model": name,
            "NRMSE": errors.mean(),
            "Against ML-EM, best seed": Figure(changes.min(), "+.1%"),
            "Worst seed": Figure(changes.max(), "+.1%", most=targets.get(name)),
            "Peak over the truth's": max(image.max() / truth.max() for image, truth in pairs),
        }


def heart(_):
    targets = {"pet_good": 0.02, "pet_edges": -0.12, "pet": -0.18}
    for total, held_to in ((300_000, targets), (100_000, {})):
        yield Table(
            f"A made-up heart of {total:,} counts, over three seeds, beside ML-EM at its best "
            "stopping point and best Gaussian filter.",
            heart_rows(total, held_to),
        )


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


def thorax_rows(folder):
    fine, density = (read(Request(folder / f"{n}_g1.hv")).array[:, 1:, 1:] for n in ("FDG", "CTAC"))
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
    plain, steps, sigmas = best_em(
        gramc.compile(STACK), second, lambda image: nrmse(image, truth), filters
    )
    yield {"Method": "Filtered ML-EM", "Tuned to": f"{steps} steps, {sigmas}", "NRMSE": plain}
    for name, (prior, weights) in STACK_PRIORS.items():
        model = gramc.compile(STACK + prior)
        weight = min(weights, key=lambda w: nrmse(solved(model, first | {"weight": w}), truth))
        error = nrmse(solved(model, second | {"weight": weight}), truth)
        yield {"Method": name, "Tuned to": f"weight {weight}", "NRMSE": error}


def thorax(asked):
    yield Table(
        "A stack of planes with attenuation and 300,000 counts each, under priors on three axes. "
        "It is simulated at the phantom's own 3.1 mm, and reconstructed at twice that.",
        thorax_rows(asked.data / "pet"),
    )


def measured(asked):
    scan, model = np.load(asked.data / "pet" / "mmr_2d.npz"), gramc.load("pet_tv")
    half = np.random.default_rng(0).binomial(scan["prompts"], 0.5)
    data = {"M": half, "delayeds": scan["delayeds"] / 2, "efficiency": scan["live"]}
    data |= {"theta": scan["angles"], "s": scan["s_cm"]}

    def loss(image):
        lets = model.score(data | {"activity": image}, threads=1)
        means = (lets["lines"] + lets["background"])[scan["live"]]
        return -stats.poisson.logpmf((scan["prompts"] - half)[scan["live"]], means).sum()

    plain, steps, sigma = best_em(model, data, loss, (0, 1, 1.5, 2, 2.5, 3, 4))
    chosen = model.map(data, choose={"weight": [1, 2, 4, 8]}, seed=0, threads=1)
    losses = {
        f"ML-EM, {steps} steps and a filter of {sigma}": plain,
        "pet_tv at its default weight": loss(solved(model, data)),
        f"pet_tv at the chosen weight {chosen.params['weight']}": loss(chosen["activity"]),
    }
    yield Table(
        "A measured scan, split at random. One half is reconstructed, and predicts the other.",
        [{"Method": name, "Log likelihood": Figure(-n, ",.1f")} for name, n in losses.items()],
    )


def scanner_text(timed, pixel, settings=""):
    axes, call = ("view, bin, tof", "tof_radon") if timed else ("view, bin", "radon")
    timing = ", tof_width=2.0, tof_fwhm=7.5" * bool(timed)
    return f"""
        field activity[y, x] in nonnegative
        let lines[{axes}] = {call}(activity, pixel={pixel}{timing}{settings})
        observe M[{axes}] ~ Poisson(lines[{axes}])
    """


def subset_rows():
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
            yield {
                "Prior": name + ", TOF" * timed,
                "Projections": Figure(work, most=12),
                "Away within 12": Figure(first, ".1%"),
            }


def subsets(_):
    yield Table("Projections to come within 1% RMS of the limit, with 96 views.", subset_rows())
