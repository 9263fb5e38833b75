"""What chains did in a window of sweeps: looks at their fields in, a verdict and errors out.

Chains are compared site by site, and by their energy and their longest waves, in which a slow mode
shows though it holds little of any one site's variance. States that a symmetry joins agree.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.diagnostics import AGREED, split_r_hat
from gramc.mcmc.symmetry import Symmetry

# A site is stuck if two chains' probabilities there differ by this in both halves of the window.
# For halves of 24 looks, that is over six standard deviations.
STUCK = 2 / 3
SHORTEST_WAVE = 8  # sites
MOST_SUMMARIES = 64  # kept from one stage
SITES_A_BATCH = 2**19  # looks at small fields wait until they hold so many
# Halves of a chain are all but independent once R̂ passes. With many chains, a correlation between
# them shows a stuck mode that is too faint for R̂.
PERSISTENT, SIGNIFICANT = 0.25, 5.0  # a correlation; and standard errors beyond it
LEAST_ENERGY, LEAST_COUNT, LEAST_CHANCE = 1e-3, 0.1, 0.01  # differences that matter


@cache
def _waves(size: int) -> Array:
    """[site, (plain or staggered) · (level, cosine, sine)]"""
    angles = 2 * np.pi * np.arange(size) / size
    plain = np.stack([np.ones(size), np.cos(angles), np.sin(angles)], axis=1)
    plain = plain[:, : 3 if size >= SHORTEST_WAVE else 1]
    return np.hstack([plain, plain * (-1) ** np.arange(size)[:, None]]).astype(np.float32)


def _spectrum(flags: Array) -> Array:
    """[look, chain, *sites] as [look, chain, *waves]."""
    found = flags.astype(np.float32)
    for size in reversed(flags.shape[2:]):
        product = (found.reshape(-1, size) @ _waves(size)).reshape(*found.shape[:-1], -1)
        found = np.moveaxis(product, -1, 2).astype(np.float64)
    return found


def _amplitudes(spectra: Array, alike: list[Array]) -> Array:
    """What no relabelling or translation changes, of [symbol, look, chain, *waves]."""
    alone = ~np.any(alike, axis=0) if alike else slice(None)
    powers = list(spectra[alone] ** 2)
    powers += [spectra[each].var(axis=0) for each in alike]
    powers += [spectra[each].sum(axis=0) ** 2 for each in alike]
    found = np.stack(powers)
    for axis, size in enumerate(found.shape[3:], 3):
        found = np.add.reduceat(found, [0, 1, 3, 4], axis) if size > 2 else found
    return np.asarray(np.sqrt(found))


def _persists(halves: Array, least: float) -> bool:
    """Whether chains that are high in one half of [half, chain, ...] are so in the other."""
    if (limit := PERSISTENT + SIGNIFICANT / math.sqrt(halves.shape[1])) >= 1:
        return False
    first, second = halves - halves.mean(axis=1, keepdims=True)
    variance = (first**2 + second**2).mean(axis=0) / 2 + least**2
    return bool(((first * second).mean(axis=0) > limit * variance).any())


@dataclass
class Agreement:
    r_hat: float
    what: str  # that chains agree on least
    persistent: bool
    stuck: float  # the share of sites
    typical_error: float  # of a site's probabilities: the root mean square,
    error: float  # that, or what 99 sites in 100 stay below, if it is more,
    largest_error: float  # and the largest

    @property
    def mixed(self) -> bool:
        return self.r_hat < AGREED and not (self.persistent or self.stuck)


class SweepWindow:
    """Looks in two parts: the latest stage of the run, and all before it."""

    def __init__(self, graph: FactorGraph, symmetry: Symmetry) -> None:
        self.graph, self.symmetry = graph, symmetry
        self.looks = [0, 0]
        self._counts: dict[tuple[str, str], Array] = {}  # each [part, chain, kind, *sites]
        self._series: dict[str, list[Array]] = {}
        self._waiting: list[tuple[Fields, Array]] = []
        self._summarised = 0

    def next_stage(self) -> None:
        self._gather()
        self.looks, self._summarised = [sum(self.looks), 0], 0
        for key, counts in self._counts.items():
            self._counts[key] = np.stack([counts[0] + counts[1], np.zeros_like(counts[1])])

    def add(self, fields: Fields, energies: Array) -> None:
        """Takes [look, chain, ...]."""
        self._waiting.append(({name: each.copy() for name, each in fields.items()}, energies))
        if len(self._waiting) * energies.size * self.graph.free_sites >= SITES_A_BATCH:
            self._gather()

    def _gather(self) -> None:
        if not (waiting := self._waiting):
            return
        self._waiting, energies = [], np.concatenate([each for _, each in waiting])
        self.looks[1] += len(energies)
        kept = min(max(MOST_SUMMARIES - self._summarised, 0), len(energies))
        self._summarised += kept
        self._series.setdefault("the energy", []).append(energies[:kept])
        for name in self.graph.free:
            field, spectra = np.concatenate([fields[name] for fields, _ in waiting]), []
            symbols, alike = self.graph.symbols(name), self.symmetry.alike(name)
            for symbol in range(symbols):
                flags = field == symbol
                self._count((name, "symbols"), symbol, symbols, flags)
                if kept and (symbol or alike or symbols == 1):
                    spectra.append(_spectrum(flags[:kept]))
            # Where symbols are alike, only their borders tell one pattern from another.
            bordered = alike and len(self.symmetry.ring_axes(name)) < field.ndim - 2
            for axis in range(field.ndim - 2) if bordered else ():
                flags = field == np.roll(field, 1, axis + 2)
                self._count((name, "borders"), axis, field.ndim - 2, flags)
            if kept:
                found = (
                    _amplitudes(np.stack(spectra), alike) if self.symmetry else np.stack(spectra)
                )
                found = np.moveaxis(found, 0, 2).reshape(*field[:kept].shape[:2], -1)
                self._series.setdefault(f"the broad layout of `{name}`", []).append(found)

    def _count(self, key: tuple[str, str], kind: int, kinds: int, flags: Array) -> None:
        if key not in self._counts:
            self._counts[key] = np.zeros((2, flags.shape[1], kinds, *flags.shape[2:]), np.uint8)
        wide = np.min_scalar_type(sum(self.looks))
        counts = self._counts[key] = self._counts[key].astype(wide, copy=False)
        flags = flags.view(np.uint8)
        counts[1, :, kind] += flags[0] if len(flags) == 1 else flags.sum(axis=0, dtype=wide)

    def series(self) -> dict[str, Array]:
        """Each [look, chain, ...], under words that name it in a message."""
        self._gather()
        return {what: np.concatenate(parts) for what, parts in self._series.items()}

    def counts(self, name: str) -> Array:
        """[part, chain, symbol, *sites]"""
        self._gather()
        return self._counts[name, "symbols"]

    def shares(self) -> dict[tuple[str, str], Array]:
        """Each [part, chain, kind, site], averaged over the symmetries."""
        self._gather()
        found, looks = {}, np.maximum(np.array(self.looks, np.float32), 1).reshape(2, 1, 1, 1)
        for (name, what), counts in self._counts.items():
            alike = self.symmetry.alike(name) if what == "symbols" else []
            if what == "symbols" and counts.shape[2] == 2 and not alike:
                counts = counts[:, :, 1:]
            if axes := tuple(3 + axis for axis in self.symmetry.ring_axes(name)):
                counts = counts.mean(axis=axes, dtype=np.float32)
            shares = found[name, what] = counts.reshape(*counts.shape[:3], -1) / looks
            for each in alike:
                shares[:, :, each] = shares[:, :, each].mean(axis=2, keepdims=True)
        return found

    def verdict(self) -> Agreement:
        r_hat, what, persistent, stuck = 1.0, "the energy", False, 0.0
        for name, series in self.series().items():
            least, half = LEAST_ENERGY if series.ndim == 2 else LEAST_COUNT, len(series) // 2
            if half > 1:
                r_hat, what = max((r_hat, what), (float(split_r_hat(series, least).max()), name))
                halves = np.stack([series[:half].mean(axis=0), series[half:].mean(axis=0)])
                persistent |= _persists(halves, least)
        errors = np.zeros(3)
        for (_, kind), shares in self.shares().items():
            gaps = shares.min(axis=0).max(axis=0) - shares.max(axis=0).min(axis=0)
            stuck = max(stuck, float((gaps.max(axis=0) > STUCK).mean()))
            persistent |= _persists(shares, LEAST_CHANCE)
            if r_hat < AGREED and (stuck or persistent):
                what = "single sites"
            if kind == "symbols":
                # What is stuck does not average out over chains.
                each = np.maximum(self._errors(shares), gaps * (gaps > STUCK) / 2).max(axis=0)
                typical, most = (
                    math.sqrt(np.mean(each**2)),
                    np.quantile(each, 0.99, method="higher"),
                )
                errors = np.maximum(errors, [typical, max(typical, most), each.max()])
        return Agreement(r_hat, what, persistent, stuck, *errors.tolist())

    def _errors(self, shares: Array) -> Array:
        """[kind, site]: from the spread of chains, or of their parts if that is more.

        Tallies of conditional probabilities are at least as precise as these counts."""
        chains, looks = shares.shape[1], max(sum(self.looks), 1)
        early, late = (each / looks for each in self.looks)
        between = (early * shares[0] + late * shares[1]).var(axis=0, ddof=1)
        within = early * late * ((shares[0] - shares[1]) ** 2).mean(axis=0)
        unseen = 1 / (chains * looks)  # the chance of what no look has met
        return np.asarray(np.sqrt(np.maximum(between, within) / chains + unseen**2))

    def slowness(self) -> float:
        """The longest integrated autocorrelation time of a summary, as a share of the window."""
        found = (split_r_hat(each, LEAST_ENERGY).max() for each in self.series().values())
        looks = len(self.series()["the energy"])
        return float(max(found) ** 2 - 1 + 2 / looks) / 4
