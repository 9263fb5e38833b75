"""Made-up scans of a heart, reconstructed by the bundled models; and a blurred image of it.

In comes a seed. Out come a picture and the figures that were measured.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

import gramc
from gramc.backend.arrays import Array
from gramc.demos import Demo
from gramc.demos.phantoms import (
    FIELD_OF_VIEW,
    HEART,
    HEART_MR,
    HEART_MU,
    Ellipse,
    coarsened,
    painted,
)
from gramc.operators import make_operator
from gramc.pictures.panels import PALETTE, SIDE, Panel, grey_panel, side_by_side
from gramc.result import Result

PIXELS, FINER = 128, 4  # scans are simulated on a finer grid than they are reconstructed on
TIME_OF_FLIGHT = {"fwhm": 1.0, "tof_width": 2.0, "tof_fwhm": 7.5}
EM_SWEEPS = 200
EDGE_MARKS: dict[str, Any] = {"across": np.s_[:, -1], "down": np.s_[-1, :], "border": (-1, -1)}


@dataclass(frozen=True)
class Scan:
    truth: Array
    counts: Array


def heart_scan(
    total: float,
    seed: int,
    views: int = 16,
    timed: bool = True,
    side: int = PIXELS,
    lesions: tuple[Ellipse, ...] = (),
    attenuated: bool = False,
) -> Scan:
    fine, bins = painted(HEART + lesions, FINER * side), 133 * side // PIXELS
    sizes = {"pixel": FIELD_OF_VIEW / len(fine), "width": FIELD_OF_VIEW / side}
    untimed = partial(make_operator, "radon", sizes, fine.shape, (views, bins))
    if timed:
        scanner = make_operator("tof_radon", sizes | TIME_OF_FLIGHT, fine.shape, (views, bins, 25))
    else:
        scanner = untimed()
    means = scanner.forward(fine)
    if attenuated:
        means = (means.T * np.exp(-untimed().forward(painted(HEART_MU, len(fine)))).T).T
    dose = total / means.sum()
    return Scan(dose * coarsened(fine, FINER), np.random.default_rng(seed).poisson(dose * means))


def heart_anatomy(seed: int, side: int = PIXELS) -> dict[str, Array]:
    """A noisy MR image and a map of attenuation, as `pet_anatomy` takes them."""
    mr, mu = (coarsened(painted(each, FINER * side), FINER) for each in (HEART_MR, HEART_MU))
    return {"anatomy": np.random.default_rng(seed).normal(mr, 0.05), "mu": mu}


def labelled_rightly(result: Result, truth: Array) -> float:
    """The share of the body whose label has the level that is nearest to its true activity."""
    nearest = np.abs(np.sqrt(truth)[..., None] - np.sqrt(result["level"])).argmin(axis=-1)
    return float(np.mean((result["C"] == nearest)[truth > 0]))


def nrmse(image: Array, truth: Array) -> float:
    return float(np.sqrt(np.sum((image - truth) ** 2) / np.sum(truth**2)))


def _panel(title: str, image: Array, truth: Array, result: Result | None = None) -> Panel:
    """An image on the truth's scale, so that panels can be compared, with any edge sites."""
    white, zoom = 1.2 * truth.max(), SIDE // len(image)
    levels = (np.clip(image / white, 0, 1) ** 0.7 * 255).astype(np.uint8)
    pixels = np.repeat(levels.repeat(zoom, 0).repeat(zoom, 1)[..., None], 3, axis=-1)
    for name, place in EDGE_MARKS.items():
        if result and name in result:
            mark = np.zeros((zoom, zoom))
            mark[place] = 1
            pixels[np.kron(result[name], mark) > 0] = PALETTE[1]
    error = "" if image is truth else f": NRMSE {nrmse(image, truth):.3f}"
    return Panel(title + error, Image.fromarray(pixels))


def _plain_em(name: str, data: dict[str, Array]) -> Array:
    return gramc.load(name).run("map", data, method="em", sweeps=EM_SWEEPS)["activity"]


def _compared(name: str, data: dict[str, Array], truth: Array, measured: Panel) -> Demo:
    plain, result = _plain_em(name, data), gramc.load(name).map(data)
    panels = [
        _panel("truth", truth, truth),
        measured,
        _panel("ML-EM", plain, truth),
        _panel(name, result["activity"], truth, result),
    ]
    errors = {"NRMSE of ML-EM": nrmse(plain, truth), "NRMSE": nrmse(result["activity"], truth)}
    return Demo(side_by_side(panels, 2, f"300,000 counts; ML-EM ran {EM_SWEEPS} steps"), errors)


