"""Whether the errors that chains claim are honest, on hard models whose answers are known.

`python tests/benchmarks/calibration.py FIRST STOP` runs a range of the discrete models alone. They
lie on cylinders, so a transfer matrix gives the truth, and the exact method is turned off.
"""

import itertools
import sys
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

import gramc

compiled = cache(gramc.compile)
COUNT, REAL_COUNT = 300, 72
HEAD = """
axis i periodic
input h[i, j, label]
field x[i, j] in {{0..{top}}}
energy h[i, j, x[i, j]]
measure share = mean(x[i, j] == 0)
"""
BONDS = """
input a[i, j]
input b[i, j]
energy a[i, j] * (x[i, j] != x[i+1, j]) + b[i, j] * (x[i, j] != x[i, j+1])
"""
PRODUCTS = "forbid x[i, j] * x[i+1, j] == {0}\nforbid x[i, j] * x[i, j+1] == {0}\n"


@dataclass
class Cylinder:
    name: str
    h: np.ndarray
    a: np.ndarray | None = None  # the cost of unequal neighbours around it
    b: np.ndarray | None = None  # and along it
    forbidden: int | None = None  # a product of neighbours

    def solved(self, beta):
        """log Z and the marginals, by passing over the states of each ring."""
        width, length, labels = self.h.shape
        rings = np.array(list(itertools.product(range(labels), repeat=width)))
        a, b = (np.zeros((width, length)) if w is None else beta * w for w in (self.a, self.b))
        turned, left, right = np.roll(rings, -1, 1), rings[:, None], rings[None]
        own = -beta * self.h[np.arange(width), :, rings].sum(axis=1) - (rings != turned) @ a
        own[(rings * turned == self.forbidden).any(axis=1)] = -np.inf
        steps = -((left != right) @ b)
        steps[(left * right == self.forbidden).any(axis=2)] = -np.inf
        before, after = np.zeros((2, *own.shape))
        for j, k in zip(range(length - 1), range(length - 1, 0, -1), strict=True):
            before[:, j + 1] = special.logsumexp((before + own)[:, j, None] + steps[..., j], 0)
            after[:, k - 1] = special.logsumexp((after + own)[:, k] + steps[..., k - 1], 1)
        logs = before + own + after
        chances = np.einsum("rj,ril->ijl", special.softmax(logs, 0), np.eye(labels)[rings])
        return special.logsumexp(logs[:, 0]), chances

    def errors(self, seed, **options):
        """The largest distance of any probability or measure from its truth, in claimed errors."""
        text, data = HEAD.format(top=self.h.shape[2] - 1), {"h": self.h}
        if self.a is not None:
            text, data = text + BONDS, data | {"a": self.a, "b": self.b}
        if self.forbidden is not None:
            text += PRODUCTS.format(self.forbidden)
        options = {"method": "gibbs", "threads": 1} | options
        self.result = result = compiled(text).mean(data, seed=seed, **options)
        chances = self.solved(1)[1]
        energy = (self.solved(1 - 1e-5)[0] - self.solved(1 + 1e-5)[0]) / 2e-5
        truth = {"energy": energy, "share": chances[..., 0].mean()}
        found = [np.abs(result.probabilities["x"] - chances).max() / result.diagnostics["error"]]
        for name, value in truth.items():
            found.append(abs(result.measures[name].value - value) / result.measures[name].error)
        return float(max(found))


def case(seed):
    random = np.random.default_rng(seed)
    labels = 2 + seed // 6 % 2
    shape = (6, 8) if labels == 2 else (4, 8)
    strength, noise = random.uniform(1.5, 5), random.normal(size=(*shape, labels))
    even, bonds = np.full(shape, strength), (2, *shape)
    match seed % 6:
        case 0:
            return Cylinder("glass", 0 * noise, *strength * random.choice([-1, 1], bonds))
        case 1:
            return Cylinder("glass in a field", 0.5 * noise, *strength * random.normal(size=bonds))
        case 2:
            return Cylinder("nearly equal phases", 0 * noise + 0.02 * noise[0, 0], even, even)
        case 3:
            return Cylinder("weak data", random.uniform(0.05, 0.6) * noise, even, even)
        case 4:
            return Cylinder("antiferromagnet", 0.15 * noise, -even, -even)
    # Hard squares; or two species that may not touch.
    crowded = 0.1 * noise - strength * (np.arange(labels) > 0)
    return Cylinder("hard rules", crowded, forbidden=labels - 1)


def outcomes(cases):
    """For each numbered case: its kind, its distance or None, its method, and its seconds."""
    for seed, each in cases:
        began = time.process_time()
        try:
            found = each.errors(seed), each.result.method
        except gramc.NotConverged:
            found = None, "NotConverged"
        yield each.name.rstrip("0123456789 "), *found, time.process_time() - began


def calibration(asked):
    from benchmarks import real_models
    from benchmarks.measure import Figure, Table

    discrete = ((seed, case(seed)) for seed in range(COUNT))
    found = list(outcomes(itertools.chain(discrete, enumerate(real_models.cases(REAL_COUNT)))))
    rows = []
    for name in [*dict.fromkeys(each[0] for each in found), "all"]:
        own = [each for each in found if name in (each[0], "all")]
        distances = [each[1] for each in own if each[1] is not None]
        refused = 100 * (1 - len(distances) / len(own))
        rows.append(
            {
                "models": name,
                "count": len(own),
                "worst, in claimed errors": Figure(max(distances, default=0), most=5),
                "% NotConverged": Figure(refused, most=3 if name == "all" else None),
                "methods": ", ".join(f"{n} {m}" for m, n in Counter(e[2] for e in own).items()),
                "seconds each": float(np.median([each[3] for each in own])),
            }
        )
    yield Table("Answers of `mean` by chains, beside the truth:", rows)


GLASS = """
axis i = 6 periodic, j = 6 periodic, k = 6 periodic
input J[i, j, k, bond]
field s[i, j, k] in {-1, 1}
energy -J[i, j, k, 0] * s[i, j, k] * s[i+1, j, k]
energy -J[i, j, k, 1] * s[i, j, k] * s[i, j+1, k]
energy -J[i, j, k, 2] * s[i, j, k] * s[i, j, k+1]
"""


def cold_glass(asked):
    from benchmarks.measure import Figure, Table, timed

    def energy(instance, seed):
        data = {"J": np.random.default_rng(instance).choice([-1, 1], (6, 6, 6, 3)) / 0.7}
        return compiled(GLASS).mean(data, seed=seed, threads=1).measures["energy"]

    energy(0, 0)
    rows = []
    for instance in range(3):
        seconds, found = zip(
            *(timed(lambda n=instance, s=s: energy(n, s)) for s in range(4)), strict=True
        )
        values = 0.7 * np.array([(each.value, each.error) for each in found]) / 216
        rows.append(
            {
                "instance": instance,
                "energy a site": f"{values[:, 0].mean():.5f}",
                "claimed error": f"{values[:, 1].mean():.5f}",
                "spread of 4 seeds": f"{values[:, 0].std(ddof=1):.5f}",
                "seconds": Figure(float(np.median(seconds)), most=5),
            }
        )
    yield Table("The mean energy of a 6³ ±J glass at T = 0.7, by default:", rows)


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:]))
    for seed, outcome in zip(seeds, outcomes((seed, case(seed)) for seed in seeds), strict=True):
        print(seed, *outcome, sep="\t", flush=True)
