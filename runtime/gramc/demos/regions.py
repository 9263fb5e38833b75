"""Made-up tissue and a noisy classifier's view of it, put right by the bundled rules.

In comes a seed. Out come a picture and the figures that were measured.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

import gramc
from gramc.backend.arrays import Array
from gramc.demos import Demo
from gramc.pictures.panels import grey_panel, label_panel, probability_panel, side_by_side

SIDE = 200


def layered(random: np.random.Generator) -> Array:
    def wave(height: float) -> Array:
        phases = np.linspace(0, 2 * np.pi, SIDE)[:, None] * [1, 2, 3] + random.uniform(0, 7, 3)
        return np.asarray(np.sin(phases) @ [0.6, 0.25, 0.15] * height)

    borders = np.cumsum([70 + wave(30), 7 + wave(3), 50 + wave(20)], axis=0)
    return np.asarray((np.arange(SIDE)[:, None, None] >= borders.T).sum(axis=-1))


def discs(random: np.random.Generator, radii: tuple[float, float], tries: int) -> Array:
    """Each pixel's distance from the centre of its disc, in radii; infinite outside all discs."""
    grid, depth = np.indices((SIDE, SIDE)), np.full((SIDE, SIDE), np.inf)
    for _ in range(tries):
        distance = np.hypot(*(grid - random.uniform(0, SIDE, (2, 1, 1)))) / random.uniform(*radii)
        if np.isinf(depth[distance < 1.1]).all():
            depth[distance < 1] = distance[distance < 1]
    return depth


def fibres(random: np.random.Generator) -> Array:
    depth = discs(random, (10, 26), 400)
    return np.asarray((depth < 1) * 1 + (depth < 0.65))


def classified(name: str, make: Callable[[np.random.Generator], Array], seed: int) -> Demo:
    """A noisy classifier's probabilities, put right by the rules of anatomy."""
    random, model = np.random.default_rng(seed), gramc.load(name)
    truth, symbols = make(random), model.symbols_of("C")
    # Each class has a score of its own with unit noise, and these are their true probabilities.
    signal = 1.4
    scores = signal * np.eye(len(symbols))[truth] + random.normal(size=(*truth.shape, len(symbols)))
    p = np.exp(signal * scores)
    p /= p.sum(axis=-1, keepdims=True)
    found = model.map({"p": p}, seed=seed)["C"]
    panels = [
        label_panel("truth", truth, symbols),
        probability_panel("a classifier's probabilities", p, symbols),
        label_panel(f"gramc run {name}", found, symbols),
    ]
    errors = {"classifier's pixel error": p.argmax(axis=-1), "pixel error": found}
    return Demo(
        side_by_side(panels), {what: float((each != truth).mean()) for what, each in errors.items()}
    )


def nuclei(seed: int) -> Demo:
    """Discs from a few photons a pixel, with both rates fitted."""
    random, model = np.random.default_rng(seed), gramc.load("nuclei")
    truth, symbols = np.isfinite(discs(random, (7, 16), 60)) * 1, model.symbols_of("C")
    counts = random.poisson(np.where(truth, 3.0, 1.0))
    result = model.map({"N": counts}, seed=seed)
    panels = [
        label_panel("truth", truth, symbols),
        grey_panel("counts, at rates 1 and 3", counts),
        label_panel("gramc run nuclei", result["C"], symbols),
    ]
    fitted = zip(symbols, result.params["mu"], strict=True)
    rates = {f"fitted rate of {symbol}": float(rate) for symbol, rate in fitted}
    return Demo(
        side_by_side(panels), {"pixel error": float((result["C"] != truth).mean()), **rates}
    )


DEMOS: dict[str, Callable[[int], Demo]] = {
    "nuclei": nuclei,
    "layers": partial(classified, "layers", layered),
    "axons": partial(classified, "axons", fibres),
}
