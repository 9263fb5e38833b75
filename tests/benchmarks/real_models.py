"""Hard real and mixed models whose means are known, for the calibration study.

`python tests/benchmarks/real_models.py [COUNT]` runs them alone. Every model is in odd units, and
its wells lie at products of params, so that no number in the file says where they are.
"""

import itertools
import sys
import time
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special, stats

import gramc

compiled = cache(gramc.compile)


@dataclass
class RealCase:
    name: str
    text: str
    data: dict
    truth: dict  # of each measure

    def errors(self, seed, **options):
        """The largest distance of a measure from its truth, in claimed errors."""
        self.result = compiled(self.text).mean(self.data, seed=seed, threads=1, **options)
        found = ((self.result.measures[name], truth) for name, truth in self.truth.items())
        return max(float(np.max(np.abs(m.value - truth) / m.error)) for m, truth in found)


def units(random):
    unit = 10 ** random.uniform(-7, 7)
    return {"unit": unit, "level": unit * random.choice([0, 30, -1e4])}


SCALED = """
param unit = 1
param level = 0
field x[t] in real
let u[t] = (x[t] - level) / unit
measure place[t] = u[t]
"""


def far_wells(random):
    """Three wells of unequal width and weight at each site. Between them, exp underflows."""
    sites = random.choice([1, 1, 3, 30])
    centres = np.array([0, 1, -1]) * random.uniform(8, 60, 3)
    widths, weights = 10 ** random.uniform(-1, 0.3, 3), random.dirichlet([2, 2, 2])
    bells = (f"w[{k}] / s[{k}] * exp(-((u[t] - c[{k}]) / s[{k}])^2 / 2)" for k in range(3))
    text = SCALED + "".join(f"param {name} = [1, 1, 1]\n" for name in "csw")
    text += f"energy -log({' + '.join(bells)})\nmeasure square[t] = u[t]^2"
    data = units(random) | {"t": sites, "c": centres, "s": widths, "w": weights}
    data["level"] = 0  # the first search must find a finite energy
    return text, data, {"place": weights @ centres, "square": weights @ (centres**2 + widths**2)}


def spike_in_a_slab(random):
    width, weight = 10 ** random.uniform(-3, -1.5), random.uniform(0.2, 0.8)
    text = SCALED + "param s = 1\nparam w = 1\nmeasure square[t] = u[t]^2\n"
    text += "energy -log(w / s * exp(-(u[t] / s)^2 / 2) + (1 - w) * exp(-u[t]^2 / 2))"
    data = units(random) | {"t": random.choice([1, 4]), "s": width, "w": weight, "level": 0}
    return text, data, {"place": 0, "square": weight * width**2 + 1 - weight}


def wells_of_whole_fields(random):
    """Two Gaussians in many dimensions, joined by a sum."""
    sites = random.choice([2, 6, 20])
    centre, width = random.normal(0, 12, sites), random.uniform(0.4, 1)
    weight = random.uniform(0.1, 0.9)
    text = SCALED + "input c[t]\nparam s = 1\nparam cost = 0\n"
    text += "energy min(sum(u[t]^2) / 2, sum(((u[t] - c[t]) / s)^2) / 2 + cost)"
    centre *= max(1, 20 / np.linalg.norm(centre))
    cost = sites * np.log(width) - special.logit(weight)
    return text, units(random) | {"c": centre, "s": width, "cost": cost}, {"place": weight * centre}


def chain_marginals(local, bond):
    """[site, state] of a chain with the weights `local` [site, state] and `bond` [state, state]."""
    forward, backward = np.ones((2, *local.shape))
    for site in range(1, len(local)):
        for messages, to, source in ((forward, site, site - 1), (backward, -site - 1, -site)):
            messages[to] = (messages[source] * local[source]) @ bond
            messages[to] /= messages[to].sum()
    joint = forward * backward * local
    return joint / joint.sum(axis=1, keepdims=True)


