"""The discrete fields of a mixed model. With the real ones as data, the discrete methods serve."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact import forward_backward, lines
from gramc.graph.costs import site_costs
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.graph.factors import factors_of
from gramc.graph.operations import awaited, worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.score import score
from gramc.solvers import discrete
from gramc.solving import Options
from gramc_compiler.codegen.stencils.plan import chance_of
from gramc_compiler.ir.passes.widen import widened_term
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Slot

CHAIN = Slot("the chain")


def one_hot(problem: Problem, fields: Fields) -> dict[str, Array]:
    return {name: np.eye(problem.symbols(name))[field] for name, field in fields.items()}


def as_data(probabilities: dict[str, Array]) -> dict[str, Array]:
    """Probabilities under the names by which stencils read them."""
    return {
        chance_of(name, position): chances[..., position]
        for name, chances in probabilities.items()
        for position in range(chances.shape[-1])
    }


class DiscretePart:
    def __init__(self, problem: Problem, options: Options, gap: float | None = None) -> None:
        """`gap` is the relative one to which the best labels are found."""
        alone = problem.as_a(Problem).with_terms(filter(problem.unknowns, problem.program.terms))
        if not awaited(alone):
            alone = replace(alone, program=replace(alone.program, operations={}))
        self.problem, self.options = alone, Options(options.seed, options.threads)
        self.whole, self._gap = problem, gap
        self.single_moves = 0  # problems that `redrawn` has solved for one chain alone
        self.notes: dict[str, bool] = {}  # theirs, and whether each tells of a bias
        self._stacked: dict[int, FactorGraph] = {}  # by the number of chains

    def given(self, reals: Fields) -> Problem:
        return worked_out(self.problem, reals, self.options.threads)

    def is_lines(self) -> bool:
        level = {name: np.ones(self.problem.shape(name)) for name in self.problem.free_reals}
        return lines.why_not_exact(factor_graph(self.given(level))) is None

    def best(self, reals: Fields) -> Fields:
        options = replace(self.options, tolerance=self._gap)
        return discrete.solve("map", self.given(reals), options).fields

    def energies(self, reals: Fields, labellings: Iterable[Fields]) -> list[float]:
        """Of the terms and rules that the discrete fields change."""
        problem = self.given(reals)
        return [float(score(problem, labels).energy) for labels in labellings]

    def probabilities(self, reals: Fields, temperature: float) -> dict[str, Array]:
        options = replace(self.options, temperature=(temperature,))
        return discrete.marginals(self.given(reals), options).probabilities

    def typical_gap(self, reals: Fields, fields: Fields) -> float:
        """The mean range of energy among a site's symbols: the scale of its temperatures."""
        problem, gaps = self.given(reals), []
        held = {name: field[None] for name, field in fields.items()}
        for name in problem.free:
            costs = site_costs(problem, name, factors_of(problem, problem.program.terms), held=held)
            legal = np.isfinite(costs)
            gap = costs.max(0, where=legal, initial=-np.inf) - costs.min(0)
            gaps.append(gap[legal.any(axis=0)].mean())
        return float(max(gaps))

    def redrawn(self, reals: Fields, fields: Fields, temperature: float, seed: int) -> Fields:
        """One Gibbs move of each chain. Lines are drawn for all chains at once."""
        options = replace(self.options, seed=seed, temperature=(temperature,))
        problem, chains = self.given(reals), len(next(iter(reals.values())))
        by_chain = problem.data.keys() - self.problem.data.keys()
        if chains not in self._stacked:  # rewritten once, since only its data change
            self._stacked[chains] = factor_graph(_stacked(problem, by_chain, chains))
        stacked = self._stacked[chains].with_data({n: problem.data[n] for n in by_chain})
        if lines.why_not_exact(stacked) is None:
            return {
                name: field[0]
                for name, field in forward_backward.sample(stacked, options).fields.items()
            }
        drawn = []
        for chain in range(chains):
            own = self.given({name: field[chain] for name, field in reals.items()})
            start = {name: field[chain] for name, field in fields.items()}
            answer = discrete.solve(
                "sample", own, replace(options, seed=int(options.key(chain)), sweeps=1, start=start)
            )
            self.single_moves += 1
            self.notes |= dict.fromkeys(answer.notes, answer.approximate)
            drawn.append(answer.fields)
        return {name: np.concatenate([each[name] for each in drawn]) for name in fields}


def _stacked(problem: Problem, by_chain: set[str], chains: int) -> Problem:
    """Chains side by side, along a new first axis of the free fields and of the data `by_chain`."""
    program, widened = problem.program, by_chain | set(problem.free)

    def term(old: Term) -> Term:
        return widened_term(old, widened, CHAIN.axis)

    fields = {
        name: replace(field, axes=(CHAIN.axis, *field.axes)) if name in widened else field
        for name, field in program.fields.items()
    }
    rules = tuple(
        replace(rule, unless=rule.unless and term(rule.unless), local=None)
        for rule in program.rules
    )
    return replace(
        problem,
        program=replace(program, fields=fields, terms=tuple(map(term, program.terms)), rules=rules),
        sizes=problem.sizes | {CHAIN.axis: chains},
        pinned={n: np.broadcast_to(p, (chains, *p.shape)) for n, p in problem.pinned.items()},
    )
