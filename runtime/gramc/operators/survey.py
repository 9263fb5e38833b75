"""What `features` and `blob_features` must know of a whole image before they work on any part.

In comes a way to read parts of an image, which may be larger than memory. Out comes a `Survey`.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.arguments import Arguments
from gramc.operators.gaps import with_gaps_filled
from gramc.operators.ground import Ground, fitted_ground
from gramc.operators.jets import jet
from gramc.operators.neighbourhoods import FINEST, Neighbourhoods, noise_of
from gramc.operators.profiles import gaussian_taps
from gramc_compiler.feature_maps import FEATURES
from gramc_compiler.ir.program import Border

Window = tuple[slice, ...]
Reader = Callable[[Window], Any]

SURVEYED = FEATURES
MOST_SURVEYED = 2**22  # sites; of a larger image, so many are read in patches, and so many thinly
PATCHES = 16
# Lengths in the voxel's shortest side: the smoothing at which an image is first looked at, the
# radius that is first tried, and the least spacing of the ground's knots.
_FIRST_LOOK, _FIRST_RADIUS, _KNOT_SPACING = 1.5, 12, 36
_RADII_A_KNOT = 2.5
_CLEAR_OF_NOISE = 5  # sds, which one site in three million passes by chance
_FAINTEST = 20  # sds of the smoothed ground: the least brightness that counts as an object's
_NOISE_LEFT = 0.04  # of the objects' brightness, at the finest scale
_TOP_OVER_FLANK = 1.2  # a labelled nucleus's height, over the median that favours slopes
_BINS = 512
_ROUNDING = 1e-12  # of the values; a spread below this is none


@dataclass(frozen=True)
class Survey:
    level: float
    unit: float  # negative where blobs are darker than their ground
    noise: float
    # For blobs, in that unit and in those of the voxel:
    ground: Ground | None = None
    faintest: float = 0.0
    radius: float = 1.0
    finest: float = 0.0  # the least smoothing that the noise allows
    origin: tuple[int, ...] = ()

    def at(self, origin: Sequence[int]) -> Self:
        """For the window of the image that begins there."""
        return replace(self, origin=tuple(origin))

    def standardised(self, values: Array, near: Neighbourhoods) -> Array:
        """Without gaps, spikes or units."""
        image = with_gaps_filled(values, values.ndim)
        image = near.without_spikes(image, near.roughness(image), self.noise)
        return self.levelled(image)

    def levelled(self, image: Array) -> Array:
        found = (image - self.level) / self.unit
        if self.ground is None:
            return found
        places = []
        for axis, size in enumerate(self.ground.shape):
            own = np.arange(image.shape[axis]) + (self.origin[axis] if self.origin else 0)
            places.append(own % size)  # a window may run on round a periodic axis
        found -= self.ground.over(places)
        return found.astype(np.float32)


def neighbourhoods(given: Arguments, borders: Sequence[Border], threads: int) -> Neighbourhoods:
    voxel = given.array("voxel") if "voxel" in given else np.ones(1)
    if voxel.size > 1:
        voxel = given.list_of("voxel", len(borders), "axes")
    if voxel.min() <= 0:
        raise given.fault("voxel", f"must be more than 0, not {voxel.min():g}")
    sides = np.broadcast_to(voxel.ravel(), len(borders)).astype(float).tolist()
    return Neighbourhoods(sides, ["mirrored" if b == "free" else b for b in borders], threads)


def surveyed(
    name: str,
    arguments: dict[str, Any],
    read: Reader,
    shape: Sequence[int],
    borders: Sequence[Border],
) -> Survey:
    """`read` gives the part of the operand under some slices, which may have steps."""
    given = Arguments(name, arguments)
    return Sample(given, read, tuple(shape), neighbourhoods(given, borders, 1)).survey()


class Sample:
    """An image whole; or some patches of it, and an overview at a stride. None has spikes."""

    def __init__(
        self, given: Arguments, read: Reader, shape: tuple[int, ...], near: Neighbourhoods
    ) -> None:
        self._given, self._read, self._shape, self._near = given, read, shape, near
        self._windows: list[Window] = [tuple(slice(0, size) for size in shape)]
        self._overview: Array | None = None
        self._step = 1
        if math.prod(shape) > MOST_SURVEYED:
            while math.prod(-(-size // self._step) for size in shape) > MOST_SURVEYED:
                self._step += 1
            self._near = near = replace(near, borders=["mirrored"] * len(shape))
            thin = self._part((slice(None, None, self._step),) * len(shape))
            self._overview = near.without_spikes(
                thin, rough := near.roughness(thin), noise_of(rough)
            )
            self._windows = self._busy_windows(near.roughness(self._overview) ** 2)
        patches = list(map(self._part, self._windows))
        rough_ones = list(map(near.roughness, patches))
        self._noise = float(np.mean(list(map(noise_of, rough_ones))))
        self.patches = list(
            map(near.without_spikes, patches, rough_ones, itertools.repeat(self._noise))
        )

    def _part(self, window: Window) -> Array:
        values = np.asarray(self._read(window), np.float64)
        if np.isinf(values).any():
            raise self._given.fault("f", "must be finite, or NaN where it is missing")
        return with_gaps_filled(values, values.ndim)

    def _busy_windows(self, contrast: Array) -> list[Window]:
        """Each is taken in proportion to its contrast, so that a bare slide does not fill them."""
        room, sides = MOST_SURVEYED / PATCHES, list(self._shape)
        for done, axis in enumerate(np.argsort(self._shape)):
            sides[axis] = min(sides[axis], max(1, int(room ** (1 / (len(sides) - done)))))
            room /= sides[axis]
        total = contrast.cumsum()
        picked = np.searchsorted(total, total[-1] * (np.arange(PATCHES) + 0.5) / PATCHES)
        centres = np.transpose(np.unravel_index(picked, contrast.shape)) * self._step
        firsts = np.clip(centres - np.floor_divide(sides, 2), 0, np.subtract(self._shape, sides))
        return [tuple(map(slice, each.tolist(), (each + sides).tolist())) for each in firsts]

    def survey(self) -> Survey:
        spread_over = self.patches[0] if self._overview is None else self._overview
        level = float(spread_over.mean())
        unit = float(np.std(self.patches if self._given.operator != "features" else spread_over))
        found = Survey(level, unit if unit > _ROUNDING * abs(level) else math.inf, self._noise)
        return found if self._given.operator == "features" else self._of_blobs(found)

    def _of_blobs(self, plain: Survey) -> Survey:
        given, near, side = self._given, self._near, min(self._near.voxel)
        images = [plain.levelled(each).astype(np.float32) for each in self.patches]
        looks = [near.smoothed(each, _FIRST_LOOK * side) for each in images]
        sign = float(np.sign(given.array("polarity")).sum()) if "polarity" in given else 0.0
        sign = sign or _polarity(looks, near)
        found = replace(plain, unit=plain.unit * sign)
        radius, spacing = given.size("radius", may_be_zero=True), 0.0
        guess = radius or _FIRST_RADIUS * side
        # The ground must be too stiff to follow the blobs, whose size is measured above it.
        while spacing < 0.8 * (wanted := max(_KNOT_SPACING * side, _RADII_A_KNOT * guess)):
            ground, below = self._ground(found, looks[0] * sign, spacing := wanted)
            under = [ground.over(_places(each)).astype(np.float32) for each in self._windows]
            lifted = [look * sign - each for look, each in zip(looks, under, strict=True)]
            if self._overview is not None:
                below = _rms(np.concatenate([each[each < 0] for each in lifted]))
            brightness = _brightness(lifted, below, near)
            scaled = [(a * sign - b) / brightness for a, b in zip(images, under, strict=True)]
            finest = _finest(self._noise / plain.unit / brightness, near)
            for _ in range(0 if radius else 2):
                guess = _radius(scaled, max(0.08 * guess, finest, side), near) or guess
        return replace(
            found,
            unit=found.unit * brightness,
            ground=ground._replace(heights=ground.heights / brightness),
            faintest=_FAINTEST * below / brightness,
            radius=guess,
            finest=finest,
        )

    def _ground(self, plain: Survey, look: Array, spacing: float) -> tuple[Ground, float]:
        near = self._near
        if self._overview is not None:
            look = plain.levelled(self._overview)
        steps = np.maximum(np.divide(near.steps(spacing), 12 * self._step), 1)
        picks = list(map(_evenly, look.shape, steps))
        places = [each * self._step for each in picks]
        values = look[np.ix_(*picks)].astype(np.float64)
        return fitted_ground(values, places, self._shape, near.steps(spacing))


def _places(window: Window) -> list[Array]:
    return [np.arange(each.start, each.stop) for each in window]


def _evenly(size: int, step: float) -> Array:
    """Sites about a step apart, which are the same from either end."""
    half = (np.arange(0, (size + 1) // 2, step) + 1e-6).astype(int)
    return np.union1d(half, size - 1 - half)


def _rms(values: Array) -> float:
    return math.sqrt(float(np.vdot(values, values)) / max(values.size, 1))


def _polarity(looks: list[Array], near: Neighbourhoods) -> float:
    """1 if outlines mostly curve round what is bright, however much of the image that fills."""
    votes, side = 0.0, min(near.voxel)
    for sigma in (1.5 * side, 5 * side):  # texture sways the first, and a crowd the second
        jets = (jet(near.smoothed(look, sigma), sigma, near) for look in looks)
        turns = [(greatest + least) * slope * slope for _, slope, greatest, least in jets]
        whole = sum(float(np.abs(each).sum()) for each in turns)
        votes -= sum(float(each.sum()) for each in turns) / whole if whole else 0
    return -1.0 if votes < 0 else 1.0


def _brightness(lifted: list[Array], below: float, near: Neighbourhoods) -> float:
    """From a median of the sites above the noise, each weighted by the geometric mean of its height
    and its slope. So a wide haze counts for little, and a few bright cells by their light alone."""
    heights = np.concatenate([each.ravel() for each in lifted])
    slopes = np.concatenate([jet(each, 1, near)[1].ravel() for each in lifted])
    clear = heights > _CLEAR_OF_NOISE * below
    noise = 0.0 if clear.all() else 2 * float(np.median(slopes[~clear]))
    weights = np.sqrt(np.maximum(slopes[clear] - noise, 0) * (heights := heights[clear]))
    median = 0.0
    if weights.any():
        counts, edges = np.histogram(np.log(heights), _BINS, weights=weights.astype(np.float64))
        shares = np.append(0, counts.cumsum()) / counts.sum()
        median = _TOP_OVER_FLANK * math.exp(np.interp(0.5, shares, edges))
    # Rounding is not light: the values here are in sds of the image.
    return max(median, _FAINTEST / 2 * below, 1e-3)


def _finest(noise: float, near: Neighbourhoods) -> float:
    sigmas = FINEST * min(near.voxel) * 1.25 ** np.arange(12)
    gains = [
        math.prod(float(np.linalg.norm(gaussian_taps(each, 1000))) for each in near.steps(sigma))
        for sigma in sigmas
    ]
    return float(np.interp(noise, _NOISE_LEFT / np.array(gains), sigmas))


def _radius(images: list[Array], sigma: float, near: Neighbourhoods) -> float:
    """From the volume and surface of level sets, as of balls. Edges inside a clump count too."""
    volume = surface = 0.0
    for image in images:
        levels = near.smoothed(image, sigma).clip(0.4, 1.2) - np.float32(0.4)
        values, slopes, *_ = jet(levels, sigma, near)
        volume, surface = volume + float(values.sum()), surface + float(slopes.sum()) / sigma
    axes = sum(
        size * side > 4 * sigma for size, side in zip(images[0].shape, near.voxel, strict=True)
    )
    # The factor makes it the radius of labelled nuclei, whose outlines lie lower than these levels.
    found = 1.12 * max(axes, 1) * volume / surface if surface else 0.0
    return min(found, max(np.multiply(images[0].shape, near.voxel)) / 2)
