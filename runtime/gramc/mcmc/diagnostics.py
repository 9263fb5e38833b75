"""Whether chains agree: split R̂ of their energy, symbol shares and lowest spatial frequencies."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.driver import joined
from gramc.mcmc.energies import energies
from gramc.mcmc.symmetry import Symmetry

AGREED = 1.05
BANDS = 4  # along each axis
MOST_SYMBOLS = 8  # the commonest are watched
SITES_A_BATCH = 2**19


@Kernel
def _count(field: Array, bands: Array, counts: Array) -> None:
    """Counts [chain, a, b, c] into [chain, band of a, band of b, band of c, symbol]."""
    for chain in range(field.shape[0]):
        for a in range(field.shape[1]):
            for b in range(field.shape[2]):
                row, into = field[chain, a, b], counts[chain, bands[0, a], bands[1, b]]
                # Bands take turns, so that no increment waits for the one before it.
                for step in range(-(-len(row) // BANDS)):
                    for band in range(BANDS):
                        c = -(-len(row) * band // BANDS) + step
                        if c * BANDS < len(row) * (band + 1):
                            into[band, row[np.uint64(c)]] += 1


def _profiles(field: Array, symbols: int) -> Array:
    """[chain, axis, band, symbol]: the count of each symbol in each band along each axis."""
    cube = np.ascontiguousarray(np.expand_dims(field, (1, 2)[: 4 - field.ndim]))
    outer = cube.shape[1:3]
    bands = np.arange(max(outer)) * BANDS // np.array(outer)[:, None]
    shape = len(field), *(1 if size == 1 else BANDS for size in outer), BANDS, symbols
    _count(cube, bands, counts := np.zeros(shape, np.int64))
    axes = [axis for axis in (1, 2, 3) if shape[axis] > 1]
    return np.stack([counts.sum(axis=tuple({1, 2, 3} - {axis})) for axis in axes], axis=1)


def split_r_hat(series: Array) -> Array:
    """For [time, chain, ...]. A quantity that never changes and is the same in all chains has 1."""
    half = len(series) // 2
    halves = np.concatenate([series[:half], series[half : 2 * half]], axis=1)
    within = halves.var(axis=0, ddof=1).mean(axis=0)
    between = halves.mean(axis=0).var(axis=0, ddof=1)
    rounding = (1e-11 * np.abs(halves).max(axis=(0, 1))) ** 2 + 1e-300
    ratio = np.maximum(between, rounding / half) / np.maximum(within, rounding)
    return np.asarray(np.sqrt((half - 1) / half + ratio))


class Watch:
    """Keeps what matters of each look at some chains. Small ones are summed up in batches."""

    def __init__(self, graph: FactorGraph, symmetry: Symmetry) -> None:
        self.graph, self.symmetry, self._energies = graph, symmetry, energies(graph)
        self._waiting: list[Fields] = []
        self._seen: list[dict[str, Array]] = []  # each [look, chain, ...]

    def look(self, fields: Fields) -> None:
        self._waiting.append(fields)
        if len(self._waiting) * sum(each.size for each in fields.values()) >= SITES_A_BATCH:
            self._sum_up()

    def forget(self) -> None:
        self._waiting, self._seen = [], []

    def _sum_up(self) -> None:
        if looks := len(self._waiting):
            fields, self._waiting = joined(self._waiting), []
            seen = {n: _profiles(each, self.graph.symbols(n)) for n, each in fields.items()}
            seen["energy"] = self._energies(fields)  # a keyword, so no field has that name
            self._seen.append({n: a.reshape(looks, -1, *a.shape[1:]) for n, a in seen.items()})

    def disagreement(self) -> tuple[float, str]:
        self._sum_up()
        series = {name: each.astype(np.float64) for name, each in joined(self._seen).items()}
        return _largest_r_hat(series, self.symmetry)


def _largest_r_hat(series: dict[str, Array], symmetry: Symmetry) -> tuple[float, str]:
    """And what has it. States that differ by a symmetry agree."""
    watched = {"the energy": series.pop("energy")}
    for name, profiles in series.items():
        shares = profiles[:, :, 0].sum(axis=-2)
        waves = profiles[..., :2, :] - profiles[..., 2:, :]  # a cosine and a sine, in steps
        for alike in symmetry.alike(name):
            shares[..., alike] = np.sort(shares[..., alike], axis=-1)
            waves[..., alike] = np.linalg.norm(waves[..., alike], axis=-1, keepdims=True)
        common = np.argsort(-shares.sum(axis=(0, 1)), kind="stable")[:MOST_SYMBOLS]
        watched[f"the symbol shares of `{name}`"] = shares[..., common]
        watched[f"the broad layout of `{name}`"] = waves[..., common]
    return max((float(split_r_hat(values).max()), what) for what, values in watched.items())
