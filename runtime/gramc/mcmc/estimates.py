"""Estimates with error bars: looks at the observables of some chains in, measurements out."""

import math

import numpy as np

from gramc.backend.arrays import Array, plain
from gramc.graph.observables import Observables
from gramc.measurement import Measurement
from gramc_compiler.ir.program import ENERGY

MOST_KEPT = 2**23  # values of one observable; past 64 MB, neighbouring looks are merged
MOST_BATCHES = (
    256  # a chain, for its autocorrelation: a window that has mixed spans far fewer times
)
JACKKNIFE_BATCHES, JACKKNIFE_GROUPS = 32, 8  # 256 samples give an error to within 5%


def standard_error(series: Array) -> Array:
    """Of the mean of [look, chain, ...], by Geyer's initial positive sequence over all chains.

    Differences between chains count as correlation at every lag, as in Vehtari et al.
    """
    looks, chains = series.shape[:2]
    if looks < 4:
        spread = series.mean(axis=0).std(axis=0, ddof=1) if chains > 1 else math.nan
        return np.asarray(spread / np.sqrt(np.full(series.shape[2:], chains)))
    means = series.mean(axis=0)
    power = np.abs(np.fft.rfft(series - means, 2 * looks, axis=0)) ** 2
    covariances = np.fft.irfft(power.mean(axis=1), axis=0)[:looks] / looks
    covariances += means.var(axis=0, ddof=1) if chains > 1 else 0
    pairs = covariances[: looks // 2 * 2].reshape(-1, 2, *series.shape[2:]).sum(axis=1)
    summed = 2 * (pairs * np.logical_and.accumulate(pairs > 0)).sum(axis=0) - covariances[0]
    return np.asarray(np.sqrt(np.maximum(summed, covariances[0]) / (looks * chains)))


class ObservedSeries:
    """One observable over a run, in bounded memory. A row stands for `length` looks."""

    def __init__(self, origin: Array) -> None:
        """Values are kept as their distance from `origin`, so a large level costs no precision."""
        self.origin, self.length = np.nan_to_num(origin, posinf=0, neginf=0), 1
        self._rows: list[Array] = []  # each [row, (mean, mean square, first look), chain, ...]
        self._waiting: list[Array] = []

    def add(self, looks: Array) -> None:
        self._waiting.append(looks - self.origin)
        if len(self._waiting) * looks.size * 8 > MOST_KEPT:
            self._gather()

    def _gather(self) -> Array:
        if self._waiting:
            looks = np.concatenate(self._waiting)
            whole = len(looks) // self.length * self.length
            runs = looks[:whole].reshape(-1, self.length, *looks.shape[1:])
            self._rows.append(np.stack([runs.mean(axis=1), (runs**2).mean(axis=1), runs[:, 0]], 1))
            self._waiting = [looks[whole:]] * (whole < len(looks))
        rows = np.concatenate(self._rows)
        while rows[:, 0].size > MOST_KEPT and len(rows) >= 16:
            first, second = rows[len(rows) % 2 :: 2], rows[len(rows) % 2 + 1 :: 2]
            rows = np.concatenate([(first[:, :2] + second[:, :2]) / 2, first[:, 2:]], axis=1)
            self.length *= 2
        self._rows = [rows]
        return rows

    @property
    def means(self) -> Array:
        """[row, chain, ...]"""
        return np.asarray(self._gather()[:, 0] + self.origin)

    def measurement(self) -> Measurement:
        means, squares, firsts = self._gather().swapaxes(0, 1)
        mean = means.mean(axis=(0, 1))
        sd = np.sqrt(np.maximum(squares.mean(axis=(0, 1)) - mean**2, 0))
        error = standard_error(_split(means, MOST_BATCHES, 0))
        trace = (firsts + self.origin).swapaxes(0, 1)
        return Measurement(plain(mean + self.origin), plain(error), plain(sd), trace)


class Estimates:
    """The measures of a run, from looks at its chains."""

    def __init__(self, observables: Observables) -> None:
        self.observables = observables
        self._series: dict[str, ObservedSeries] = {}

    def add(self, looks: dict[str, Array]) -> None:
        """Takes what `Observables` gives, each [look, chain, ...]."""
        with np.errstate(invalid="ignore"):
            for name, values in looks.items():
                if name not in self._series:
                    self._series[name] = ObservedSeries(values[0, 0])
                self._series[name].add(values)

    def forget(self) -> None:
        self._series = {}

    def averages(self) -> dict[str, Measurement]:
        """Of every observable, with those that only formulas read."""
        with np.errstate(invalid="ignore"):
            return {name: series.measurement() for name, series in self._series.items()}

    def relative_errors(self) -> dict[str, float]:
        """Each observable's standard error in its own sds; over axes, their root mean square."""
        found = {}
        with np.errstate(invalid="ignore", divide="ignore"):
            for name, series in self._series.items():
                own = series.measurement()
                ratios = np.nan_to_num(np.divide(own.error, own.sd), posinf=0)
                found[name] = math.sqrt(np.mean(ratios**2))
        return found

    def measurements(self) -> dict[str, Measurement]:
        with np.errstate(invalid="ignore"):
            found = self._jackknife()
            names = ENERGY, *self.observables.problem.program.measures.names
            return {name: found.get(name) or self._series[name].measurement() for name in names}

    def _jackknife(self) -> dict[str, Measurement]:
        """Leaves out one batch of one group of chains at a time. The pseudo-values are a series,
        whose mean has lost the formula's bias, and whose error allows for their correlation."""
        measures = self.observables.problem.program.measures
        if not measures.formulas:
            return {}
        means = {n: self._series[n].means for n in measures.observables if n not in measures.names}
        rows = min(JACKKNIFE_BATCHES, *map(len, means.values()))
        batches = {
            n: _split(_split(each, rows, 0), JACKKNIFE_GROUPS, 1) for n, each in means.items()
        }
        count = math.prod(next(iter(batches.values())).shape[:2])
        whole = {name: each.mean(axis=(0, 1)) for name, each in batches.items()}
        others = {
            n: whole[n] + (whole[n] - each) / max(count - 1, 1) for n, each in batches.items()
        }
        values, found = self.observables.formulas(whole), {}
        for name, without in self.observables.formulas(others).items():
            pseudo = values[name] + (count - 1) * (values[name] - without)
            found[name] = Measurement(
                plain(pseudo.mean(axis=(0, 1))), plain(standard_error(pseudo))
            )
        return found


def _split(series: Array, parts: int, axis: int) -> Array:
    """The means of so many nearly equal parts, or of every entry if there are fewer."""
    length, parts = series.shape[axis], min(parts, series.shape[axis])
    borders = np.arange(parts + 1) * length // parts
    sizes = np.diff(borders).reshape(-1, *(1,) * (series.ndim - axis - 1))
    return np.asarray(np.add.reduceat(series, borders[:-1], axis) / sizes)
