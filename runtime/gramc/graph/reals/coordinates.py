"""A point is [chain, site]: the fields end to end, each nonnegative one as its square root."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import wrapped
from gramc.graph.problem import Fields, Problem


class Coordinates:
    """Between points and fields. Without `roots`, every field is as it is."""

    def __init__(self, problem: Problem, roots: bool = True) -> None:
        self.shapes = {name: problem.shape(name) for name in problem.free_reals}
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        self.parts = {name: slice(*ends[n : n + 2]) for n, name in enumerate(self.shapes)}
        self.size: int = ends[-1]
        self.nonnegative = [name for name in self.shapes if problem.program.reals[name].nonnegative]
        self.angles = [name for name in self.shapes if problem.program.reals[name].circular]
        self.rooted = self.nonnegative if roots else []
        self.is_root = np.zeros(self.size, bool)
        self.roots = [self.parts[name] for name in self.rooted]
        for part in self.roots:
            self.is_root[part] = True
        self._given = problem.pinned_reals
        self.pins = self.point({name: self._given.get(name, np.nan) for name in self.shapes})[0]
        self.pinned = np.flatnonzero(~np.isnan(self.pins))
        if not len(self.pinned):
            self.pins = np.broadcast_to(np.nan, self.size)  # takes no room

    def point(self, fields: dict[str, Array | float], chains: int = 1) -> Array:
        point = np.empty((chains, self.size))
        for name, part in self.parts.items():
            values = np.sqrt(fields[name]) if name in self.rooted else fields[name]
            point[:, part].reshape(chains, *self.shapes[name])[:] = values
        return point

    def with_pins(self, point: Array) -> Array:
        point[..., self.pinned] = self.pins[self.pinned]
        return point

    def fields(self, point: Array) -> Fields:
        found = {}
        for name, part in self.parts.items():
            values = point[..., part].reshape(*point.shape[:-1], *self.shapes[name])
            found[name] = values**2 if name in self.rooted else values.copy()
            if name in self.angles:
                found[name] = wrapped(values)
            if (given := self._given.get(name)) is not None:
                np.copyto(found[name], given, where=~np.isnan(given))
        return found
