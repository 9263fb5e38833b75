"""Filters on an image whose voxels may have unequal sides.

In come an image and a length. Out comes the image smoothed, dilated or without spikes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.operators.borders import PAD_MODES, continued
from gramc.operators.separable import eroded, smoothed
from gramc_compiler.ir.program import Border

FINEST = 0.7  # the narrowest Gaussian that sites sample well
_SPIKE = 9  # times the noise
_NOT_SPIKES = 0.98  # the least share of the sites


@dataclass(frozen=True)
class Neighbourhoods:
    """Lengths are in the units of `voxel`. No border is free, since an image has no zero."""

    voxel: Sequence[float]
    borders: Sequence[Border]
    threads: int = 1
    finest: float = 0.0  # the least smoothing

    def steps(self, length: float) -> list[float]:
        return [length / side for side in self.voxel]

    def smoothed(self, image: Array, sigma: float) -> Array:
        return smoothed(image, self.steps(max(sigma, self.finest)), self.borders, self.threads)

    def slope(self, image: Array, axis: int, unit: float) -> Array:
        """By central differences, in that unit of length."""
        lines, found = image.swapaxes(0, axis), np.empty_like(image)
        rises, sources = found.swapaxes(0, axis), continued(len(lines), 1, 1, self.borders[axis])
        np.subtract(lines[2:], lines[:-2], out=rises[1:-1])
        rises[0] = lines[sources[2]] - lines[sources[0]]
        rises[-1] = lines[sources[-1]] - lines[sources[-3]]
        found *= unit / self.voxel[axis] / 2
        return found

    def lowest(self, image: Array, within: float) -> Array:
        """In a box that reaches so far each way."""
        costs = [np.zeros_like(each) for each in self._offsets(image, within)]
        return eroded(image, costs, self.borders, self.threads)

    def highest(self, image: Array, within: float) -> Array:
        return -self.lowest(-image, within)

    def depths(self, mask: Array, most: float) -> Array:
        """Each site's distance from the nearest that is outside the mask, up to `most`."""
        costs = [each**2 for each in self._offsets(mask, most)]
        return np.sqrt(eroded(mask * np.float32(most**2), costs, self.borders, self.threads))

    def _offsets(self, image: Array, within: float) -> list[Array]:
        counts = np.minimum(np.add(self.steps(within), 1e-6), image.shape).astype(int)
        return [np.arange(-n, n + 1.0) * side for n, side in zip(counts, self.voxel, strict=True)]

    def roughness(self, image: Array) -> Array:
        """How far each site stands out. Of white noise, its mean is about 0.6 sd."""
        rest = smoothed(image, [FINEST] * image.ndim, self.borders, self.threads)
        rest -= image
        return np.abs(rest, out=rest)

    def without_spikes(self, image: Array, roughness: Array, noise: float) -> Array:
        """A site that is far from the median of itself and its face neighbours becomes that."""
        places = np.unravel_index(np.flatnonzero(roughness > _SPIKE / 3 * noise), image.shape)
        values = [image[places]]
        for axis, size in enumerate(image.shape):
            mode = PAD_MODES["periodic"] if self.borders[axis] == "periodic" else "reflect"
            sources = np.pad(np.arange(size), 1, mode)
            for offset in (0, 2) if size > 1 else ():
                values.append(
                    image[*places[:axis], sources[places[axis] + offset], *places[axis + 1 :]]
                )
        median, found = np.sort(values, axis=0)[len(values) // 2], image.copy()
        found[places] = np.where(np.abs(values[0] - median) > _SPIKE * noise, median, values[0])
        return found


def noise_of(roughness: Array) -> float:
    """About the sd of an image's noise, which spikes do not sway."""
    rank = int(_NOT_SPIKES * (roughness.size - 1))
    ranked = np.partition(roughness.ravel(), rank)
    return float(ranked[: rank + 1].mean()) / 0.55
