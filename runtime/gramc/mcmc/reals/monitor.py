"""What chains of real fields must agree on: their fields in, the worst R̂ and what has it out."""

import math
from collections.abc import Callable

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem
from gramc.mcmc.diagnostics import Monitor, broad_levels, split_r_hat

SITES_WATCHED = 16  # at every look, which a prime stride spreads over the grid
SITES_A_STRAY = 2**12  # one site in so many may lag: a large image always has a few that do
RARE = 0.002  # the variance of a symbol that is too rare to change a probability


class RealMonitor(Monitor):
    """Watches the energy, and each field's level in broad regions and at some sites. With
    `every_site`, the chains' means are compared at all sites too."""

    def __init__(
        self, problem: Problem, state: Callable[[], tuple[Array, Fields]], every_site: bool
    ) -> None:
        """`state` gives the energies and the fields."""
        super().__init__(self._watched)
        self._problem, self._state, self._every_site = problem, state, every_site
        self.forget()

    def forget(self) -> None:
        super().forget()
        self._sums: dict[str, tuple[Array, Array, Array]] = {}  # an origin, and two powers

    def _watched(self) -> dict[str, Array]:
        energy, fields = self._state()
        found = {"the energy": energy}
        for name, field in fields.items():
            parts = [field]
            if name in self._problem.free:
                parts = [
                    field == symbol for symbol in range(1, self._problem.symbols(name))
                ] or parts
            elif self._problem.program.reals[name].circular:
                # The last is kept by a rotation, which would hide any difference in the others.
                first = field[:, *(slice(1),) * (field.ndim - 1)]
                parts = [np.cos(field), np.sin(field), np.cos(field - first)]
            levels = broad_levels(field if name in self._problem.free else parts[-1])
            found[f"the broad layout of `{name}`"] = levels
            flat = (np.stack(parts, -1) if len(parts) > 1 else parts[0]).reshape(len(field), -1)
            if name not in self._problem.free:
                some = np.arange(min(flat.shape[1], SITES_WATCHED)) * 7919 % flat.shape[1]
                found[f"single sites of `{name}`"] = flat[:, some]
            if self._every_site:
                self._add(name, flat)
        return found

    def _add(self, name: str, flat: Array) -> None:
        if name not in self._sums:
            self._sums[name] = flat[0].astype(float), np.zeros(flat.shape), np.zeros(flat.shape[1])
        origin, sums, squares = self._sums[name]
        sums += (values := flat - origin)
        squares += np.einsum("ij,ij->j", values, values)

    def disagreement(self) -> tuple[float, str]:
        found = [(float(split_r_hat(each).max()), what) for what, each in self.series().items()]
        looks = len(self._looks)
        for name, (origin, sums, squares) in self._sums.items():
            means = sums / looks
            within = np.maximum(squares / len(sums) / looks - (means**2).mean(axis=0), 0)
            within += RARE if name in self._problem.free else (1e-11 * origin) ** 2 + 1e-300
            ratios = np.sort(means.var(axis=0, ddof=1) / within)
            # By chance, the largest of many ratios grows as the log of their number.
            many = max(math.log(len(ratios), SITES_WATCHED), 1)
            worst = ratios[-1 - len(ratios) // SITES_A_STRAY] / many
            found.append((math.sqrt(1 + max(worst - 1 / looks, 0)), f"single sites of `{name}`"))
        return max(found)