def double_well_chain(random):
    """By a transfer operator on a grid of values."""
    sites, height = random.choice([4, 16, 48]), random.choice([3, 10, 40])
    stiffness, tilts = random.choice([0.2, 1.5, 8]), random.normal(0, sites**-0.5, sites)
    text = SCALED + "param h = 1\nparam k = 1\ninput tilt[t]\n"
    text += "energy h * (u[t]^2 - 1)^2 + tilt[t] * u[t] + k * (u[t+1] - u[t])^2\n"
    text += "measure square[t] = u[t]^2"
    grid = np.linspace(-2.5, 2.5, 401)
    local = np.exp(-height * (grid**2 - 1) ** 2 - tilts[:, None] * grid)
    chances = chain_marginals(local, np.exp(-stiffness * np.subtract.outer(grid, grid) ** 2))
    data = units(random) | {"h": height, "k": stiffness, "tilt": tilts}
    return text, data, {"place": chances @ grid, "square": chances @ grid**2}


def labelled_wells(random):
    """A chain of labels, each with a far well of its own width, under weak data."""
    sites, symbols = random.choice([1, 5, 60]), random.choice([2, 3])
    centres, widths = 20.0 * np.arange(symbols), 10 ** random.uniform(-1, 0.3, symbols)
    coupling, noise = random.choice([0, 1, 4]), 10 * symbols * max(1, sites**0.5 / 2)
    y = random.normal(centres.mean(), 5, sites)
    text = SCALED + f"param c = zeros({symbols})\nparam s = ones({symbols})\n"
    text += f"param j = 0\nparam noise = 1\nfield z[t] in {{0..{symbols - 1}}}\n"
    text += "energy ((u[t] - c[z[t]]) / s[z[t]])^2 / 2 + log(s[z[t]]) + j * (z[t] != z[t+1])\n"
    text += "observe y[t] ~ Normal(u[t], noise)\nmeasure label[t] = z[t]"
    local = stats.norm.pdf(y[:, None], centres, np.hypot(widths, noise))
    chances = chain_marginals(local, np.exp(-coupling * (1 - np.eye(symbols))))
    means = centres + (y[:, None] - centres) * widths**2 / (widths**2 + noise**2)
    data = units(random) | {"c": centres, "s": widths, "j": coupling, "noise": noise, "y": y}
    return text, data, {"label": chances @ np.arange(symbols), "place": (chances * means).sum(1)}


def shared_label(random):
    """One label sets the level, the width and the smoothness of a whole Gaussian field."""
    sites, weight = random.choice([3, 20, 100]), random.uniform(0.1, 0.9)
    centres, holds = np.array([0, random.choice([0, 15])]), 10 ** random.uniform(-1, 1, 2)
    stiffness, y = 10 ** random.uniform(-1, 1, 2), random.normal(7, 5, sites)
    differences, means, logs = np.diff(np.eye(sites), axis=0), [], []
    for centre, hold, stiff in zip(centres, holds, stiffness, strict=True):
        precision = (hold + 0.01) * np.eye(sites) + stiff * differences.T @ differences
        pull = hold * centre + 0.01 * y
        means.append(np.linalg.solve(precision, pull))
        rest = sites * hold * centre**2 + np.linalg.slogdet(precision)[1]
        logs.append((pull @ means[-1] - rest) / 2)
    text = SCALED + "".join(f"param {name} = [1, 1]\n" for name in "chk") + "param cost = 0\n"
    text += "axis one = 1\nfield z[one] in {0, 1}\nobserve y[t] ~ Normal(u[t], 10)\n"
    text += "energy h[z[0]] * (u[t] - c[z[0]])^2 / 2 + k[z[0]] * (u[t+1] - u[t])^2 / 2\n"
    text += "energy cost * z[one]\nmeasure label = z[0]"
    cost = logs[1] - logs[0] - special.logit(weight)
    data = units(random) | {"c": centres, "h": holds, "k": stiffness, "cost": cost, "y": y}
    return text, data, {"label": weight, "place": np.average(means, 0, [1 - weight, weight])}


