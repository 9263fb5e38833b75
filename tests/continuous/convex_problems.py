"""Generated convex problems, each with its minimum by scipy, from matrices written out here.

A problem is drawn with noise of spread 1, and is handed to gramc in other units and with an offset.
"""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from scipy import linalg, ndimage, optimize, sparse
from scipy.sparse.linalg import splu

import gramc

KERNEL = np.array([0.2, 0.5, 0.25, 0.05])
MODES = {"free": "constant", "periodic": "wrap", "mirrored": "reflect"}


@dataclass(frozen=True)
class Kind:
    axes: str
    border: str = "free"
    order: int = 1  # of the differences in the prior
    blurred: bool = False
    extra: str = ""  # one of EXTRAS
    domain: str = "real"

    def __str__(self):
        parts = f"{len(self.axes)}-D", self.border, f"order {self.order}", self.extra
        return ", ".join(filter(None, (*parts, "blurred" * self.blurred, self.domain)))


EXTRAS = {
    "": "",
    "rising": "forbid {next} < {here}",
    "gentle": "forbid abs({next} - {here}) > limit * sd",
    "variation": "energy unit * limit / sd * ({steps})",
    "hinge": "energy unit * limit / sd * max({here} - {next}, 0)",
    "robust": "energy unit * limit / sd * abs({here} - other[{axes}])",
}
KINDS = [
    Kind("i", order=2),
    Kind("i", extra="rising"),
    Kind("i", extra="variation"),
    Kind("ij", "mirrored", blurred=True, domain="nonnegative"),
    Kind("ij", order=2),
    Kind("ijk", "periodic"),
    Kind("i", "periodic", order=2, blurred=True),
    Kind("i", extra="gentle"),
    Kind("i", order=2, extra="hinge"),
    Kind("i", order=2, extra="robust"),
    Kind("i", order=2, domain="nonnegative"),
    Kind("ij", "periodic", extra="variation"),
    Kind("ij", extra="rising"),
    Kind("ij", blurred=True),
    Kind("ij", "mirrored"),
    Kind("i", blurred=True, extra="variation", domain="nonnegative"),
    Kind("ijk", extra="variation"),
]


@cache
def model_of(kind):
    axes = ", ".join(kind.axes)

    def at(axis, offset):
        return f"x[{', '.join(f'{a}{offset:+d}' if a == axis else a for a in kind.axes)}]"

    here = f"x[{axes}]"
    firsts = [f"{at(a, 1)} - {here}" for a in kind.axes]
    seconds = [f"{at(a, 1)} - 2 * {here} + {at(a, -1)}" for a in kind.axes]
    steps = " + ".join(f"abs({each})" for each in firsts)
    lines = [
        "param sd = 1\nparam weight = 1\nparam limit = 1\nparam unit = 1",
        f"axis {', '.join(f'{a} {kind.border}' for a in kind.axes)}" * (kind.border != "free"),
        f"input other[{axes}] = 0\nfield {here} in {kind.domain}",
        f"let seen[{axes}] = convolve(x, {KERNEL.tolist()})" * kind.blurred,
        f"observe y[{axes}] ~ Normal({f'seen[{axes}]' if kind.blurred else here}, sd / sqrt(unit))",
        *(f"energy unit * weight / sd^2 * ({d})^2" for d in (firsts, seconds)[kind.order - 1]),
        EXTRAS[kind.extra].format(here=here, next=at("i", 1), steps=steps, axes=axes),
    ]
    return gramc.compile("\n".join(lines))


def along(matrix, axis, shape):
    factors = [matrix if n == axis else sparse.eye_array(size) for n, size in enumerate(shape)]
    return sparse.csr_array(reduce(sparse.kron, factors))


def differences(size, order, border):
    numbers = np.arange(size)
    if border != "free":
        numbers = np.pad(numbers, (order - 1, 1), "wrap" if border == "periodic" else "symmetric")
    rows = sparse.eye_array(size, format="csr")[numbers]
    for _ in range(order):
        rows = rows[1:] - rows[:-1]
    return rows


