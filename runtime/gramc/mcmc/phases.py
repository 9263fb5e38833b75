"""Weighs phases that chains cannot cross between: their states in, each one's weight out.

A pull of λ for each site that leaves one state pins a phase to that state, whose weight is known
under any hard rules. So log Z of the phase is −βE of the state, plus the integral over λ of the
mean number of sites that have left it (thermodynamic integration, after Frenkel and Ladd).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import score
from gramc.mcmc.chains import joined
from gramc.mcmc.diagnostics import AGREED, split_r_hat
from gramc.mcmc.estimates import standard_error
from gramc.mcmc.samplers import gibbs_sampler
from gramc.mcmc.settling import MOST_WORK, TOLERANCE, Settling
from gramc.mcmc.states import States
from gramc.mcmc.symmetry import Symmetry
from gramc.mcmc.totals import Totals
from gramc.mcmc.window import LEAST_COUNT, SweepWindow
from gramc.measurement import Measurement
from gramc.solving import Answer, Options
from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.program import ENERGY, Term
from gramc_compiler.ir.reads import Extent, Read, Slot

MOST_PHASES = 4
APART = 3.0  # standard deviations of one look, between the chains of two phases
NODES, CHAINS, SWEEPS_A_LOOK, FIRST_LOOKS = 48, 4, 4, 48
MOST_RELAXING = 1500  # looks
SURE = 3.0  # a phase is dropped if, so many errors up, it weighs less than the tolerance
VAGUEST = 2.0  # the error of log Z, beyond which weights that matter are not reported
IMAGES, TRIALS = 1000, 400  # for counting a phase's copies; for carrying errors into a mixture
_PULL, _ANCHOR = "the pull", "the anchor of "
_NODES = 138  # the purpose of a random key


def phases_in(window: SweepWindow) -> list[Array]:
    """The chains of each phase."""
    series = np.concatenate([np.atleast_3d(each) for each in window.series().values()], axis=2)
    means, spreads = series.mean(axis=0), series.std(axis=0) + LEAST_COUNT
    left, found = np.arange(len(means)), []
    while len(left):
        gaps = np.abs(means[left] - means[left[0]]) / np.maximum(spreads[left], spreads[left[0]])
        found.append(left[gaps.max(axis=1) < APART])
        left = np.setdiff1d(left, found[-1])
    return found


def _with_anchor(graph: FactorGraph, anchor: Fields) -> FactorGraph:
    terms = list(graph.program.terms)
    for name in graph.free:
        axes = graph.program.fields[name].axes
        here = tuple(map(Slot, axes))
        sides = read(Read("position", name, here)), read(Read("data", _ANCHOR + name, here))
        formula = read(Read("data", _PULL)) * Formula("!=", *sides)
        span = (graph.program.terms or graph.program.rules)[0].span
        terms.append(Term(_PULL, "energy", formula, Extent(axes, frozenset(here)), span))
    data = {_ANCHOR + name: each[0].astype(float) for name, each in anchor.items()}
    return graph.with_terms(terms).with_data(data)


class IntegrandChains:
    """Chains at one point of a path, and the mean of what they `observe`, [look, chain]."""

    def __init__(
        self,
        graph: FactorGraph,
        options: Options,
        start: Fields,
        beta: float,
        observe: Callable[[States], Array],
    ) -> None:
        self.chains = gibbs_sampler(graph).make(options, start, False)
        self._beta, self._observe, self._values = beta, observe, np.zeros((0, CHAINS))
        self.extend(FIRST_LOOKS)

    def relax(self, weight: float) -> None:
        """Runs on until the chains agree, since one that still drifts from the anchor is biased.
        `weight` is its share of the integral."""
        while self.looks < MOST_RELAXING:
            kept = self._values[self.looks // 4 :]
            if split_r_hat(kept) < AGREED or weight * np.ptp(kept) < VAGUEST:
                return
            self.extend(self.looks)

    def extend(self, looks: int) -> None:
        """The first quarter of all looks is burn-in."""
        looked = self.chains.watched(np.full(looks * SWEEPS_A_LOOK, self._beta), SWEEPS_A_LOOK)
        self._values = np.concatenate([self._values, *map(self._observe, looked)])
        self.looks, kept = len(self._values), self._values[len(self._values) // 4 :]
        self.mean, self.error = float(kept.mean()), float(standard_error(kept))
        self.sd = float(kept.std())


class PhaseIntegral:
    """The log Z of the phase that one state lies in, with all its symmetric copies."""

    def __init__(
        self, graph: FactorGraph, options: Options, symmetry: Symmetry, anchor: Fields
    ) -> None:
        self.graph, self.options, self._beta = graph, options, 1 / options.temperature[0]
        self._energy = self._beta * float(np.sum(score(graph, anchor).energy))
        random, share = np.random.default_rng(options.key(_NODES)), 0.0
        free = not (graph.hard or graph.pinned) and all(each.finite for each in graph.factors)
        if free and not any(orbits.any() for orbits in symmetry.orbits.values()):
            self._by_cooling(anchor)
            if abs(self.nodes[-1].mean + self._energy) < APART * self.nodes[-1].sd:
                share = self._share_of_images(symmetry, random)
        if share < 1:
            self._by_pinning(anchor)
            share = self._share_of_images(symmetry, random)
        self._known -= math.log(share)
        self._counting = (1 - share) / (share * IMAGES)

    def _walk(
        self, anchor: Fields, points: Array, node: Callable[[Options, float], IntegrandChains]
    ) -> None:
        """Each node begins where the one before it ended."""
        self.states = {name: each.repeat(CHAINS, axis=0) for name, each in anchor.items()}
        self.nodes: list[IntegrandChains] = []
        for number, point in enumerate(points):
            own = replace(self.options, seed=int(self.options.key(_NODES, number)))
            self.nodes.append(node(own, point))
            self.nodes[-1].relax(self.weights[number])
            self.states = self.nodes[-1].chains.fields()

    def _by_cooling(self, anchor: Fields) -> None:
        """From β = 0, which is far less noisy. It serves a phase that breaks no symmetry, if the
        cooled chains arrive in it."""
        graph, totals = self.graph, Totals(self.graph)
        points, weights = np.polynomial.legendre.leggauss(NODES)
        self.weights = weights / 2
        self._known = sum(each.size * math.log(graph.symbols(n)) for n, each in anchor.items())

        def gain(states: States) -> Array:
            return -self._beta * totals(states)[ENERGY]

        def node(own: Options, part: float) -> IntegrandChains:
            return IntegrandChains(graph, own, self.states, part * self._beta, gain)

        self._walk(anchor, (1 + points) / 2, node)

    def _by_pinning(self, anchor: Fields) -> None:
        pinned = _with_anchor(self.graph, anchor)

        def distance(states: States) -> Array:
            left = (each != anchor[name] for name, each in states.fields().items())
            rows = (np.bitwise_count(np.packbits(a.reshape(*a.shape[:2], -1), 2)) for a in left)
            return np.asarray(np.sum([each.sum(axis=2) for each in rows], axis=0))

        def node(own: Options, pull: float) -> IntegrandChains:
            pulled = pinned.with_data({_PULL: np.array(pull / self._beta)})
            return IntegrandChains(pulled, own, self.states, self._beta, distance)

        self.states = {name: each.repeat(CHAINS, axis=0) for name, each in anchor.items()}
        strongest = 8.0
        while node(self.options, strongest).mean > 0.1:
            strongest *= 1.5
        # Gauss and Legendre's rule in √λ, since the weakest pulls change the most.
        points, weights = np.polynomial.legendre.leggauss(NODES)
        roots = (1 - points) / 2
        self.weights, self._known = weights * strongest * roots, -self._energy
        self._walk(anchor, strongest * roots**2, node)

    def _share_of_images(self, symmetry: Symmetry, random: np.random.Generator) -> float:
        """Of the symmetries, those that keep a state in its phase: near another chain's state."""
        one, other = ({n: each[c : c + 1] for n, each in self.states.items()} for c in (0, 1))
        sites = sum(each.size for each in one.values())

        def overlap(image: Fields) -> float:
            return sum(np.count_nonzero(image[name] == other[name]) for name in one) / sites

        least = overlap(one) - 8 / math.sqrt(sites)  # well beyond the noise of an overlap
        images = (symmetry.shuffle(one, random) for _ in range(IMAGES))
        return max(sum(overlap(each) > least for each in images), 1) / IMAGES

    @property
    def log_z(self) -> float:
        return self._known + float(self.weights @ [node.mean for node in self.nodes])

    @property
    def error(self) -> float:
        errors = self.weights * [node.error for node in self.nodes]
        return math.sqrt(errors @ errors + self._counting)

    @property
    def work(self) -> float:
        return sum(node.chains.work for node in self.nodes)

    def refine(self) -> None:
        """Doubles the runs at the pulls where that gains the most."""
        gains = self.weights**2 * [node.error**2 / node.looks for node in self.nodes]
        for node, gain in zip(self.nodes, gains, strict=True):
            if gain >= gains.max() / 4:
                node.extend(node.looks)


