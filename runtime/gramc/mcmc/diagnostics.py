"""Convergence diagnostics: looks at some chains in, the worst split R̂ and what has it out."""

import math
from collections.abc import Callable

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import joined
from gramc.mcmc.symmetry import Symmetry
from gramc.mcmc.totals import Totals

AGREED, DRIFTING = 1.05, 1.6  # R̂ below which chains agree, and above which they plainly do not
BANDS = 4  # along each axis: the fewest that hold a cosine and a sine
MOST_SYMBOLS = 8  # the commonest are watched
SITES_A_BATCH = 2**19  # looks at small fields wait until they hold so many


def split_r_hat(series: Array) -> Array:
    """Gelman and Rubin's R̂ on half chains, for [look, chain, ...]. A constant has 1."""
    half = len(series) // 2
    halves = np.concatenate([series[:half], series[half : 2 * half]], axis=1)
    within = halves.var(axis=0, ddof=1).mean(axis=0)
    between = halves.mean(axis=0).var(axis=0, ddof=1)
    rounding = (1e-11 * np.abs(halves).max(axis=(0, 1))) ** 2 + 1e-300
    ratio = np.maximum(between, rounding / half) / np.maximum(within, rounding)
    return np.asarray(np.sqrt((half - 1) / half + ratio))


class Monitor:
    """The quantities on which chains must agree. `observe` gives them by name, each [chain, …]."""

    def __init__(self, observe: Callable[[], dict[str, Array]]) -> None:
        self._observe = observe
        self._looks: list[dict[str, Array]] = []

    def look(self) -> None:
        self._looks.append(self._observe())

    def forget(self) -> None:
        self._looks = []

    def series(self) -> dict[str, Array]:
        """Each quantity as [look, chain, ...], under words that name it in a message."""
        return {name: np.stack([look[name] for look in self._looks]) for name in self._looks[0]}

    def disagreement(self) -> tuple[float, str]:
        """The largest split R̂, and the quantity that has it."""
        return max((float(split_r_hat(each).max()), what) for what, each in self.series().items())


class SymbolMonitor(Monitor):
    """Watches the energy of discrete fields, their symbol shares and lowest spatial frequencies.

    States that differ by a symmetry agree.
    """

    def __init__(self, fields: Callable[[], Fields], graph: FactorGraph, symmetry: Symmetry):
        super().__init__(fields)
        self.graph, self.symmetry, self._energies = graph, symmetry, Totals(graph).energies
        self._summaries: list[dict[str, Array]] = []  # each [look, chain, ...]

    def look(self) -> None:
        super().look()
        if len(self._looks) * sum(each.size for each in self._looks[0].values()) >= SITES_A_BATCH:
            self._summarise()

    def forget(self) -> None:
        self._looks, self._summaries = [], []

    def _summarise(self) -> None:
        if looks := len(self._looks):
            fields, self._looks = joined(self._looks), []
            seen = {n: band_counts(each, self.graph.symbols(n)) for n, each in fields.items()}
            seen["energy"] = self._energies(fields)  # a keyword, so no field has that name
            self._summaries.append({n: a.reshape(looks, -1, *a.shape[1:]) for n, a in seen.items()})

    def series(self) -> dict[str, Array]:
        self._summarise()
        series = {name: each.astype(np.float64) for name, each in joined(self._summaries).items()}
        watched = {"the energy": series.pop("energy")}
        for name, counts in series.items():
            shares = counts[:, :, 0].sum(axis=-2)
            waves = counts[..., :2, :] - counts[..., 2:, :]  # a cosine and a sine, in steps
            for alike in self.symmetry.alike(name):
                shares[..., alike] = np.sort(shares[..., alike], axis=-1)
                waves[..., alike] = np.linalg.norm(waves[..., alike], axis=-1, keepdims=True)
            common = np.argsort(-shares.sum(axis=(0, 1)), kind="stable")[:MOST_SYMBOLS]
            watched[f"the symbol shares of `{name}`"] = shares[..., common]
            watched[f"the broad layout of `{name}`"] = waves[..., common]
        return watched


@Kernel
def _count(field: Array, boxes: Array, counts: Array) -> None:
    """Counts [chain, row, site] into [chain, the row's box, the site's band, symbol]."""
    for chain in range(field.shape[0]):
        for number in range(field.shape[1]):
            row, into = field[chain, number], counts[chain, boxes[number]]
            # Bands take turns, so that no increment waits for the one before it.
            for step in range(-(-len(row) // BANDS)):
                for band in range(BANDS):
                    site = -(-len(row) * band // BANDS) + step
                    if site * BANDS < len(row) * (band + 1):
                        into[band, row[np.uint64(site)]] += 1


def band_counts(field: Array, symbols: int) -> Array:
    """[chain, axis, band, symbol]: how often each symbol is in each band along each axis."""
    chains, outer = len(field), [size for size in field.shape[1:-1] if size > 1]
    sides, boxes = [min(size, BANDS) for size in outer], np.zeros(1, np.int64)
    for size, side in zip(outer, sides, strict=True):
        boxes = np.add.outer(boxes * side, np.arange(size) * side // size).ravel()
    counts = np.zeros((chains, math.prod(sides), BANDS, symbols), np.int64)
    _count(np.ascontiguousarray(field).reshape(chains, len(boxes), -1), boxes, counts)
    counts = counts.reshape(chains, *sides, BANDS, symbols)
    found = np.zeros((chains, len(sides) + 1, BANDS, symbols), np.int64)
    for axis, side in enumerate([*sides, BANDS]):
        others = tuple(n + 1 for n in range(len(sides) + 1) if n != axis)
        found[:, axis, np.arange(side) * BANDS // side] = counts.sum(axis=others)
    return found


def broad_levels(field: Array) -> Array:
    """[chain, region]: a field's mean over the whole grid, and over each half along each axis."""
    sites = tuple(range(1, field.ndim))
    halves = [
        field[*(slice(None),) * axis, half].mean(axis=sites)
        for axis in sites
        if (size := field.shape[axis]) > 1
        for half in (slice(-(size // 2)), slice(-(size // 2), None))
    ]
    return np.stack([field.mean(axis=sites), *halves], axis=1)
