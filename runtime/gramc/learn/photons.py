"""What images say of the camera that took them, by moments and with no labels.

In come images, with NaN where nothing was observed. Out come their range without defective pixels,
their noise, and a gain and an offset. Each follows the data through any change of units.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array

DEFECT = 8.0  # sds of noise, which no image is large enough to reach by chance
SIGNIFICANT = 3.0  # standard errors
# Edges add about this share to the measured noise of photon counts. So small an error in the gain
# moves no border.
EDGES = 0.1
# Light spreads, so the ground beside an object is brighter than elsewhere. If the bright class has
# at most so many times the photons of the dark one, the two part at 37% of the way up or more.
# On labelled fluorescence images, ratios of 3 and 5 gave a better Dice than 8 or none.
GREATEST_RATIO = 5.0
SURPRISE = 5.0  # nats beyond the luckiest of all places, which noise alone reaches about 1 in 1,000
QUIETEST = 1e-3  # noise, as a share of the range, for images that have none
BINS = 512  # into which values are gathered, for the tails of their means
MOST_LOOKED_AT = 2**16  # values, for the step between levels and for the two class means

Images = Sequence[Array]


class Response(NamedTuple):
    """A pixel reads `offset + gain * photons`."""

    gain: float
    offset: float
    counts_photons: bool = False  # whether one step between the data's levels is one photon


class Noise(NamedTuple):
    variance: float
    error: float  # its standard error


def present(arrays: Iterable[Array]) -> Array:
    values = np.concatenate([np.ravel(each) for each in arrays])
    return values[~missing] if (missing := np.isnan(values)).any() else values


def despeckled(image: Array) -> Array:
    """The median of three along each axis in turn, which removes specks and lines a pixel wide."""
    for axis in (n for n, size in enumerate(image.shape) if size > 2):
        lines = np.moveaxis(image, axis, 0)
        low, high = np.fmin(lines[:-2], lines[2:]), np.fmax(lines[:-2], lines[2:])
        image = np.moveaxis(np.fmin(np.fmax(lines[1:-1], low), high), 0, axis)
    return image


def white_noise(images: Images) -> Noise:
    """From the difference along every axis at once, in which smooth structure cancels."""
    squares = []
    for image in images:
        axes = [n for n, size in enumerate(image.shape) if size > 1]
        for axis in axes:
            image = np.diff(image, axis=axis)
        squares.append(image**2 / 2 ** len(axes) if axes else np.zeros(0))
    if not (found := present(squares)).size:
        return Noise(float(values.var()) if (values := present(images)).size else 0.0, math.inf)
    # Neighbouring differences share pixels, which raises the error of their mean by half.
    return Noise(float(found.mean()), 1.5 * float(found.std()) / math.sqrt(found.size))


def correlation(images: Images) -> float:
    """Between neighbours about 0, along the axis where it is greatest, less what chance gives."""
    squares, found = present(images) ** 2, [0.0]
    for axis in range(images[0].ndim):
        lines = [np.moveaxis(image, axis, 0) for image in images]
        if squares.any() and (products := present(each[1:] * each[:-1] for each in lines)).size:
            chance = (SIGNIFICANT + 1) / math.sqrt(products.size)  # one more, for the best of a few
            found.append(float(products.mean() / squares.mean()) - chance)
    return min(max(found), 1.0)


def _rarity(values: Array) -> Callable[[float], float]:
    """Cramér's rate function of values about 0: the mean of n that are drawn at random is as far
    out as m with a chance below exp(-n rarity(m)), whatever their distribution."""
    bins = ((values - values.min()) * (BINS / np.ptp(values))).astype(np.intp)
    counts, sums = np.bincount(bins), np.bincount(bins, values)
    levels, shares = sums[counts > 0] / counts[counts > 0], counts[counts > 0] / len(values)
    tilts = np.outer([-1, 1], np.geomspace(1e-3, 1e2, 100)).ravel() / values.std()
    cumulants = np.logaddexp.reduce(np.outer(tilts, levels) + np.log(shares), axis=1)
    return lambda mean: float((tilts * mean - cumulants).max())


def is_featureless(images: Images) -> bool:
    """Whether neighbours are unrelated, and no box of any size stands out more than one would if
    the values were shuffled."""
    if not np.ptp(values := present(images)):
        return True
    centred = [np.nan_to_num(image - values.mean()) for image in images]
    if correlation(centred):
        return False
    rarity = _rarity(values - values.mean())
    for sums in centred:
        side, area = 1, 1
        while axes := [n for n, length in enumerate(sums.shape) if length > side]:
            for axis in axes:
                lines = np.moveaxis(sums, axis, 0)
                sums = np.moveaxis(lines[side:] + lines[:-side], 0, axis)
            side, area = 2 * side, area * 2 ** len(axes)
            excess = area * max(rarity(sums.max() / area), rarity(sums.min() / area))
            if excess > math.log(values.size) + SURPRISE:
                return False
    return True


def level_step(values: Array) -> float:
    """The step of which all differences between the values are multiples, or 0."""
    levels = np.unique(values[:: 1 + len(values) // MOST_LOOKED_AT])
    if len(levels) < 2:
        return 0.0
    above = levels - levels[0]
    step = above[-1] / np.round(above[-1] / np.diff(levels).min())
    return float(step) if _are_whole(above / step) else 0.0


def _are_whole(numbers: Array) -> bool:
    return bool(np.abs(numbers - np.round(numbers)).max() < 0.05)  # float32 keeps 16 bits so well


def sound_range(images: Images) -> tuple[float, float]:
    """Outside it lie only hot and dead pixels: those far beyond all that has any extent."""
    if not (kept := present(map(despeckled, images))).size:
        return -math.inf, math.inf
    low, high = float(kept.min()), float(kept.max())
    noise = white_noise([image.clip(low, high) for image in images])
    # Counts may be too sparse to show their noise, which is then about a step.
    grain = max(math.sqrt(noise.variance), level_step(present(images)) * (high > low))
    margin = DEFECT * grain + (high - low) / 2
    return (low - margin, high + margin) if margin else (-math.inf, math.inf)


def two_parts(values: Array) -> tuple[Array, Array]:
    """The dark and the bright ones of a sample of the values, by Otsu's criterion."""
    values = np.sort(values[:: 1 + len(values) // MOST_LOOKED_AT])
    if len(values) < 2:
        return values, values
    below = np.arange(1, len(values))
    lack = np.cumsum(values - values.mean())[:-1]
    cut = 1 + int(np.argmax(lack**2 / (below * (len(values) - below))))
    return values[:cut], values[cut:]


class Exposure:
    """The facts about some images from which a response follows, once their noise is known."""

    def __init__(self, images: Images, means: tuple[float, float] | None) -> None:
        """`means` are those of the darkest class and the brightest, if they were given."""
        values = present(images)
        self.least, self.mean, self.step = float(values.min()), values.mean(), level_step(values)
        if means is None:
            smoothed = present(map(despeckled, images))
            dark, bright = two_parts(smoothed if smoothed.size else values)
            means = float(dark.mean()), float(bright.mean())
        self.dark, self.bright = means
        self.range = max(values.max(), self.bright) - min(self.least, self.dark) or 1.0

    def _could_count(self, gain: float, offset: float, noise: Noise) -> bool:
        expected = gain * (self.mean - offset)
        near = abs(noise.variance - expected) <= SIGNIFICANT * noise.error + EDGES * expected
        on_levels = gain > 0 and _are_whole(np.array([self.least - offset, self.step]) / gain)
        return bool(near and on_levels and offset <= min(self.least, self.dark))

    def response(
        self, noise: Noise, gain: float | None, offset: float | None, first: Response | None
    ) -> Response:
        """With what is not None as given. `first` stands if the data could be counts under it."""
        for each in filter(None, (first, Response(self.step, self.least))):
            tried = each.gain if gain is None else gain, each.offset if offset is None else offset
            if self.step and self._could_count(*tried, noise):
                return Response(*tried, counts_photons=True)
        quietest = QUIETEST * self.range
        variance = max(noise.variance, quietest**2)
        if offset is None:
            lowest = self.dark - max((self.bright - self.dark) / (GREATEST_RATIO - 1), quietest)
            offset = min(self.least, lowest, self.mean - variance / gain if gain else math.inf)
        return Response(gain or variance / max(self.mean - offset, quietest), offset)