def minimum(kind, y, weight, limit, other):
    """Of ‖Ax − b‖² / 2 plus corners and inequalities. Their multipliers solve a bounded least
    squares problem, whose active set scipy finds exactly."""
    shape, seen = y.shape, np.flatnonzero(~np.isnan(y))
    view = sparse.eye_array(y.size, format="csr")
    if kind.blurred:
        line = ndimage.convolve1d(np.eye(shape[-1]), KERNEL, 0, mode=MODES[kind.border], origin=-1)
        view = along(sparse.csr_array(line), y.ndim - 1, shape)
    priors, steps = (
        [along(differences(size, order, kind.border), n, shape) for n, size in enumerate(shape)]
        for order in (kind.order, 1)
    )
    a = sparse.vstack([view[seen], *(np.sqrt(2 * weight) * each for each in priors)], "csr")
    b = np.append(y.ravel()[seen], np.zeros(a.shape[0] - len(seen)))
    factor, x = splu(sparse.csc_array(a.T @ a)), np.zeros(y.size)
    for _ in range(4):  # iterative refinement
        x += factor.solve(a.T @ (b - a @ x))
    # Each adds the most of λ (Kx − h) over a range of λ.
    whole, blocks = (
        sparse.eye_array(y.size),
        {
            "": [],
            "rising": [(-steps[0], 0, 0, np.inf)],
            "gentle": [(sign * steps[0], limit, 0, np.inf) for sign in (1, -1)],
            "variation": [(each, 0, -limit, limit) for each in steps],
            "hinge": [(-steps[0], 0, 0, limit)],
            "robust": [(sparse.eye_array(y.size), other.ravel(), -limit, limit)],
        }[kind.extra],
    )
    blocks += [(-whole, 0, 0, np.inf)] * (kind.domain == "nonnegative")
    if not blocks:
        return x.reshape(shape)
    k = sparse.vstack([each[0] for each in blocks]).toarray()
    h, low, high = (
        np.concatenate([np.broadcast_to(each[n], each[0].shape[0]) for each in blocks])
        for n in (1, 2, 3)
    )
    r = linalg.qr(a.toarray(), mode="r")[0][: y.size]
    m, excess = linalg.solve_triangular(r, k.T, trans="T"), k @ x - h
    if kind.extra == "gentle":  # least distance, as in Lawson and Hanson
        stacked, last = np.vstack([-m, excess]), np.eye(y.size + 1)[-1]
        residual = stacked @ optimize.nnls(stacked, last, maxiter=10**5)[0] - last
        return (x - linalg.solve_triangular(r, residual[:-1] / residual[-1])).reshape(shape)
    target = r @ (x - other.ravel() * (kind.extra == "robust"))
    multipliers = optimize.lsq_linear(m, target, (low, high), "bvls", 1e-15, max_iter=10**4).x
    return (x - linalg.solve_triangular(r, m @ multipliers)).reshape(shape)


def error_of(seed, kind, large=True):
    """The worst site's distance from scipy's minimum, in spreads of the noise; and the result."""
    random = np.random.default_rng(seed)
    plain = not kind.extra and kind.domain == "real"
    sites = 10 ** random.uniform(2.5, 4.2 if large else 3) if plain else random.uniform(40, 130)
    shape = tuple(
        int(sites ** (1 / len(kind.axes)) * random.uniform(0.8, 1.3)) + 1 for _ in kind.axes
    )
    truth = ndimage.gaussian_filter(random.normal(size=shape), random.uniform(1, 8))
    truth = (truth - truth.mean()) * 10 ** random.uniform(0, 3 if plain else 1.5) / truth.std()
    y, other = truth + random.normal(size=(2, *shape))
    if random.random() < 0.7:  # a gap
        widths = [min(int(size * random.uniform(0.1, 0.6)), 300) for size in shape]
        firsts = [random.integers(size - w + 1) for size, w in zip(shape, widths, strict=True)]
        y[tuple(slice(first, first + w) for first, w in zip(firsts, widths, strict=True))] = np.nan
    if random.random() < 0.3:  # an outlier
        y.flat[random.integers(y.size)] = random.choice([-1, 1]) * 10 ** random.uniform(
            2, 6 if plain else 4
        )
    weight, limit = 10 ** random.uniform(-3, 7 if plain else 3), 10 ** random.uniform(-1, 1)
    scale = 10 ** random.uniform(-12, 12)
    level = kind.domain == "real" and not (kind.blurred and kind.border == "free")
    offset = level * random.choice([0, -1e3, 1e8])
    data = {"y": (y + offset) * scale, "other": (other + offset) * scale, "sd": scale}
    result = model_of(kind).map(data | {"weight": weight, "limit": limit}, threads=1)
    wanted = minimum(kind, y, weight, limit, other)
    return np.abs(result["x"] / scale - offset - wanted).max(), result