@dataclass
class PhaseWeights:
    """The phases that matter."""

    states: list[Fields]
    log_z: Array
    errors: Array

    @property
    def weights(self) -> Array:
        return _softmax(self.log_z)

    def trials(self, random: np.random.Generator) -> Array:
        """[trial, phase]: weights that the errors allow."""
        return _softmax(random.normal(self.log_z, self.errors, (TRIALS, len(self.errors))))


def _softmax(logs: Array) -> Array:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def weighed(
    graph: FactorGraph, options: Options, symmetry: Symmetry, members: list[Fields]
) -> PhaseWeights | None:
    """From some states of each phase. None, if they are too many, or cannot be weighed in time."""
    if not 1 < len(members) <= MOST_PHASES:
        return None
    anchors = ({name: each[:1] for name, each in fields.items()} for fields in members)
    phases = [PhaseIntegral(graph, options, symmetry, anchor) for anchor in anchors]
    tolerance = options.tolerance or TOLERANCE
    while True:
        best = max(phases, key=lambda each: each.log_z)
        phases = [
            each
            for each in phases
            if each.log_z + SURE * math.hypot(each.error, best.error)
            > best.log_z + math.log(tolerance)
        ]
        logs, errors = np.array([(each.log_z, each.error) for each in phases]).T
        found = PhaseWeights([each.states for each in phases], logs, errors)
        doubt = found.trials(np.random.default_rng(0)).std(axis=0).max()
        if len(phases) == 1 or (doubt < tolerance and errors.max() < VAGUEST):
            return found
        if options.out_of_time() or sum(each.work for each in phases) > 2 * MOST_WORK:
            return found if errors.max() < VAGUEST else None
        max(phases, key=lambda each: each.error**2 / each.work).refine()


