"""Measures of discrete chains: their states in, estimates that respect the symmetries out."""

import math
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.observables import Observables
from gramc.graph.problem import Fields
from gramc.mcmc.estimates import Estimates
from gramc.mcmc.states import States, states_of
from gramc.mcmc.symmetry import Symmetry
from gramc.mcmc.totals import Totals
from gramc.measurement import Measurement
from gramc.solving import Options
from gramc_compiler.ir.program import ENERGY

TRIED, TRIES = 8, 3  # chains on which measures are tried for symmetry, and images of each
_IMAGES = 133  # the purpose of a random key


class Measurer:
    """Measures that a symmetry changes are taken of a random image of each state."""

    def __init__(self, graph: FactorGraph, options: Options, symmetry: Symmetry) -> None:
        self.graph, self.symmetry = graph, symmetry
        self.named = bool(graph.program.measures.names)
        self.estimates = Estimates(Observables(graph, options.threads))
        self.totals = Totals(graph, self.estimates.observables.sums)
        self._random = np.random.default_rng(options.key(_IMAGES))
        self._temperature, self.looks = options.temperature[-1], 0
        self._relabels = self._translates = False
        self._ranges: dict[str, Array] = {}

    def _values(self, states: States, chains: int) -> dict[str, Array]:
        observables = self.estimates.observables
        totals = {name: each[:, :chains] for name, each in self.totals(states).items()}
        whole = states.fields() if observables.need_fields else {}
        fields = {name: each[:, :chains] for name, each in whole.items()}
        return observables(totals.pop(ENERGY), fields, totals)

    def try_symmetries(self, fields: Fields) -> None:
        """Finds out on these chains which symmetries change a measure, and how far it ranges."""
        if not self.named:
            return
        step = -(-len(next(iter(fields.values()))) // TRIED)
        fields = {name: np.concatenate([each[::step]] * TRIES) for name, each in fields.items()}
        before = self._values(states_of(fields), TRIED * TRIES)
        with np.errstate(invalid="ignore"):
            for name, values in before.items():
                reach = np.nan_to_num(np.ptp(values[0].astype(float), axis=0), posinf=0)
                self._ranges[name] = np.maximum(self._ranges.get(name, 0), reach)

        def changes(image: Fields) -> bool:
            after = self._values(states_of(image), TRIED * TRIES)
            return not all(np.allclose(after[n], before[n], 1e-9, 0, True) for n in before)

        for generator in self.symmetry.generators:
            image = {n: p.astype(fields[n].dtype)[fields[n]] for n, p in generator.items()}
            self._relabels |= changes(fields | image)
        self._translates |= changes(self.symmetry.translated(fields, self._random))

    def add(self, states: States, chains: int) -> Array:
        """Takes the first chains, and returns their energies [look, chain]."""
        if self._relabels or self._translates:
            cold = {name: each[:, :chains] for name, each in states.fields().items()}
            flat = {name: each.reshape(-1, *each.shape[2:]) for name, each in cold.items()}
            flat = self.symmetry.relabelled(flat, self._random) if self._relabels else flat
            flat = self.symmetry.translated(flat, self._random) if self._translates else flat
            images = {name: each.reshape(cold[name].shape) for name, each in flat.items()}
            states = States(lambda: images, states.looks)
        self.estimates.add(values := self._values(states, chains))
        self.looks += values[ENERGY].size
        return values[ENERGY]

    def forget(self) -> None:
        self.estimates.forget()
        self.looks = 0

    def measurements(self, mixed: bool) -> dict[str, Measurement]:
        """Unless chains have `mixed`, what parts them is no noise, and adds to the error whole."""
        found = self.estimates.measurements()
        for name, each in found.items():
            # A state that no look has met has a chance of about 1/n, so lies log n higher, and
            # may move a measure as far as the starts do.
            higher = self._temperature * math.log(self.looks + 1)
            unseen = (higher if name == ENERGY else self._ranges.get(name, 0)) / self.looks
            parted = 0 if mixed or each.trace is None else each.trace.mean(axis=1).std(axis=0)
            error = np.hypot(each.error, unseen + parted)
            found[name] = replace(each, error=error if np.ndim(error) else float(error))
        return found
