"""Convergence diagnostics: looks at some chains in, the worst split R̂ and what has it out."""

from collections.abc import Callable

import numpy as np

from gramc.backend.arrays import Array

AGREED, DRIFTING = 1.05, 1.6  # R̂ below which chains agree, and above which they plainly do not


def split_r_hat(series: Array, least: float = 0.0) -> Array:
    """Gelman and Rubin's R̂ on half chains, for [look, chain, ...]. A constant has 1.

    Differences well below `least` do not count."""
    half = len(series) // 2
    halves = np.concatenate([series[:half], series[half : 2 * half]], axis=1)
    within = halves.var(axis=0, ddof=1).mean(axis=0) + least**2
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
