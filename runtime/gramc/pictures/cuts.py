"""The parts of a grid that a picture shows: a plane, three cuts through a volume, or a crop.

In come a grid's shape and steps, and a measure of interest. Out come indices, with sizes in pixels.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.pictures.panels import SIDE, Size

THINNEST_VOLUME = 4  # sites; a shorter axis is more likely one of channels or components
CROP = SIDE // 2  # sites
MOST_LOOKED_AT = 2**19  # sites, in search of the place to show

Index = tuple[int | slice, ...]
Interest = Callable[[Index], Array]  # how much there is to see at each site of a part


@dataclass(frozen=True)
class Cut:
    index: Index  # with a slice for two of the axes
    size: Size
    place: str  # in words, unless it is the whole grid

    @property
    def along(self) -> list[int]:
        return [axis for axis, each in enumerate(self.index) if isinstance(each, slice)]

    def titled(self, title: str) -> str:
        return f"{title} at {self.place}" if self.place else title


@dataclass(frozen=True)
class VoxelGrid:
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    spacing: Mapping[str, float]

    @property
    def longest(self) -> list[int]:
        """The two or three axes that are shown, in their own order."""
        ranked = np.argsort(self.shape, kind="stable")[::-1].tolist()
        is_volume = len(ranked) > 2 and self.shape[ranked[2]] >= THINNEST_VOLUME
        return sorted(ranked[: 2 + is_volume])

    def plane(self) -> Cut:
        """Of the two longest axes, at the middle of the rest."""
        along = sorted(np.argsort(self.shape, kind="stable")[-2:].tolist())
        return self._cut(along, [size // 2 for size in self.shape], along)

    def cuts(self, interest: Interest | None = None) -> list[Cut]:
        """All to one scale. Each is where there is most to see, or else at the middle."""
        shown, through = self.longest, [size // 2 for size in self.shape]
        if interest and len(shown) > 2:
            totals, step = self._surveyed(interest, shown, through)
            for n, axis in enumerate(shown):
                planes = np.moveaxis(totals, n, 0).sum(axis=(1, 2))
                if np.ptp(planes):
                    through[axis] = step[n] * int(planes.argmax())
        pairs = reversed([*itertools.combinations(shown, 2)])
        return [self._cut(along, through, shown) for along in pairs]

    def crop(self, cut: Cut, interest: Interest) -> Cut | None:
        """The part of a cut with most to see, unless the cut itself shows every site."""
        lengths = [self.shape[axis] for axis in cut.along]
        if all(sites <= pixels for sites, pixels in zip(lengths, cut.size[::-1], strict=True)):
            return None
        through = [each if isinstance(each, int) else 0 for each in cut.index]
        totals, step = self._surveyed(interest, cut.along, through)
        steps = self._steps(cut.along)
        sides = np.minimum(np.ceil(CROP * steps.min() / steps), lengths).astype(int)
        for axis, span in enumerate(-(-sides // step)):
            sums = np.cumsum(np.moveaxis(totals, axis, 0), axis=0, dtype=float)
            sums[span:] -= sums[:-span].copy()
            totals = np.moveaxis(sums[span - 1 :], 0, axis)
        corner = np.minimum(step * np.unravel_index(totals.argmax(), totals.shape), lengths - sides)
        index, places = list(cut.index), [cut.place] * bool(cut.place)
        for axis, first, side in zip(cut.along, corner.tolist(), sides.tolist(), strict=True):
            index[axis] = slice(first, first + side)
            places.append(f"{self.axes[axis]} = {first}:{first + side}")
        size = _size(sides * steps, (sides * steps).max())
        return replace(cut, index=tuple(index), size=size, place=", ".join(places))

    def _surveyed(
        self, interest: Interest, along: Sequence[int], through: Sequence[int]
    ) -> tuple[Array, Array]:
        """The interest at evenly spaced sites, and the steps between those."""
        lengths, step = np.take(self.shape, along), np.ones(len(along), int)
        while np.prod(lengths / step) > MOST_LOOKED_AT:
            step[np.argmax(lengths / step)] += 1 + step.max() // 8
        spaced = {axis: slice(None, None, n) for axis, n in zip(along, step.tolist(), strict=True)}
        return interest(tuple(spaced.get(axis, at) for axis, at in enumerate(through))), step

    def _steps(self, along: Sequence[int]) -> Array:
        """An axis with no length, such as time, takes the finest step of the others."""
        finest = min((self.spacing[axis] for axis in self.axes if axis in self.spacing), default=1)
        return np.array([self.spacing.get(self.axes[axis], finest) for axis in along], float)

    def _cut(self, along: Sequence[int], through: Sequence[int], shown: Sequence[int]) -> Cut:
        index = tuple(slice(None) if axis in along else at for axis, at in enumerate(through))
        places = [f"{self.axes[n]} = {at}" for n, at in enumerate(through) if n not in along]
        lengths, every = (np.take(self.shape, each) * self._steps(each) for each in (along, shown))
        return Cut(index, _size(lengths, every.max()), ", ".join(places))


def _size(lengths: Array, longest: float) -> Size:
    height, width = np.maximum(np.rint(lengths * SIDE / longest), 1).astype(int).tolist()
    return width, height