def timed_scan(name: str, seed: int) -> Demo:
    scan = heart_scan(3e5, seed)
    view = grey_panel("one of 16 views", scan.counts[0].T[::-1].repeat(5, axis=0))
    return _compared(name, {"M": scan.counts}, scan.truth, view)


def anatomy(seed: int) -> Demo:
    scan, beside = heart_scan(3e5, seed, attenuated=True), heart_anatomy(seed)
    model, data = gramc.load("pet_anatomy"), {"M": scan.counts} | beside
    plain, guided = (model.map(data | {"trust": trust})["activity"] for trust in (0, 0.99))
    panels = [
        _panel("truth", scan.truth, scan.truth),
        grey_panel("anatomy, which lacks the infarct", beside["anatomy"]),
        _panel("without it", plain, scan.truth),
        _panel("pet_anatomy", guided, scan.truth),
    ]
    errors = {"NRMSE without it": nrmse(plain, scan.truth), "NRMSE": nrmse(guided, scan.truth)}
    return Demo(side_by_side(panels, 2, "300,000 counts, through attenuation"), errors)


def regions(seed: int) -> Demo:
    scan = heart_scan(3e5, seed)
    result = gramc.load("pet_regions").map({"M": scan.counts})
    image = result["activity"]
    panels = [
        _panel("truth", scan.truth, scan.truth),
        _panel("pet_regions", image, scan.truth),
        _panel("each region at its level", result["level"][result["C"]], scan.truth),
        _panel("edge sites", image, scan.truth, result),
    ]
    measured = {"NRMSE": nrmse(image, scan.truth)}
    measured["share of the body labelled rightly"] = labelled_rightly(result, scan.truth)
    return Demo(side_by_side(panels, 2, "300,000 counts"), measured)


def sinogram(seed: int) -> Demo:
    scan = heart_scan(3e5, seed, views=96, timed=False)
    views, bins = scan.counts.shape
    data = {
        "M": scan.counts,
        "theta": np.pi * np.arange(views) / views,
        "s": (np.arange(bins) - (bins - 1) / 2) * FIELD_OF_VIEW / PIXELS,
    }
    return _compared("pet_tv", data, scan.truth, grey_panel("sinogram", scan.counts))


def deblur(seed: int) -> Demo:
    model, truth = gramc.load("deblur"), 20 * coarsened(painted(HEART, FINER * PIXELS), FINER)
    counts = model.simulate({"light": truth}, seed=seed)["N"]
    light = model.map({"N": counts})["light"]
    shown = {"truth": truth, "counts": counts, "deblurred": light}
    panels = [_panel(title, image, truth) for title, image in shown.items()]
    errors = {"NRMSE of the counts": nrmse(counts, truth), "NRMSE": nrmse(light, truth)}
    return Demo(side_by_side(panels), errors)


def figures(seed: int) -> Demo:
    """Figure 3 of Miller et al. is the first column, and their figure 4 the next three."""
    panels, errors = [], {}
    titles = {
        "pet_good": "Good's roughness",
        "pet_marr": "Marr-Hildreth",
        "pet_edges": "edge sites",
    }
    for thousands in (100, 300):
        scan = heart_scan(1e3 * thousands, seed)
        data = {"M": scan.counts}
        results = {title: gramc.load(name).map(data) for name, title in titles.items()}
        images = {"ML-EM": _plain_em("pet", data)} | {t: r["activity"] for t, r in results.items()}
        panels.append(_panel(f"the phantom, for {thousands}K counts", scan.truth, scan.truth))
        for title, image in images.items():
            panels.append(_panel(title, image, scan.truth, results.get(title)))
            errors[f"NRMSE of {title} at {thousands}K"] = nrmse(image, scan.truth)
    caption = "16 time-of-flight views, with widths of 7.5 cm and 1.0 cm. Edge sites are yellow."
    return Demo(side_by_side(panels, 5, caption), errors)


_TIMED = ("pet", "pet_good", "pet_marr", "pet_edges", "pet_rdp")
DEMOS: dict[str, Callable[[int], Demo]] = {
    **{name: partial(timed_scan, name) for name in _TIMED},
    "pet_anatomy": anatomy,
    "pet_regions": regions,
    "pet_tv": sinogram,
    "deblur": deblur,
    "figures-3-4": figures,
}
