"""Checks of the answers that `untuned` times, by numpy and scipy alone.

Each takes the data, their truth and a result. It gives what it compared, and a figure.
"""

import itertools

import numpy as np
from scipy import ndimage, optimize, special, stats
from scipy.spatial.distance import cdist

from benchmarks import scenes
from benchmarks.measure import Figure
from benchmarks.peers import graph_cut
from gramc.links.scenes import link_f1


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def crosswell(data, _, result):
    times = scenes.travel_times(result["slowness"], data["source"], data["receiver"])
    misfit = rms(times - data["time"]) / 0.02
    return "Misfit by scipy's integrals, in sds of the noise", Figure(misfit, least=0.8, most=1.1)


def lifetimes(data, _, result):
    def loss(logs):
        amount, tau, dark = np.split(np.exp(logs), [2, 4])
        rate = dark + np.exp(-data["arrival"][:, None] / tau) @ (amount / tau)
        return (25 * dark + amount @ -np.expm1(-25 / tau))[0] - np.log(rate).sum()

    ours = np.log(np.hstack([result.params[name] for name in ("amount", "tau", "dark")]))
    count = len(data["arrival"])
    start = np.log([count / 2, count * 0.4, 0.8, 4, count / 250])
    gap = loss(ours) - optimize.minimize(lambda logs: loss(logs) / count, start).fun * count
    return "Nats below scipy's maximum", Figure(gap, ".3f", most=0.05)


def baseline(data, truth, result):
    seen, stiff = ~np.isnan(data["y"]), result.params["stiff"]

    def energy(level):
        off = np.where(seen, level - data["y"], 0) / 0.2
        bend = ndimage.laplace(level)
        slope = 20 * off / (3 + off**2) + 2 * stiff * ndimage.laplace(bend)
        return 2 * np.log1p(off**2 / 3).sum() + stiff * bend @ bend, slope

    theirs = optimize.minimize(energy, truth, jac=True, method="L-BFGS-B", tol=1e-13)
    gap = energy(result["level"])[0] - theirs.fun
    return "Energy above scipy's descent from the truth", Figure(gap, ".3f", most=0.1)


def alloy(_, truth, result):
    errors = [(result.params[n] - truth[n]) / result.standard_errors[n] for n in truth]
    return "Worst error, in standard errors", Figure(np.abs(errors).max(), most=3.5)


def textures(data, truth, result):
    """Quadratic discriminants of the local mean and spread, from the same scribbles."""
    mean = ndimage.gaussian_filter(data["N"], 2)
    spread = np.sqrt(ndimage.gaussian_filter(data["N"] ** 2, 2) - mean**2)
    maps = np.stack([mean, np.log(spread)], axis=-1)
    known = (maps[data["C"] == label] for label in range(3))
    fits = [stats.multivariate_normal(each.mean(0), np.cov(each.T)).logpdf(maps) for each in known]
    theirs = np.mean(np.argmax(fits, axis=0) == truth)
    found = np.mean(result["C"] == truth)
    return "Accuracy, against a discriminant's", Figure(found, ".3f", least=theirs - 0.05)


def voids(_, __, result):
    numbers, _ = ndimage.label(result["C"])
    assert result["voids"].max() == (np.bincount(numbers.ravel())[1:] >= 5).sum()
    found = np.append(result.params["rate"], result.params["shape"])
    return "Worst relative error of a param, under a wrong prior", np.abs(
        found / [40, 14, 6] - 1
    ).max()


def drifters(data, truth, result):
    """The peer is the best assignment between frames, given the true flow."""
    dots, frame, theirs = data["dots"], data["frame"], np.full(len(truth), -1)
    for now in range(scenes.FRAMES - 1):
        here, there = np.flatnonzero(frame == now), np.flatnonzero(frame == now + 1)
        costs = np.minimum(cdist(dots[here] + scenes.FLOW, dots[there], "sqeuclidean"), 1.5)
        rows, columns = optimize.linear_sum_assignment(costs)
        near = costs[rows, columns] < 1.5
        theirs[here[rows[near]]] = there[columns[near]]
    found, least = link_f1(result["next"], truth), link_f1(theirs, truth)
    return "Link F1, against assignment by frames", Figure(found, ".3f", least=least)


def cables(_, truth, result):
    def pairs(*labels):
        kept = np.all(np.array(labels) >= 0, axis=0)
        sizes = np.unique(np.array(labels)[:, kept], axis=1, return_counts=True)[1]
        return special.comb(sizes, 2).sum()

    found = 2 * pairs(truth, result["curve"]) / (pairs(truth) + pairs(result["curve"]))
    return "F1 of the pairs that share a cable", Figure(found, ".3f", least=0.9)


def floes(data, _, result):
    """Ordered labels with a linear cost are one minimum cut for each level."""
    costs = np.abs(data["y"][..., None] - np.arange(3)) / 0.6

    def energy(labels):
        steps = sum(np.abs(np.diff(labels, axis=axis)).sum() for axis in (0, 1))
        return np.take_along_axis(costs, labels[..., None], -1).sum() + 0.9 * steps

    labels = result["C"].astype(int)
    assert max(np.abs(np.diff(labels, axis=axis)).max() for axis in (0, 1)) <= 1
    levels = [graph_cut(labels.shape, lambda k, n=n: costs[..., n + k], 0.9) for n in (0, 1)]
    bound = energy(np.sum(levels, axis=0, dtype=int))
    gap = (energy(labels) - bound) / (bound - costs.min(axis=-1).sum())
    return "Energy above PyMaxflow's without the rule", Figure(gap, ".2%", most=0.01)


def thin_film(data, _, result):
    """By a Metropolis chain in numpy, on a torus of up to 24², where sizes no longer matter."""
    random, shape = np.random.default_rng(0), (2, min(data["i"], 24), min(data["j"], 24))
    spins, colours = np.zeros((8, *shape)), np.indices(shape).sum(axis=0) % 2
    field, own = (np.reshape(each, (2, 1, 1)) for each in ([0.2, 0], [0.3, 0.3 - 0.35]))
    looks = []
    for _, colour in itertools.product(range(1500), (0, 1)):
        around = spins[:, ::-1] + sum(np.roll(spins, by, axis) for by in (1, -1) for axis in (2, 3))
        tried = random.integers(-1, 2, spins.shape)
        rise = own * (tried**2 - spins**2) - (0.35 * around + field) * (tried - spins)
        taken = (colours == colour) & (rise < random.exponential(size=spins.shape))
        spins = np.where(taken, tried, spins)
        looks.append(spins.mean(axis=(2, 3)))
    chains, ours = np.mean(looks[600:], axis=0), result.measures["profile"]
    error = np.hypot(ours.error, chains.std(axis=0, ddof=1) / 8**0.5)
    off = np.abs(ours.value - chains.mean(axis=0)) / error
    return "Profile against a plain chain, in standard errors", Figure(off.max(), most=4)
