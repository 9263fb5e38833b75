"""Jumps between wells: the ends of some descents in, proposals that carry cells across out.

A cell keeps its distance from the bottom of its well, in units of the well's widths, and takes the
labels of the other well. Between Gaussian wells that is taken just as their weights say.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import wrapped
from gramc.graph.problem import Fields, position_type
from gramc.graph.reals.coordinates import Coordinates
from gramc.mcmc.reals.cells import Cells
from gramc.mcmc.reals.descents import Descents
from gramc.mcmc.reals.moves import RandomMap
from gramc.mcmc.reals.proposals import with_pins

MOST_WELLS = 16  # of a cell; beyond those that stand for constant labels
APART = 2.0  # widths, within which two ends are one well
MOST_CORRELATED = 256  # real sites of a cell, up to which its wells get a whole Hessian
OVERLAP = 4.0  # widths, within which HMC and the labels' own moves soon cross between two wells
WITHIN_PERIOD, SELDOM = 4, 8  # rounds between moves within a well, and between any that are spare
OUTLYING, PRIOR_LOOKS = 8.0, 20  # widths that a look may count for; looks that curvature is worth
WIDEST = 1e4  # the ratio of the widths of a broad well and a narrow one that share a centre


@dataclass
class Minima:
    """The ends of descents, the most wanted first. Each array begins with an axis of them."""

    points: Array
    widths: Array
    labels: Fields
    settled: Array  # whether each site is at the bottom of a well
    free_energies: Array  # of whole states, by Laplace's method
    likely: Array  # whether a whole state may have any weight


class Wells:
    """The distinct wells of each cell. Arrays are [well, cell, member]."""

    def __init__(self, cells: Cells, coordinates: Coordinates, ends: Minima) -> None:
        self.cells, self._coordinates = cells, coordinates
        self._reals = [name for name in cells.names if name in coordinates.parts]
        self._labelled = [name for name in cells.names if name not in coordinates.parts]
        numbers = {
            n: np.arange(part.start, part.stop)[None] for n, part in coordinates.parts.items()
        }
        self._columns = columns = cells.gathered(numbers, self._reals)[0]
        self._free = np.isnan(coordinates.pins)[columns]
        self._roots = coordinates.is_root[columns] & self._free
        self._angles = np.zeros(columns.shape, bool)
        for name in coordinates.angles:
            self._angles |= np.isin(columns, numbers[name])
        self.centres = ends.points[:, columns]
        self._widths = np.where(self._free, ends.widths[:, columns], 1)
        self._labels = self._labels_of(ends.labels, len(ends.points))
        usable = ends.likely[:, None] | ends.settled[:, columns].all(axis=-1)
        if cells.count == 1:
            usable = ends.likely[:, None].copy()
        self.rows, self.counts = self._distinct(usable)
        self.centres, self._widths, self._labels = (
            each[self.rows, np.arange(cells.count)]
            for each in (self.centres, self._widths, self._labels)
        )
        self._volumes = np.log(self._widths).sum(axis=-1)
        self._whitening: Array | None = None  # and its inverse, [well, cell, member, member]
        self._colouring: Array | None = None
        # What chains have shown of each field's mean and spread, in those units.
        self._shifts, self._spreads = np.zeros(self.centres.shape), np.ones(self.centres.shape)
        self._sizes = [cells.of_site[name].size // cells.count for name in self._reals]
        self._seen = np.zeros((3, *self.centres.shape[:2], len(self._sizes)))  # sums of powers

    def _labels_of(self, fields: Fields, chains: int) -> Array:
        if not self._labelled:
            return np.zeros((chains, self.cells.count, 0), np.uint8)
        return self.cells.gathered(fields, self._labelled)

    def _offsets(self, values: Array, centres: Array) -> Array:
        offsets = values - centres
        return np.where(self._angles, wrapped(offsets), offsets) if self._angles.any() else offsets

    def _distinct(self, left: Array) -> tuple[Array, Array]:
        """[well, cell]: the end that stands for each well; and how many each cell has."""
        rows: list[Array] = []
        counts, cells = np.zeros(self.cells.count, int), np.arange(self.cells.count)
        most = MOST_WELLS + max(map(self.cells.problem.symbols, self._labelled), default=0)
        while left.any() and len(rows) < most:
            rows.append(first := left.argmax(axis=0))
            counts += left.any(axis=0)
            gaps = np.abs(self._offsets(self.centres, self.centres[first, cells]))
            apart = gaps > APART * np.minimum(self._widths, self._widths[first, cells])
            left &= apart.any(axis=-1) | (self._labels != self._labels[first, cells]).any(axis=-1)
        return np.array(rows), counts

    def correlate(self, descents: Descents, ends: Minima) -> None:
        """Replaces the widths by the root of each cell's Hessian, found by secants of a width.

        `descents` has a chain for each well. All cells are probed at once, with random signs.
        """
        wells, count, members = self.centres.shape
        points = ends.points[self.rows[:, 0]]
        points[:, self._columns] = self.centres
        labels = {name: each[self.rows[:, 0]] for name, each in ends.labels.items()}
        descents.objective.hold({}, labels | self.cells.scattered(self._labels, self._labelled))
        random, hessians = np.random.default_rng(0), np.empty((wells, count, members, members))
        for member in range(members):
            signs, away = random.choice([-0.5, 0.5], count), np.zeros_like(points)
            away[:, self._columns[:, member]] = (self._widths * self._free)[..., member] * signs
            change = (descents(points + away)[1] - descents(points - away)[1])[:, self._columns]
            hessians[..., member] = change * self._widths / (2 * signs[:, None])
        hessians = (hessians + hessians.swapaxes(-1, -2)) / 2
        hessians += np.eye(members) * ~self._free[..., None]
        bends, ways = np.linalg.eigh(np.nan_to_num(hessians, posinf=0, neginf=0))
        bends[bends[..., 0] <= 1e-12] = 1  # no minimum, or none that the secants can see

        def power(exponent: float) -> Array:
            return np.asarray((ways * bends[..., None, :] ** exponent) @ ways.swapaxes(-1, -2))

        self._whitening, self._colouring = power(0.5), power(-0.5)
        self._volumes -= np.log(bends).sum(axis=-1) / 2

    @property
    def worth_correlating(self) -> bool:
        return len(self.centres) > 1 and 1 < self.centres.shape[-1] <= MOST_CORRELATED

    @staticmethod
    def _times(matrices: Array | None, well: int, vectors: Array) -> Array:
        if matrices is None:
            return vectors
        return np.asarray((vectors.swapaxes(0, 1) @ matrices[well]).swapaxes(0, 1))

    def _located(self, values: Array, labels: Array, counts: Array) -> tuple[Array, Array]:
        """Each cell's well, by its labels and then by the Gaussians; and where it lies in that."""
        for well in range(counts.max()):
            offsets = self._offsets(values, self.centres[well]) / self._widths[well]
            own = self._times(self._whitening, well, offsets)
            if self._seen.any():
                own = (own - self._shifts[well]) / self._spreads[well]
            cost = np.einsum("ijk,ijk->ij", own, own) / 2 + self._volumes[well]
            wrong = (labels != self._labels[well]).sum(axis=-1) if self._labelled else 0
            if not well:
                found, places, least, fewest = np.zeros(cost.shape, int), own, cost, wrong
                continue
            better = ((wrong < fewest) | ((wrong == fewest) & (cost < least))) & (well < counts)
            found, places = np.where(better, well, found), np.where(better[..., None], own, places)
            least, fewest = np.where(better, cost, least), np.where(better, wrong, fewest)
        return found, places

    def _values(self, fields: Fields) -> tuple[Array, Array]:
        """The cells' points and labels."""
        roots = {n: np.sqrt(fields[n]) for n in self._reals if n in self._coordinates.rooted}
        values = self.cells.gathered(fields | roots, self._reals)
        return values, self._labels_of(fields, len(values))

    def _learn(self, fields: Fields) -> None:
        """Matches each field's moments in each well. Curvature misjudges a skewed or heavy-tailed
        site, which strands it in the tail, and a jump of many sites by that much for each."""
        wells, places = self._located(*self._values(fields), self.counts)
        every, firsts = np.arange(self.cells.count), np.cumsum([0, *self._sizes[:-1]])
        places = places * self._spreads[wells, every] + self._shifts[wells, every]
        for power, seen in enumerate(self._seen):
            values = places.clip(-OUTLYING, OUTLYING) ** power * self._free
            sums = np.add.reduceat(values, firsts, axis=-1)
            for well, own in enumerate(seen):
                own += np.einsum("ij,ijk->jk", wells == well, sums)
        count, first, second = self._seen.repeat(self._sizes, axis=-1)
        self._volumes -= np.log(self._spreads).sum(axis=-1)
        self._shifts = first / (count + PRIOR_LOOKS) * self._free
        variances = (second + PRIOR_LOOKS) / (count + PRIOR_LOOKS) - self._shifts**2
        self._spreads = np.where(self._free, np.sqrt(variances), 1)
        self._volumes += np.log(self._spreads).sum(axis=-1)

    def _carried(
        self, fields: Fields, random: np.random.Generator, across: bool
    ) -> tuple[Fields, Array]:
        cells, coordinates = self.cells, self._coordinates
        rooted = [name for name in self._reals if name in coordinates.rooted]
        (values, labels), every = self._values(fields), np.arange(cells.count)
        # The first two wells are alike in neighbouring cells, so that clusters can swap them.
        counts = np.minimum(self.counts, 2) if random.random() < 1 / 3 else self.counts
        old, places = self._located(values, labels, counts)
        if across:
            sums = np.where(counts == 2, 1, random.integers(2**30, size=(len(values), 1)))
            new = (sums - old) % counts
            places *= random.choice([-1, 1], (len(values), 1, 1))
            jacobian = self._volumes[new, every] - self._volumes[old, every]
        else:
            new, (places, jacobian) = old, self._within(places, random)
        if self._seen.any():
            places = places * self._spreads[new, every] + self._shifts[new, every]
        if self._colouring is not None:
            for well in range(counts.max()):
                places[new == well] = self._times(self._colouring, well, places)[new == well]
        offsets = places * self._widths[new, every] * self._free
        images = self.centres[new, every] + offsets
        before, after = self._labels[old, every], self._labels[new, every]
        others = np.where(labels == before, after, np.where(labels == after, before, labels))
        wrong = (self._roots & (images <= 0)) | (self._angles & (np.abs(offsets) >= math.pi))
        valid = ~(wrong | ~np.isfinite(images**2)).any(axis=-1)
        valid &= self._located(images, others, counts)[0] == new
        if rooted:
            jacobian += np.log(np.where(self._roots, images / values, 1)).sum(axis=-1)
        found = cells.scattered(images, self._reals)
        found |= {name: found[name] ** 2 for name in rooted}
        found |= {name: wrapped(found[name]) for name in coordinates.angles if name in found}
        for name, field in cells.scattered(others, self._labelled).items():
            found[name] = field.astype(position_type(cells.problem.symbols(name)), copy=False)
        image = with_pins(cells.problem, cells.chosen(valid, found, fields), fields)
        return image, np.where(valid, jacobian, 0)

    def _within(self, places: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """A reflection in a random point, or else an inversion in a random sphere, which crosses
        to a far broader well about the same centre, or to a heavy tail."""
        members = np.maximum(self._free.sum(axis=-1), 1)
        if random.random() < 1 / 3:
            points = random.standard_normal(places.shape) * self._free
            return 2 * points / np.sqrt(members)[:, None] - places, np.zeros(places.shape[:2])
        shape = (len(places), 1) if random.random() < 0.5 else places.shape[:2]
        ratios = members * WIDEST ** random.random(shape) / np.square(places).sum(axis=-1)
        return places * ratios[..., None], members * np.log(ratios)

    @property
    def far_apart(self) -> bool:
        """Whether a cell has wells that nothing but a jump would soon cross."""
        widths = self._widths
        gaps = self._offsets(self.centres, self.centres[0]) / np.maximum(widths, widths[0])
        squares = (gaps**2 + 2 * np.log(widths / widths[0]) ** 2).sum(axis=-1)
        overlap = self._whitening is None and self._labels.size > 0 and squares.max() < OVERLAP**2
        return len(self.centres) > 1 and not overlap

    def across(self, spare: bool, gaussian: bool) -> list[RandomMap]:
        """The jump, if there are several wells. It is seldom made if `spare`, or if all overlap."""
        if len(self.centres) == 1:
            return []
        spare |= not self.far_apart
        learn = None if gaussian else self._learn
        return [RandomMap(partial(self._carried, across=True), SELDOM if spare else 1, learn)]

    def within(self, gaussian: bool) -> list[RandomMap]:
        """The moves within a well, unless the wells are `gaussian` and one step suits them all."""
        if gaussian and (self._widths.max(axis=0) < OVERLAP * self._widths.min(axis=0)).all():
            return []
        return [RandomMap(partial(self._carried, across=False), WITHIN_PERIOD)]
