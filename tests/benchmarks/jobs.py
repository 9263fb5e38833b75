"""Jobs for the models in models/, which nothing was tuned to, and the data that they are given."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import gramc

MODELS = Path(__file__).parent / "models"


def place_of(name):
    """What `gramc.load` takes for a fresh or a bundled model."""
    path = MODELS / f"{name}.gram"
    return path if path.exists() else name


@cache
def load(name):
    return gramc.load(place_of(name))


def regions(shape, labels, random, width=6):
    """At each site, which of some smooth surfaces is highest."""
    surfaces = [gaussian_filter(random.normal(size=shape), width) for _ in range(labels)]
    return np.argmax(surfaces, axis=0)


# Each of these makes a job's data from its shape and a generator.


def sizes(shape, _):
    return dict(zip("ij" if len(shape) == 2 else "t", shape, strict=True))


def scattered(name, spread=1):
    return lambda shape, random: {name: random.normal(0, spread, shape)}


def noisy(labels, noise, width=6):
    return lambda shape, random: {"y": random.normal(regions(shape, labels, random, width), noise)}


def counted(rates, width=6):
    def make(shape, random):
        return {"N": random.poisson(np.take(rates, regions(shape, len(rates), random, width)))}

    return make


def labelled(shape, random):
    truth = regions(shape, 12, random)
    return {"C": truth, "y": random.normal(truth, 0.7)}


def shaded(shape, random):
    light = (1 + regions(shape, 3, random)) * (1 - 0.4 * regions(shape, 2, random, 15))
    return {"y": random.normal(light, 0.25)}


def pulsed(shape, random):
    return {"y": random.normal(random.random(shape) < 0.15, 0.5)}


def surface(shape, random):
    return {"f": regions(shape, 4, random).astype(float)}


def scored_surface(shape, random):
    truth = surface(shape, random)
    return truth | {"y": random.normal(truth["f"], 0.3)}


def field_of_dots(shape, _):
    return {"n": shape[0], "box": 2 * math.sqrt(shape[0])}


def grouped_dots(shape, random):
    scene = field_of_dots(shape, random)
    drawn = load("footprints").simulate(scene, seed=int(random.integers(2**31)))
    return {"dots": drawn["dots"], "next": drawn["next"], "box": scene["box"]}


def dots(shape, random):
    return {name: value for name, value in grouped_dots(shape, random).items() if name != "next"}


@dataclass(frozen=True, eq=False)
class Job:
    model: str
    task: str
    make: Callable
    shape: tuple[int, ...]
    options: dict = field(default_factory=dict)

    def __str__(self):
        settings = (f"{name}={value}" for name, value in self.options.items() if name != "draws")
        return " ".join([self.model, self.task, *settings])

    @property
    def draws(self):
        return self.options.get("draws", 1)

    @property
    def sites(self):
        return math.prod(self.shape) * self.draws

    @property
    def size(self):
        return "×".join(f"{n:,}" for n in self.shape) + f", {self.draws:,} draws" * (self.draws > 1)

    def data(self, seed=0):
        return self.make(self.shape, np.random.default_rng(seed))

    def call(self, data, threads=1):
        options = {"seed": 0, "threads": threads, **self.options}
        if self.task == "fit":
            return load(self.model).fit([data], **options)
        return load(self.model).run(self.task, data, **options)

    def arguments(self, data, folder):
        """Of the same call on the command line. Its arrays are saved in the folder."""
        words = ["fit"] if self.task == "fit" else ["run", "--task", self.task]
        words.append(place_of(self.model))
        for name, value in data.items():
            if isinstance(value, np.ndarray):
                np.save(path := Path(folder) / f"{name}.npy", value)
                words.append(f"{name}={path}")
            else:
                words.append(f"{name}={value}")
        return words + [f"--{name}={value}" for name, value in ({"seed": 0} | self.options).items()]


def pair(model, task, make, shapes, method=None, **options):
    """One job on a small input and on a large one."""
    options = ({"method": method} if method else {}) | options
    return tuple(Job(model, task, make, shape, options) for shape in shapes)


TORUS, ODD_TORUS = ((24, 24), (256, 256)), ((21, 33), (255, 261))
IMAGE, PATCH = ((37, 53), (389, 521)), ((19, 23), (101, 131))
SLAB = (19, 23, 3), (211, 307, 3)
LINE, SHORT_LINE = ((997,), (1_000_003,)), ((997,), (50_021,))
SCENE, SMALL_SCENE, FEW_DOTS = ((100,), (5000,)), ((50,), (500,)), ((4,), (7,))

# A job without `sweeps` stops by itself, as it does by default.
FRESH = [
    pair("three_state", "sample", scattered("h", 0.3), TORUS, "gibbs", sweeps=200),
    pair("plaquette", "sample", scattered("h", 0.3), TORUS, "gibbs", sweeps=200),
    pair("plaquette", "sample", scattered("h", 0.3), TORUS, "langevin", sweeps=200),
    pair("triangular", "sample", sizes, ODD_TORUS, "gibbs", sweeps=200),
    pair("triangular", "sample", sizes, ODD_TORUS),
    pair("triangular", "map", sizes, PATCH, "anneal"),
    pair("baxter_wu", "sample", sizes, ODD_TORUS, "gibbs", sweeps=200),
    pair("baxter_wu", "map", sizes, ((9, 12), (45, 51))),
    tuple(
        Job("tiny", "sample", sizes, (3, 3), {"method": "gibbs", "sweeps": 50, "draws": draws})
        for draws in (100, 100_000)
    ),
    tuple(Job("tiny", "sample", sizes, (3, 3), {"draws": draws}) for draws in (100, 100_000)),
    pair("land_cover", "map", noisy(12, 0.7), IMAGE, "trw"),
    pair("land_cover", "sample", noisy(12, 0.7), IMAGE, "gibbs", sweeps=50),
    pair("land_cover", "mean", noisy(12, 0.7), IMAGE, "meanfield", sweeps=20),
    pair("land_cover", "mean", noisy(12, 0.7), PATCH, "bp"),
    pair("land_cover", "simulate", sizes, IMAGE, sweeps=50),
    pair("land_cover", "score", labelled, IMAGE),
    pair("ink", "map", noisy(2, 0.8), IMAGE, "trw"),
    pair("ink", "map", noisy(2, 0.8), PATCH, "descent"),
    pair("ink", "mean", noisy(2, 0.8), PATCH, "gibbs"),
    pair("slab", "map", noisy(2, 0.8), SLAB, "trw"),
    pair("slab", "sample", noisy(2, 0.8), SLAB, "gibbs", sweeps=100),
    pair("shadows", "map", shaded, PATCH, "trw"),
    pair("shadows", "sample", shaded, IMAGE, "gibbs", sweeps=50),
    pair("grains", "fit", noisy(3, 0.6), PATCH),
    pair("kings", "sample", scattered("reward"), IMAGE, "gibbs", sweeps=100),
    pair("kings", "map", scattered("reward"), PATCH, "trw"),
    pair("colouring", "sample", sizes, PATCH, "gibbs", sweeps=50),
    pair("pores", "sample", sizes, PATCH),
    pair("pulses", "map", pulsed, SHORT_LINE, "exact"),
    pair("pulses", "mean", pulsed, SHORT_LINE, "exact"),
    pair("pulses", "sample", pulsed, SHORT_LINE, "exact"),
    pair("blinking", "fit", counted([2, 6, 10], 15), SHORT_LINE),
    pair("no_stops", "sample", sizes, LINE, "exact"),
    pair("no_stops", "sample", sizes, LINE, "chain"),
    pair("smear", "map", noisy(4, 0.3), IMAGE, "lbfgs"),
    pair("smear", "sample", noisy(4, 0.3), PATCH, "hamiltonian", sweeps=40),
    pair("smear", "sample", noisy(4, 0.3), PATCH, "langevin", sweeps=200),
    pair("smear", "mean", noisy(4, 0.3), PATCH, "hamiltonian", sweeps=40),
    pair("smear", "mean", noisy(4, 0.3), PATCH, "langevin", sweeps=100),
    pair("smear", "simulate", surface, IMAGE),
    pair("smear", "score", scored_surface, IMAGE),
    pair("haze", "simulate", sizes, PATCH, "hamiltonian", sweeps=40),
    pair("haze", "simulate", sizes, PATCH, "langevin", sweeps=200),
    pair("glow", "map", counted([3, 30]), IMAGE, "em", sweeps=30),
    pair("steps", "map", noisy(4, 0.3, 40), ((301,), (10_007,))),
    pair("footprints", "map", dots, SCENE, "bp"),
    pair("footprints", "mean", dots, SCENE, "bp"),
    pair("footprints", "sample", dots, SMALL_SCENE, "metropolis", sweeps=20),
    pair("footprints", "mean", dots, SMALL_SCENE, "metropolis", sweeps=20),
    pair("footprints", "map", dots, ((10,), (20,)), "meanfield"),
    pair("footprints", "mean", dots, ((10,), (20,)), "meanfield"),
    *(pair("footprints", task, dots, FEW_DOTS, "exact") for task in ("map", "mean", "sample")),
    pair("footprints", "simulate", field_of_dots, SCENE),
    pair("footprints", "score", grouped_dots, SCENE),
]
