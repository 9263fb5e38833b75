"""Made-up data for the models of `untuned`. Each function gives the data and their truth."""

import numpy as np
from scipy import ndimage

from benchmarks.jobs import load, regions

WELLS = 10.0  # the side of the square between the boreholes
ALLOY = {"near": -0.3, "diagonal": 0.1, "crowd": -0.2, "potential": 0.6}
FLOW, JOSTLE, FRAMES = np.array([1.5, -0.7]), 0.3, 20


def smooth_noise(shape, width, random):
    field = ndimage.gaussian_filter(random.normal(size=shape), width)
    return (field - field.mean()) / field.std()


def travel_times(image, source, receiver):
    """By the midpoint rule on the bilinear image."""
    along = ((np.arange(400) + 0.5) / 400)[:, None, None]
    places = (source + along * (receiver - source)) / WELLS * image.shape
    places = np.moveaxis(places + (np.array(image.shape) - 1) / 2, -1, 0)
    mean = ndimage.map_coordinates(image, places, order=1, mode="nearest").mean(axis=0)
    return mean * np.linalg.norm(receiver - source, axis=1)


def crosswell(shape, random):
    """The boreholes run through the middles of the first and last columns."""
    slowness = 1 + 0.1 * smooth_noise(shape, (shape[0] / 16, shape[1] / 4), random)
    depths = np.linspace(-0.45, 0.45, shape[0]) * WELLS
    source, receiver = (
        np.column_stack([each.ravel(), np.full(each.size, side * (1 - 1 / shape[1]) * WELLS / 2)])
        for each, side in zip(np.meshgrid(depths, depths), (-1, 1), strict=True)
    )
    time = random.normal(travel_times(slowness, source, receiver), 0.02)
    data = {"source": source, "receiver": receiver, "time": time, "cell": WELLS / np.array(shape)}
    return data | {"depth": shape[0], "across": shape[1]}, slowness


def lifetimes(shape, random):
    kind = random.choice(3, 2 * shape[0], p=[0.5, 0.4, 0.1])
    decays = random.exponential(np.take([0.8, 4, 1], kind))
    arrival = np.where(kind == 2, random.uniform(0, 25, len(kind)), decays)
    return {"arrival": arrival[arrival < 25][: shape[0]]}, None


def baseline(shape, random):
    level = smooth_noise(shape, 25, random)
    y = level + 0.2 * random.standard_t(3, shape)
    return {"y": np.where(smooth_noise(shape, 4, random) > 1.8, np.nan, y)}, level


def alloy(shape, random):
    sizes, seed = {"i": shape[0], "j": shape[1]}, int(random.integers(2**31))
    return {"s": load("alloy").sample(sizes | ALLOY, seed=seed, sweeps=200)["s"][0]}, ALLOY


def textures(shape, random):
    truth = regions(shape, 3, random, 14)
    looks = [np.zeros(shape), np.ones(shape), 0.5 + 1.5 * smooth_noise(shape, 1, random)]
    strokes = np.indices(shape)[0] % 16 == 5
    image = random.normal(np.choose(truth, looks), 0.5)
    return {"N": image, "C": np.where(strokes, truth, np.nan)}, truth


def voids(shape, random):
    truth = smooth_noise(shape, (1.5, 3, 3), random) > 1.2
    return {"N": random.negative_binomial(6, 6 / (6 + np.where(truth, 14, 40)))}, truth


def drifters(shape, random):
    """The truth is each dot's successor."""
    beads = shape[0] // FRAMES
    steps = random.normal(FLOW, JOSTLE, (beads, FRAMES, 2))
    paths = random.uniform(0, 5 * beads**0.5, (beads, 1, 2)) + steps.cumsum(axis=1)
    bead, frame = np.nonzero(random.random((beads, FRAMES)) > 0.07)
    following = np.append(np.where(np.diff(bead) == 0, np.arange(1, len(bead)), -1), -1)
    return {"dots": paths[bead, frame], "frame": frame}, following


def cables(shape, random):
    """The truth is each dot's cable, or -1."""
    count, each = max(2, shape[0] // 130), 120
    side = 30 * count ** (1 / 3)
    heading, sag = (random.normal(size=(count, 1, 3)) for _ in range(2))
    heading /= np.linalg.norm(heading, axis=-1, keepdims=True)
    along = random.uniform(-15, 15, (count, each, 1))
    axes = random.uniform(0, side, (count, 1, 3)) + along * heading + 0.006 * along**2 * sag
    stray = random.uniform(0, side, (10 * count, 3))
    dots = np.concatenate([random.normal(axes, 0.25).reshape(-1, 3), stray])
    return {"dots": dots}, np.append(np.repeat(np.arange(count), each), np.full(len(stray), -1))


def floes(shape, random):
    truth = np.digitize(smooth_noise(shape, 9, random), [-0.3, 0.4])
    return {"y": random.laplace(truth, 0.6)}, truth


def thin_film(shape, _):
    return {"i": shape[1], "j": shape[2]}, None