def mixture(
    found: PhaseWeights,
    parts: list[tuple[Settling, Answer]],
    chosen: Array,
    random: np.random.Generator,
) -> Answer:
    """The answers of the phases as one. `chosen` is the phase of each draw."""
    weights, trials = found.weights, found.trials(random)
    answer, doubt = parts[int(weights.argmax())][1], float(trials.std(axis=0).max())
    answer.diagnostics |= {"phases": weights.tolist(), "phases_error": doubt}
    if len(parts) == 1:
        return answer
    answer.notes.append(
        f"It mixes {len(parts)} phases, whose weights have an error of {doubt:.1g}."
    )
    if not answer.probabilities:
        places = np.argsort(np.argsort(chosen, kind="stable"))
        counts = np.bincount(chosen, minlength=len(parts))
        own = [
            {n: a[:c] for n, a in p.fields.items()} for (_, p), c in zip(parts, counts, strict=True)
        ]
        answer.fields = {name: each[places] for name, each in joined(own).items()}
        return answer
    each = {n: np.stack([p.probabilities[n] for _, p in parts], -1) for n in answer.probabilities}
    spread = doubt * max(float(np.ptp(chances, axis=-1).max()) for chances in each.values())
    for name in ("error", "largest_error"):
        answer.diagnostics[name] = math.hypot(spread, max(p.diagnostics[name] for _, p in parts))
    answer.probabilities = {name: chances @ weights for name, chances in each.items()}
    averages = [settling.measurer.estimates.averages() for settling, _ in parts]
    means, tried = {}, {}
    for name in averages[0]:
        values, errors, sds = (
            np.stack([getattr(own[name], part) for own in averages], -1)
            for part in ("value", "error", "sd")
        )
        drawn = random.normal(values, errors, (TRIALS, *values.shape))
        means[name], tried[name] = values @ weights, np.einsum("t...p,tp->t...", drawn, trials)
        sd = np.sqrt((sds**2 + (values - means[name][..., None]) ** 2) @ weights)
        if name in answer.measures:
            answer.measures[name] = Measurement(means[name], tried[name].std(axis=0), sd)
    formulas = parts[0][0].measurer.estimates.observables.formulas
    for (name, value), others in zip(
        formulas(means).items(), formulas(tried).values(), strict=True
    ):
        answer.measures[name] = Measurement(value[()], others.std(axis=0))
    return answer