def labelled_rates(random):
    """A nonnegative field, whose label picks one of two Gamma laws that lie far apart."""
    shapes, unit = random.choice([0.7, 3, 200], 2), 10 ** random.uniform(-7, 7)
    scales, weight = np.array([1, 1000]) / shapes, random.uniform(0.1, 0.9)
    text = "param unit = 1\nparam a = [1, 1]\nparam b = [1, 1]\nparam cost = [0, 0]\n"
    text += "field x[t] in nonnegative\nfield z[t] in {0, 1}\nlet u[t] = x[t] / unit\n"
    text += "energy u[t] / b[z[t]] - (a[z[t]] - 1) * log(u[t]) + cost[z[t]]\n"
    text += "measure label[t] = z[t]\nmeasure size[t] = log(u[t])"
    weights = np.array([1 - weight, weight])
    costs = special.gammaln(shapes) + shapes * np.log(scales) - np.log(weights)
    data = {"t": random.choice([1, 12]), "unit": unit, "a": shapes, "b": scales, "cost": costs}
    logs = special.digamma(shapes) + np.log(scales)
    return text, data, {"label": weight, "size": weights @ logs}


RING = """
param beta = 1
param flux = 0
axis t periodic
field a[t] in angle
energy -beta * cos(a[t+1] - a[t] - flux)
measure bond = mean(cos(a[t+1] - a[t] - flux))
measure current = mean(sin(a[t+1] - a[t] - flux))
"""


def ring_truth(sites, beta, flux):
    """Z = Σₙ Iₙ(β)^L cos(n L flux), and its slopes."""
    orders = np.arange(-200, 201)
    bessels = special.ive(orders, beta) / special.ive(0, beta)
    slopes = (special.ive(orders - 1, beta) + special.ive(orders + 1, beta)) / special.ive(0, beta)
    phases, others = orders * sites * flux, bessels ** (sites - 1)
    whole = (others * bessels) @ np.cos(phases)
    current = -(others * bessels * orders) @ np.sin(phases) / beta
    return {"bond": (others * slopes) @ np.cos(phases) / 2 / whole, "current": current / whole}


def threaded_ring(random):
    """Half a turn of flux makes two winding sectors nearly equal, with a phase slip between."""
    sites, beta = random.choice([6, 24, 80]), random.choice([2, 8, 20])
    flux = (2 * np.pi * random.integers(3) + np.pi + random.normal(0, 0.05)) / sites
    beta = min(beta, 2 * sites)  # or the series cancels
    return RING, {"t": sites, "beta": beta, "flux": flux}, ring_truth(sites, beta, flux)


def clock_wells(random):
    """A chain of angles in deep wells, which a weak field tells apart."""
    sites, folds = random.choice([1, 6, 24]), random.choice([2, 3, 5])
    data = {"p": folds, "h": random.choice([5, 30]), "k": random.choice([0.5, 6])}
    data["aim"] = random.uniform(-np.pi, np.pi, sites)
    text = "param p = 1\nparam h = 1\nparam k = 1\ninput aim[t]\nfield a[t] in angle\n"
    text += "energy -h * cos(p * a[t]) - k * cos(a[t+1] - a[t]) - 0.3 * cos(a[t] - aim[t])\n"
    text += "measure east[t] = cos(a[t])\nmeasure north[t] = sin(a[t])"
    grid = np.linspace(-np.pi, np.pi, 360, endpoint=False)
    local = np.exp(data["h"] * np.cos(folds * grid) + 0.3 * np.cos(grid - data["aim"][:, None]))
    chances = chain_marginals(local, np.exp(data["k"] * np.cos(np.subtract.outer(grid, grid))))
    return text, data, {"east": chances @ np.cos(grid), "north": chances @ np.sin(grid)}


KINDS = (
    far_wells,
    labelled_wells,
    double_well_chain,
    shared_label,
    threaded_ring,
    wells_of_whole_fields,
    labelled_rates,
    clock_wells,
    spike_in_a_slab,
)


def cases(count):
    for number, kind in zip(range(count), itertools.cycle(KINDS)):
        yield RealCase(f"{kind.__name__} {number}", *kind(np.random.default_rng([7, number])))


if __name__ == "__main__":
    for number, case in enumerate(cases(int(sys.argv[1]) if sys.argv[1:] else 72)):
        began = time.process_time()
        try:
            outcome = f"{case.errors(number):.1f} errors out, by {case.result.method}"
        except gramc.NotConverged:
            outcome = "not converged"
        print(f"{case.name:28}{outcome:36}{time.process_time() - began:.1f} s", flush=True)
