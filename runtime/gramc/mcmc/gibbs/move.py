"""The move that updates single sites: Gibbs sampling, the diffusion, mean field or descent."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Move, SweepBatch
from gramc.mcmc.gibbs.lattice import Lattice
from gramc.mcmc.gibbs.loose import stages
from gramc.mcmc.gibbs.site_plans import site_plans
from gramc.mcmc.gibbs.tables import MILD
from gramc.mcmc.gibbs.threads import CpuLattice
from gramc.mcmc.states import BYTES_OF_LOOKS, States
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


def _seats(rungs: Array, most: int) -> Array:
    """[group, seat]: the chain in each. A group has one rung, and its spare seats hold copies."""
    sizes = np.bincount(rungs)
    typical = -(-len(rungs) // len(sizes))
    width = -(-typical // -(-typical // most))
    members = np.split(np.argsort(rungs, kind="stable"), np.cumsum(sizes)[:-1])
    filled = [each[np.arange(-(-len(each) // width) * width) % len(each)] for each in members]
    return np.concatenate(filled).reshape(-1, width)


class SiteUpdates(Move):
    """A sweep of single sites, colour by colour. `ending` says what an update does.

    The chains of a group are swept as one grid, at one β. So they are seated by their β, and seated
    anew if it comes to differ within a group. It needs `load` before its first sweep.
    """

    def __init__(self, graph: FactorGraph, options: Options, ending: Ending, chains: int) -> None:
        self.graph, self.options, self.ending, self.chains = graph, options, ending, chains
        self._kind = _lattice_type(options.device)
        self._plans = site_plans(graph, ending, options.device)
        self.writes = [field.name for plan in self._plans for field in plan.fields]
        self._chain_axis = (slice(None),) * (ending in AVERAGING)  # what comes before it
        self._sweeps = self._unsaved = self._tallied = 0
        self._totals: dict[str, Array] = {}
        sites = max(math.prod(graph.shape(name)) for name in graph.free)
        self._most_seats = max(1, self._kind.GROUP_SITES // sites)
        groups = -(-chains // self._most_seats)
        self._seats = (np.arange(groups * -(-chains // groups)) % chains).reshape(groups, -1)
        self._seat_of: Array | None = None  # each chain's, unless they are in order
        steady, *changing = options.temperature
        self._lay_out(steady if not changing and graph.couplings.swing < MILD * steady else None)

    def _lay_out(self, weighed_at: float | None) -> None:
        """At a temperature `weighed_at`, tables may hold weights, which serve no other."""
        graph, options, shape = self.graph, self.options, self._seats.shape
        keys = (options.key(_SWEEPS, self.chains, n) for n in range(len(self._plans)))
        self.lattices = [
            self._kind(graph, plan, options, self.ending, *shape, key, weighed_at)
            for plan, key in zip(self._plans, keys, strict=True)
        ]
        weighed = weighed_at and any(lattice.tables.multiplied for lattice in self.lattices)
        self._only_beta = 1 / weighed_at if weighed_at and weighed else None
        loose = any(field.loose for plan in self._plans for field in plan.fields)
        self._stages = list(stages(self.lattices)) if loose or self.ending == "descent" else []
        self._work_a_sweep = sum(lattice.work_a_sweep() for lattice in self.lattices)
        self._work_a_sweep += sum(costs.work for _, costs, _ in self._stages)

    def _group_betas(self, betas: Array) -> Array:
        """[group or 1, sweep], once the seats and the tables suit them."""
        mixed = betas.shape[1] > 1 and np.ptp(betas[:, self._seats], axis=2).any()
        reweighed = self._only_beta is not None and (betas != self._only_beta).any()
        if mixed or reweighed:
            self._save_tallies()
            fields, shape = self.fields(), self._seats.shape
            if mixed:
                rungs = np.unique(betas, axis=1, return_inverse=True)[1].ravel()
                self._seats = _seats(rungs, self._most_seats)
                self._seat_of = np.unique(self._seats, return_index=True)[1]
            if reweighed or shape != self._seats.shape:
                self._lay_out(None)
            self.load(fields)
        by_group = betas if betas.shape[1] == 1 else betas[:, self._seats[:, 0]]
        return np.asarray(by_group.T.clip(1e-30, 1e30))

    def load(self, changed: Fields) -> None:
        """Takes positions [chain, *sites], or under mean field, [symbol, chain, *sites]."""
        for n, lattice in enumerate(self.lattices):
            for number, name in enumerate(lattice.names):
                if (values := changed.get(name)) is None:
                    continue
                if self._seat_of is not None or self._seats.size > self.chains:
                    values = values.take(self._seats.ravel(), len(self._chain_axis))
                lattice.set_field(name, values)
                if self.ending == "descent":
                    lattice.extra[...] = lattice.state
                elif self.ending == "langevin":
                    key = self.options.key(_DIFFUSION, self.chains, self._sweeps, n, number)
                    noise = np.random.default_rng(key).standard_normal(values.shape, np.float32)
                    sizes = np.abs(noise) + 1e-30
                    latent = lattice.fetch("extra")[:, number]
                    lattice.put(latent, name, np.where(values, sizes, -sizes))
                    lattice.changed("extra")

    def advance(self, batch: SweepBatch) -> None:
        betas, tallying = self._group_betas(batch.betas), self.ending == "tally"
        most = TALLIES_IN_INT32 if tallying else MOST_SWEEPS_A_CALL
        for first in range(0, len(batch.betas), most):
            some = betas[:, first : first + most]
            if self._unsaved + some.shape[1] > most or batch.tallied != self._tallied:
                self._save_tallies()
            self._sweep(some)
            self._tallied = batch.tallied
            if tallying and batch.tallied:
                self._unsaved += some.shape[1]
            elif tallying:
                for lattice in self.lattices:
                    lattice.clear_tallies()
        self.work += len(batch.betas) * self._work_a_sweep

    def _sweep(self, betas: Array) -> None:
        if self._stages:
            for step in range(betas.shape[1]):
                for lattice, costs, passes in self._stages:
                    costs.refresh()
                    lattice.sweep(passes, betas[:, step : step + 1], self._sweeps + step)
                for lattice in self.lattices if self.ending == "descent" else ():
                    lattice.take_step()
        else:
            for lattice in self.lattices:
                lattice.sweep(range(len(lattice.schedule.passes)), betas, self._sweeps)
        self._sweeps += betas.shape[1]

    def _seats_of_first(self, chains: int) -> slice | Array:
        return slice(chains) if self._seat_of is None else self._seat_of[:chains]

    def fields(self) -> Fields:
        asked = *self._chain_axis, self._seats_of_first(self.chains)
        return {name: each.field(name)[asked] for each in self.lattices for name in each.names}

    def _only_lattice(self) -> CpuLattice | None:
        """If one kernel makes whole sweeps, and its cells are all that a state is."""
        lattice, *others = self.lattices
        plain = self.ending in ("draw", "tally") and not (others or self._stages)
        swept = plain and len(lattice.schedule.passes)
        return lattice if swept and isinstance(lattice, CpuLattice) else None

    def _states(self, lattice: CpuLattice, looks: Array) -> States:
        seats = self._seats_of_first(self.chains)

        def unpack() -> Fields:
            return {name: each[:, seats] for name, each in lattice.unpacked(looks).items()}

        return States(unpack, len(looks), lattice.storage, looks, seats)

    def states(self) -> States:
        if not (lattice := self._only_lattice()):
            return super().states()
        return self._states(lattice, lattice.state.reshape(1, lattice.groups, -1))

    def watched(self, batch: SweepBatch, every: int) -> Iterator[States]:
        self._group_betas(batch.betas)  # which may lay the lattice out anew
        lattice, longest = self._only_lattice(), min(TALLIES_IN_INT32, MOST_SWEEPS_A_CALL)
        most = lattice and min(BYTES_OF_LOOKS // lattice.state.nbytes, longest // every)
        if not (lattice and most):
            yield from super().watched(batch, every)
            return
        shape = min(most, len(batch.betas) // every), lattice.groups, lattice.state[0].size
        lattice.looks = np.empty(shape, lattice.state.dtype)
        for part in batch.parts(most * every):
            lattice.every = every
            self.advance(part)
            lattice.every = 0
            if count := len(part.betas) // every:
                yield self._states(lattice, lattice.looks[:count])

    def permute(self, order: Array) -> None:
        if not (lattice := self._only_lattice()):
            return super().permute(order)
        seats = np.arange(self.chains) if self._seat_of is None else self._seat_of
        moved = order != np.arange(self.chains)
        return lattice.reseat(seats[moved], seats[order[moved]])

    def _save_tallies(self) -> None:
        """Moves them from the kernel's 32-bit counts to the totals."""
        for lattice in self.lattices if self._unsaved else ():
            for name, planes in zip(lattice.names, lattice.symbol_planes, strict=True):
                counts = lattice.take(lattice.fetch("extra")[:, planes.start : planes.stop], name)
                total = counts[:, self._seats_of_first(self._tallied)].sum(axis=1, dtype=np.int64)
                self._totals[name] = self._totals.get(name, 0) + total
            lattice.clear_tallies()
        self._unsaved = 0

    def tallies(self) -> dict[str, Array]:
        """Each site's mean conditional probabilities, [*sites, symbol]: Rao-Blackwellised."""
        self._save_tallies()
        for name, counts in self._totals.items():
            if (pins := self.graph.pinned.get(name)) is not None:
                counts[(pins[pins >= 0], *np.nonzero(pins >= 0))] = 1
        return {name: np.moveaxis(a / a.sum(axis=0), 0, -1) for name, a in self._totals.items()}

    def clear_tallies(self) -> None:
        self._save_tallies()
        self._totals = {}

    def diagnostics(self) -> dict[str, Any]:
        couplings = self.graph.couplings
        return {
            "block": "site",
            **({"connectivity": couplings.connectivity} if couplings.hard else {}),
            "device": self.options.device,
            "storage": "bits" if all(plan.packed for plan in self._plans) else "lanes",
            "colours": max(plan.colours for plan in self._plans),
        }

    def doubts(self) -> list[str]:
        return self.graph.couplings.notes

    def biases(self) -> list[str]:
        if self.graph.couplings.sites_connect:
            return []
        return [
            "No symbol is always safe to write, so moves of single sites may not reach every "
            "legal state, and the result may depend on the start."
        ]
