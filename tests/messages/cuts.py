"""Generated problems of two labels, and their least energy by scipy's maximum flow."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import maximum_flow

import gramc

KINDS = ("seeds", "sides", "image", "faint", "outlier", "huge", "infinite", "offset")
STEPS = {
    "square": ((0, 1), (1, 0)),
    "diagonals": ((0, 1), (1, 0), (1, 1), (1, -1)),
    "volume": ((0, 0, 1), (0, 1, 0), (1, 0, 0)),
}
FIRM = 10**7  # more than any cut here, before its costs are scaled


@cache
def model(steps, periodic=False):
    axes = "ijkl"[: len(steps[0])]
    here = ", ".join(axes)
    lines = [f"axis {axis} = 2 periodic" for axis in axes] * periodic
    lines += [f"input own[{here}, label]", f"field x[{here}] in {{0, 1}}"]
    for n, step in enumerate(steps):
        there = ", ".join(f"{a}{d:+}" if d else a for a, d in zip(axes, step, strict=True))
        lines += [f"input w{n}[{here}]", f"energy w{n}[{here}] * (x[{here}] != x[{there}])"]
    return gramc.compile("\n".join([*lines, f"energy own[{here}, x[{here}]]"]))


class Cut(NamedTuple):
    """Costs are whole numbers, and `data` holds them in other units."""

    steps: tuple
    periodic: bool
    own: np.ndarray
    weights: np.ndarray
    data: dict

    def edges(self):
        """Their two ends and their weights."""
        shape = self.weights.shape[1:]
        at, found = np.indices(shape).reshape(len(shape), -1), []
        for step, weights in zip(self.steps, self.weights, strict=True):
            moved = at + np.array(step)[:, None]
            kept = self.periodic | ((moved >= 0) & (shape > moved.T).T).all(axis=0)
            other = np.ravel_multi_index(moved, shape, mode="wrap")
            found.append((np.flatnonzero(kept), other[kept], weights.ravel()[kept]))
        return map(np.concatenate, zip(*found, strict=True))

    def energy(self, labels):
        (one, other, weights), labels = self.edges(), labels.ravel()
        own = np.where(labels, self.own[..., 1].ravel(), self.own[..., 0].ravel())
        return own.sum() + weights[labels[one] != labels[other]].sum()

    def least(self):
        (one, other, weights), own = self.edges(), self.own.reshape(-1, 2)
        sites, size = np.arange(len(own)), len(own) + 2
        tails = np.concatenate([one, other, np.full_like(sites, size - 2), sites])
        heads = np.concatenate([other, one, sites, np.full_like(sites, size - 1)])
        room = np.concatenate([weights, weights, own[:, 1], own[:, 0]]).astype(np.int32)
        graph = sparse.csr_array((room, (tails, heads)), shape=(size, size))
        return maximum_flow(graph, size - 2, size - 1).flow_value

    def solved(self, **options):
        return model(self.steps, self.periodic).map(self.data, seed=0, **options)


def generated(seed, sites, kind=None, grid=None, scale=None):
    random = np.random.default_rng(seed)
    kind, steps = kind or KINDS[seed % len(KINDS)], STEPS[grid or list(STEPS)[seed % len(STEPS)]]
    rank, scale = len(steps[0]), scale or 10.0 ** random.integers(-12, 13)
    shape = tuple(round(sites ** (1 / rank)) + random.integers(4, size=rank))
    weights = random.integers(200, size=(len(steps), *shape))
    truth = gaussian_filter(random.normal(size=shape), shape[0] / 10)
    truth = truth > np.median(truth)
    leaning = (10 if kind == "faint" else 100) * (2 * truth - 1 + 2 * random.normal(size=shape))
    if kind == "seeds":
        leaning = FIRM * (2 * truth - 1) * (random.random(shape) < 0.01)
    elif kind == "sides":
        leaning = np.zeros(shape)
        leaning[1], leaning[shape[0] // 2 + 2] = FIRM, -FIRM
    elif kind == "outlier":
        leaning[tuple(random.integers(shape))] = FIRM
    elif kind in ("huge", "infinite"):
        leaning = np.where(random.random(shape) < 0.02, FIRM * (2 * truth - 1), leaning)
        for step, each in zip(steps, weights, strict=True):
            alike = truth == np.roll(truth, np.negative(step), range(rank))
            each[alike & (random.random(shape) < 0.05)] = FIRM
    own = np.maximum(np.stack([leaning, -leaning], axis=-1), 0).astype(int)
    firm = {"infinite": np.inf, "huge": 1e20}.get(kind, FIRM)
    costs = {"own": own} | {f"w{n}": each for n, each in enumerate(weights)}
    data = {name: scale * np.where(each == FIRM, firm, each) for name, each in costs.items()}
    data["own"] += scale * 1e9 * (kind == "offset") * random.random((*shape, 1))
    return Cut(steps, seed % 5 == 4, own, weights, data)
