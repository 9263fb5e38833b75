"""The paper's network: the mean-field equations (14), iterated while β rises from 0.01 to 2.

The equations and the energies are the compiler's. The paper's own dynamics diverge, so each update
is damped, and the membership numbers take a Newton step.
"""

from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.geometry import evaluate, named, unit
from gramc.links.graph import LinkGraph
from gramc.mcmc.driver import temperatures
from gramc.solving import Options, progress

FIRST_BETA, LAST_BETA, APPROACH = 0.01, 2.0, 0.9
STAGES, SWEEPS_A_STAGE = 40, 25
_DAMPING = 0.3
_LEAST_GAP = 0.02  # of β below its last value, for a schedule that reaches or passes it
_LEAST_U = 1e-4  # nearer to 0, the formula for a membership number loses its digits
_FIRST_TURN, _LONGEST_TURN = 0.1, 0.5


def _schedule(options: Options) -> Array:
    """β for each sweep."""
    sweeps = options.sweeps or STAGES * SWEEPS_A_STAGE
    if options.temperature != (1.0,):
        return 1 / temperatures(options, np.arange(sweeps))
    stages = LAST_BETA - (LAST_BETA - FIRST_BETA) * APPROACH ** np.arange(STAGES)
    return np.asarray(stages[(np.arange(1, sweeps + 1) * len(stages) - 1) // sweeps])


class MeanFieldNetwork:
    """χ [step, arc], ψ [start, dot], ζ [kind, dot], v [dot], and a direction for each dot."""

    def __init__(self, graph: LinkGraph) -> None:
        self.law = law = graph.triples.law
        self.starts, self.steps = graph.triples.starts, graph.triples.steps
        self.points, self.uniform = graph.scene.points.T, graph.scene.uniform
        self.tails, self.heads, self.count = graph.arcs.tails, graph.arcs.heads, len(graph.lone)
        self._dots = np.arange(self.count)
        self._fixed = [  # for starts, and for steps
            law.values | named(p=self.points[:, tails], q=self.points[:, heads])
            for tails, heads in ((self._dots, self._dots), (self.tails, self.heads))
        ]
        # As in the paper, a curve's stop is charged to its start, so that ζ has no weight.
        stops = np.where(law.stops > 0, law.stops, 1)
        with np.errstate(divide="ignore"):
            shares = law.chances * stops[law.targets] / np.append(stops, 1)[law.sources]
            self.log_g = np.log(shares) - [density.log_z for density in law.densities]
        self.chi = np.zeros((len(self.steps), len(self.tails)))
        self.psi = np.full((len(self.starts), self.count), 1 / len(self.starts))
        self.zeta = np.outer(law.stops > 0, np.full(self.count, 0.5))
        self.u = np.full(self.count, -1.0)
        self.directions = self._first_directions(graph)
        self.turns, self.slopes = np.full(self.count, _FIRST_TURN), np.zeros((3, self.count))

    def _first_directions(self, graph: LinkGraph) -> Array:
        """Along each dot's likeliest link, the way that is nearer to a common heading."""
        order = np.argsort(graph.links.sum(axis=1), kind="stable")
        toward = np.arange(self.count)
        toward[self.tails[order]] = self.heads[order]
        directions = unit(self.points[:, toward] - self.points)
        return np.asarray(directions * np.where(directions.sum(axis=0) < 0, -1, 1))

    def _equation(self, name: str, **values: Any) -> Array:
        return evaluate(self.law.visual.network.equations[name], values | {"N": self.count})

    def _ends(self, production: int) -> tuple[Array, Array]:
        return (self.tails, self.heads) if production in self.steps else (self._dots, self._dots)

    def _variables(self, production: int) -> dict[str, Any]:
        kept = self.law.visual.productions[production].direction == "kept"
        a, b = (self.directions.take(dots, axis=1) for dots in self._ends(production))
        return self._fixed[production in self.steps] | named(a=a, b=a if kept else b)

    def _energy(self, production: int, penalty: float) -> Array:
        each = self.law.visual.productions[production]
        energy = evaluate(each.energy, self._variables(production))
        if each.chart.centre is None:
            energy = energy + self.uniform[self._ends(production)[1]]
        if each.direction == "kept":  # one more constraint, and so one more penalty
            gap = self.directions[:, self.heads] - self.directions[:, self.tails]
            energy = energy + penalty / 2 * (gap**2).sum(axis=0)
        return energy

    def _sum(self, dots: Array, values: Array) -> Array:
        return np.bincount(
            dots, values if values.shape == dots.shape else values + 0 * dots, self.count
        )

    def _mbr(self, name: str) -> Array:
        return self._equation(name, u=-np.maximum(np.abs(self.u), _LEAST_U))

    def sweep(self, beta: float, penalty: float) -> None:
        law, tails, heads = self.law, self.tails, self.heads
        fixed = {"beta": beta, "A": penalty, "B": penalty}
        leaving, held = np.zeros((2, *self.zeta.shape))
        for chi, step in zip(self.chi, self.steps, strict=True):
            leaving[law.sources[step]] += self._sum(tails, chi)
            held[law.targets[step]] += self._sum(heads, chi)
        np.add.at(held, law.targets[self.starts], self.psi)
        chi, lower = self.chi.sum(axis=0), self._mbr("v")
        v = np.where(self.u > 0, self.count + 1 - lower, lower)
        carried = self._sum(heads, chi * v[tails])

        def at(index: str, kind: Any, dots: Any) -> dict[str, Array]:
            by_kind = {"leaving": leaving, "held": held, "zeta": self.zeta}
            found = {name: each[kind][..., dots] for name, each in by_kind.items()}
            found |= {"v": v[dots], "carried": carried[dots]}
            return {f"{name}_{index}": each for name, each in found.items()}

        every = slice(None)
        sigma = self._equation("sigma", tau=self._equation("tau", C=self.psi.sum(), **fixed))
        inputs, opening = np.empty_like(self.chi), np.empty_like(self.psi)
        for number, log_g in enumerate(self.log_g):
            own = fixed | {
                "E": self._energy(number, penalty / beta),
                "log_G": log_g,
                "sigma": sigma,
            }
            if number in self.starts:
                opening[number] = self._equation(
                    "W_start", **own, **at("j", law.targets[number], every)
                )
            else:
                ends = at("i", law.sources[number], tails) | at("j", law.targets[number], heads)
                inputs[number - len(opening)] = self._equation("W", **own, **ends)
        rate = _DAMPING / max(1.0, penalty / 4)
        self._share_out(inputs, opening, rate)
        eta = np.minimum(self._equation("eta", **fixed, **at("i", every, every)), 500)
        self.zeta += rate * (self._equation("zeta", eta=eta) * (law.stops > 0)[:, None] - self.zeta)
        own, link = fixed | at("i", 0, every), fixed | at("j", 0, heads) | {"chi": chi}
        wanted, slope = (
            self._equation(name, **own) + self._sum(tails, self._equation(f"{name}_link", **link))
            for name in ("u", "u_slope")
        )
        self.u += (wanted - self.u) / (1 - slope * self._mbr("v_slope")) / 2
        self.u = np.clip(self.u, -8, 8)
        self._turn()

    def _share_out(self, inputs: Array, opening: Array, rate: float) -> None:
        """g_next: each dot shares 1 among its predecessors and its starts."""
        top = np.maximum(opening.max(axis=0), -1e300)
        np.maximum.at(top, self.heads, inputs.max(axis=0))
        inputs, opening = inputs - top[self.heads], opening - top
        total = (
            np.exp(opening).sum(axis=0) + self._sum(self.heads, np.exp(inputs).sum(axis=0)) + 1e-300
        )
        for shares, own, whole in (
            (self.chi, inputs, total[self.heads]),
            (self.psi, opening, total),
        ):
            shares += rate * (self._equation("chi", W=own, others=whole - np.exp(own)) - shares)

    def _turn(self) -> None:
        """Descends in each direction, by a step that grows until the gradient reverses."""
        network, slopes = self.law.visual.network, np.zeros((3, self.count))
        for number, shares in enumerate([*self.psi, *self.chi]):
            if gradient := network.gradients[number]:
                parts = evaluate(gradient, self._variables(number))
                parts = shares * np.where(np.isfinite(parts), parts, 0)
                for dots, own in zip(self._ends(number), (parts[:3], parts[3:]), strict=True):
                    slopes += [self._sum(dots, part) for part in own]
        slopes -= self.directions * (slopes * self.directions).sum(axis=0)
        onward = (slopes * self.slopes).sum(axis=0) >= 0
        self.turns = np.clip(self.turns * np.where(onward, 1.2, 0.5), 1e-4, _LONGEST_TURN)
        self.directions = unit(self.directions - self.turns * unit(slopes) * slopes.any(axis=0))
        self.slopes = slopes


def settle(graph: LinkGraph, options: Options) -> Array:
    """[arc]: the network's final χ for its pair, both ways together."""
    network, betas = MeanFieldNetwork(graph), _schedule(options)
    with progress(options, len(betas)) as bar:
        for beta in betas:
            network.sweep(beta, LAST_BETA / max(LAST_BETA - beta, _LEAST_GAP))
            bar.update(1)
    chi = network.chi.sum(axis=0)
    return np.asarray(np.minimum(chi + chi[graph.arcs.twins], 1))
