"""Chains that move one site at a time, by any of the emitted endings."""

from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.gibbs.lattice import Lattice
from gramc.mcmc.gibbs.loose import stages
from gramc.mcmc.gibbs.site_plans import site_plans
from gramc.mcmc.gibbs.tables import MILD
from gramc.mcmc.gibbs.threads import CpuLattice
from gramc.solving import Options
from gramc_compiler.codegen.sites.plan import TALLY_UNIT
from gramc_compiler.signature import AVERAGING, Ending

TALLIES_IN_INT32 = 2**31 // TALLY_UNIT - 2
MOST_SWEEPS_A_CALL = 4096  # a GPU is sent the thresholds of each
_SWEEPS, _DIFFUSION = 111, 112  # purposes of random keys


def _lattice_type(device: str) -> type[Lattice]:
    if device == "cpu":
        return CpuLattice
    from gramc.mcmc.gibbs.cuda import require_gpu

    require_gpu()
    from gramc.mcmc.gibbs.cuda.lattice import CudaLattice

    return CudaLattice


class SiteChains:
    def __init__(self, graph: FactorGraph, options: Options, ending: Ending, chains: int) -> None:
        self.graph, self.options, self.ending, self.chains = graph, options, ending, chains
        kind = _lattice_type(options.device)
        plans = site_plans(graph, ending, options.device)
        mild = (
            len(options.temperature) == 1 and graph.couplings.swing < MILD * options.temperature[0]
        )
        self.lattices = [
            kind(graph, plan, options, ending, chains, options.key(_SWEEPS, chains, n), mild)
            for n, plan in enumerate(plans)
        ]
        loose = any(field.loose for plan in plans for field in plan.fields)
        self._stages = list(stages(self.lattices)) if loose or ending == "descent" else []
        self.sweeps = self._unsaved = 0
        self._totals: dict[str, Array] = {}
        self.diagnostics: dict[str, Any] = {
            "block": "site",
            "device": options.device,
            "storage": "bits" if all(each.plan.packed for each in self.lattices) else "lanes",
            "colours": max(each.plan.colours for each in self.lattices),
        }

    def begin(self, start: Fields) -> "SiteChains":
        """Takes positions [chain, *sites], or under mean field, [symbol, chain, *sites]."""
        random = np.random.default_rng(self.options.key(_DIFFUSION, self.chains))
        for lattice in self.lattices:
            for number, name in enumerate(lattice.names):
                values = start[name]
                if lattice.chains > self.chains:
                    values = values[np.arange(lattice.chains) % self.chains]
                lattice.set_field(name, values)
                if self.ending == "descent":
                    lattice.extra[...] = lattice.state
                elif self.ending == "langevin":
                    sizes = np.abs(random.standard_normal(values.shape, np.float32)) + 1e-30
                    lattice.put(lattice.extra[:, number], name, np.where(values, sizes, -sizes))
        return self

    def advance(self, temperatures: Array, tally: bool) -> None:
        if any(lattice.tables.multiplied for lattice in self.lattices):
            assert (temperatures == self.options.temperature[0]).all(), "the tables are for one"
        most = TALLIES_IN_INT32 if self.ending == "tally" else MOST_SWEEPS_A_CALL
        for first in range(0, len(temperatures), most):
            betas = 1 / temperatures[first : first + most]
            if self._unsaved + len(betas) > most:
                self._save_tallies()
            self._sweep(np.clip(betas, 1e-30, 1e30))
            if self.ending == "tally" and tally:
                self._unsaved += len(betas)
            elif self.ending == "tally":
                assert not self._unsaved, "untallied sweeps come before tallied ones"
                for lattice in self.lattices:
                    lattice.clear_tallies()

    def _sweep(self, betas: Array) -> None:
        if self._stages:
            for step in range(len(betas)):
                for lattice, costs, passes in self._stages:
                    costs.refresh()
                    lattice.sweep(passes, betas[step : step + 1], self.sweeps + step)
                for lattice in self.lattices if self.ending == "descent" else ():
                    lattice.take_step()
        else:
            for lattice in self.lattices:
                lattice.sweep(range(len(lattice.schedule.passes)), betas, self.sweeps)
        self.sweeps += len(betas)

    def fields(self) -> Fields:
        asked = slice(None if self.ending in AVERAGING else self.chains)
        return {name: each.field(name)[asked] for each in self.lattices for name in each.names}

    def _save_tallies(self) -> None:
        for lattice in self.lattices:
            for name, planes in zip(lattice.names, lattice.symbol_planes, strict=True):
                counts = lattice.take(lattice.fetch("extra")[:, planes.start : planes.stop], name)
                total = counts[:, : self.chains].sum(axis=1, dtype=np.int64)
                self._totals[name] = self._totals.get(name, 0) + total
            lattice.clear_tallies()
        self._unsaved = 0

    def tallies(self) -> dict[str, Array]:
        self._save_tallies()
        totals, self._totals = self._totals, {}
        for name, pins in self.graph.pinned.items():
            totals[name][(pins[pins >= 0], *np.nonzero(pins >= 0))] = 1
        return {
            name: np.moveaxis(counts / counts.sum(axis=0), 0, -1) for name, counts in totals.items()
        }
