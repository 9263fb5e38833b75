"""The leapfrog steps of Hamiltonian paths, on chains side by side.

Chains move in coordinates u in which every site has about the same curvature: a real value is
scale · u, and a root is scale · log(1 + eᵘ), which keeps it positive and its Jacobian smooth.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.memory import aligned
from gramc.backend.simd.functions import absolute, exp, log, maximum
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, bits_of, cast, total, where
from gramc.graph.reals.objective import Objective

# The planes of a state, each [chain, site]. Its gradient is in u, and has the Jacobian's.
U, POINT, GRADIENT, MOMENTUM, _PULL, _SLOPE = range(6)
_FREE, _ROOTED, _PIN, _SCALE = range(4)  # rows of the table of sites; each rung has one of scales


class PhasePoint(NamedTuple):
    """The position and momentum of each chain."""

    planes: Array  # with each row in whole vectors
    energy: Array  # times β, less the log Jacobian
    objective: Array  # the objective's own energy


class Leapfrog:
    """The integrator, with a β for each chain. The chains are in `rungs` of equally many, each
    with a diagonal mass matrix of 1 / `scales`²."""

    def __init__(self, objective: Objective, scales: Array, rungs: int = 1) -> None:
        self.objective, self.size = objective, len(scales)
        self.betas, self.leaps = np.ones(len(objective.values)), 0
        coordinates = objective.coordinates
        free = np.isnan(coordinates.pins)
        self._sites = aligned((_SCALE + rungs, -(-self.size // LANES) * LANES), np.float64)
        rows = free, coordinates.is_root & free, np.nan_to_num(coordinates.pins)
        self._sites[:_SCALE, : self.size] = rows
        self.scales = self._sites[_SCALE:, : self.size]  # [rung, site]
        self.scales[:] = scales
        self._half_leap = _kernel(bool(coordinates.rooted))

    def by_rung(self, values: Array) -> Array:
        """A view [rung, chain, ...]."""
        return values.reshape(len(self.scales), -1, *values.shape[1:])

    def state(self, points: Array) -> PhasePoint:
        """The phase point at rest at those points."""
        planes = aligned((_SLOPE + 1, len(points), self._sites.shape[1]), np.float64)
        u = planes[U, :, : self.size]
        np.divide(self.by_rung(points), self.scales[:, None], out=self.by_rung(u))
        for part in self.objective.coordinates.roots:
            ratio = np.maximum(u[:, part], 1e-150)
            u[:, part] = ratio + np.log(-np.expm1(-ratio))
        found = PhasePoint(planes, np.zeros(len(points)), np.zeros(len(points)))
        self._move(found, np.zeros(len(points)))
        return found

    def launch(self, start: PhasePoint, path: PhasePoint, random: np.random.Generator) -> None:
        """Puts `path` at `start`, with fresh momenta."""
        path.planes[:MOMENTUM], path.energy[:] = start.planes[:MOMENTUM], start.energy
        noise = random.standard_normal((len(path.energy), self.size))
        path.planes[MOMENTUM, :, self.size :] = 0
        np.multiply(
            noise, self._sites[_FREE, : self.size], out=path.planes[MOMENTUM, :, : self.size]
        )

    def leap(self, path: PhasePoint, steps: Array, summed: bool = True) -> None:
        """One leapfrog step. Unless `summed`, it leaves the path without its energy."""
        self._move(path, steps, summed)
        self.leaps += 1

    def _move(self, path: PhasePoint, steps: Array, summed: bool = True) -> None:
        planes, energy, own = path
        arguments = planes, self._sites, steps, energy, self.betas
        self._half_leap(*arguments, False)
        points, pulls = planes[POINT, :, : self.size], planes[_PULL, :, : self.size]
        own[:] = self.objective(points, pulls, summed)[0]
        energy += own * self.betas
        self._half_leap(*arguments, True)


@cache
def _kernel(rooted: bool) -> Kernel:
    @Kernel
    def half_leap(
        planes: Array, sites: Array, steps: Array, energy: Array, betas: Array, second: bool
    ) -> None:
        """The first half moves the points, and leaves −log Jacobian in `energy`. The second
        turns the objective's gradient there into one in u. Both give half a kick."""
        width = planes.shape[2]
        plane = planes.shape[1] * width
        for chain in range(len(steps)):
            step, beta, jacobian = steps[chain], betas[chain], cast(0, np.float64)
            scales = (_SCALE + chain * (len(sites) - _SCALE) // len(steps)) * width
            for site in range(0, width, LANES):
                at = chain * width + site
                gradient = load(planes, GRADIENT * plane + at)
                if second:
                    pull = load(planes, _PULL * plane + at) * beta
                    gradient += pull * load(planes, _SLOPE * plane + at)
                momentum = load(planes, MOMENTUM * plane + at) - gradient * (step / 2)
                store(planes, MOMENTUM * plane + at, momentum)
                if not second:
                    # A chain whose momentum is no number is lost, but operators need finite input.
                    u = load(planes, U * plane + at)
                    u = where(absolute(u + step * momentum) < math.inf, u + step * momentum, u)
                    store(planes, U * plane + at, u)
                    value, slope, gradient = u, cast(1, np.float64), cast(0, np.float64)
                    if rooted:
                        is_root = load(sites, _ROOTED * width + site) > 0
                        if bits_of(is_root):
                            small = exp(-absolute(u))
                            whole = 1 + small
                            share = 1 / whole
                            # The last term is what rounding `whole` has lost.
                            soft = maximum(u, 0) + (log(whole) + (small - (whole - 1)) * share)
                            rise = where(u > 0, share, small * share)
                            value, slope = where(is_root, soft, u), where(is_root, rise, 1)
                            gradient = where(is_root, rise - rise / soft - 1, 0)
                            jacobian += where(is_root, log(soft * rise), 0)
                    scale = load(sites, scales + site) * load(sites, _FREE * width + site)
                    store(
                        planes, POINT * plane + at, value * scale + load(sites, _PIN * width + site)
                    )
                    store(planes, _SLOPE * plane + at, slope * scale)
                store(planes, GRADIENT * plane + at, gradient)
            if not second:
                energy[chain] = -total(jacobian)

    return half_leap
