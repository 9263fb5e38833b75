"""Rejection sampling, for `count` windows that are too long for an automaton.

A factor graph goes in, with a solver for it without those windows. Out come the draws that obey
them too, which follow the whole model exactly. Independent lines are kept or rejected one by one.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.groups import lines_of, why_not_exact
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields, Problem
from gramc.graph.rules.windows import broken_windows, windowed_rules, without_windows
from gramc.graph.score import score
from gramc.solving import Answer, Options
from gramc_compiler.errors import NotConverged

SITES_AT_ONCE = 2**22  # a few hundredths of a second of exact draws
SITES_IN_VAIN = 2**27  # a few seconds, after which the acceptance is known well enough
MOST_SITES = 2**31  # about a minute; or `MOST_TRIES` for each draw, if that is more
MOST_TRIES = 100
TOLERANCE = 0.005  # the standard error of a probability under `mean`
_ROUNDS = 171  # the purpose of a random key

Solver = Callable[[str, Problem, Options], Answer]


class Survivors:
    """The accepted draws of some fields, whose parts at different places `across` are apart."""

    def __init__(
        self, graph: FactorGraph, names: list[str], across: list[str], wanted: int
    ) -> None:
        self.graph, self.names, self.across, self.wanted = graph, names, across, wanted
        self.rules = [rule for rule in windowed_rules(graph) if rule.field in names]
        self.counts = np.zeros(graph.shape_on(tuple(across)), np.int64)
        self.fields = Fields()

    def _by_part(self, array: Array, axes: tuple[str, ...]) -> Array:
        """A view [draw, *across, *others]."""
        places = [1 + axes.index(axis) for axis in self.across]
        return np.moveaxis(array, places, range(1, 1 + len(places)))

    def offer(self, drawn: Fields) -> None:
        fields = self.graph.program.fields
        legal = np.ones((len(drawn[self.names[0]]), *self.counts.shape), bool)
        for rule in self.rules:
            axes = fields[rule.field].axes
            flags = broken_windows(self.graph, rule, drawn[rule.field], 1 + axes.index(rule.axis))
            broken = self._by_part(
                np.asarray(flags.any(-1)), tuple(a for a in axes if a != rule.axis)
            )
            legal &= ~broken.reshape(*legal.shape, -1).any(-1)
        ranks = self.counts + legal.cumsum(axis=0) - 1
        taken = np.nonzero(legal & (ranks < self.wanted))
        for name in self.names:
            if name not in self.fields:
                self.fields[name] = np.empty(
                    (self.wanted, *drawn[name].shape[1:]), drawn[name].dtype
                )
            kept, new = (
                self._by_part(each[name], fields[name].axes) for each in (self.fields, drawn)
            )
            kept[ranks[taken], *taken[1:]] = new[taken]
        self.counts += legal.sum(axis=0)


def _survivors(graph: FactorGraph, relaxed: FactorGraph, wanted: int) -> Iterator[Survivors]:
    if why_not_exact(relaxed):
        yield Survivors(graph, graph.free, [], wanted)
        return
    for line in filter(lambda line: line.shown, lines_of(relaxed)):
        yield Survivors(graph, line.shown, [a for a in line.axes if a != line.axis], wanted)


def sample(graph: FactorGraph, options: Options, solve: Solver) -> Answer:
    relaxed, wanted, sites = without_windows(graph), options.draws, graph.free_sites
    groups = list(_survivors(graph, relaxed, wanted))
    tried = fewest = 0
    # A draw by Markov chains costs some hundred sweeps, where an exact one costs one.
    work = sites * (MOST_TRIES if why_not_exact(relaxed) else 1)
    while fewest < wanted:
        needed = (wanted - fewest) * (tried + 1) / (fewest + 1)
        hopeless = not fewest or needed > max(MOST_SITES / work, MOST_TRIES * wanted)
        gives_up = hopeless and tried * work >= SITES_IN_VAIN and options.deadline is None
        if gives_up or (tried and options.out_of_time()):
            raise NotConverged(
                f"only {fewest:,} of {tried:,} draws obey the long `count` windows of "
                f"`{'`, `'.join(rule.name for rule in windowed_rules(graph))}`, and {wanted:,} are "
                "needed. Loosen the windows, shorten the line, or give it more `seconds`."
            )
        count = max(1, min(math.ceil(1.25 * needed) + 16, SITES_AT_ONCE // sites))
        seed = int(options.key(_ROUNDS, tried))
        own = replace(options, seed=seed, draws=count, method=None, start={}, progress=False)
        answer = solve("sample", relaxed, own)
        for group in groups:
            group.offer(answer.fields)
        tried, fewest = tried + count, min(int(group.counts.min()) for group in groups)
    return replace(
        answer,
        method="rejection",
        fields={name: field for group in groups for name, field in group.fields.items()},
        diagnostics={"proposals": answer.method, "tried": tried, "acceptance": fewest / tried},
    )


def mean(graph: FactorGraph, options: Options, solve: Solver) -> Answer:
    """The shares among independent draws; and of those draws, the best labels."""
    count = math.ceil(0.25 / (options.tolerance or TOLERANCE) ** 2)
    answer = sample(graph, replace(options, draws=count), solve)
    right = np.zeros(count)
    for name, draws in answer.fields.items():
        shares = [np.count_nonzero(draws == n, axis=0) / count for n in range(graph.symbols(name))]
        answer.probabilities[name] = np.stack(shares, axis=-1)
        table, sites = answer.probabilities[name].reshape(-1, len(shares)), np.arange(draws[0].size)
        right += [table[sites, draw.ravel()].sum() for draw in draws]
    likeliest = {
        n: p.argmax(-1).astype(answer.fields[n].dtype) for n, p in answer.probabilities.items()
    }
    best = {name: draws[right.argmax()] for name, draws in answer.fields.items()}
    answer.diagnostics |= {"error": 0.5 / math.sqrt(count)}
    return replace(answer, fields=best if score(graph, likeliest).broken else likeliest)


def lowest(graph: FactorGraph, options: Options, solve: Solver) -> Answer:
    """The best fields without the windows, if they obey them; or else a draw that ties."""
    answer = solve("map", without_windows(graph), replace(options, method=None))
    if (broken := score(graph, answer.fields).broken) is None:
        return answer
    least = float(score(without_windows(graph), answer.fields).energy)
    drawn = {name: each[0] for name, each in sample(graph, options, solve).fields.items()}
    if score(graph, drawn).energy <= least:
        return replace(answer, fields=drawn)
    raise NotConverged(
        "`map` cannot search under a `count` window that is too long for an automaton, and for "
        f"the best fields without it, {broken}. Use `sample` or `mean`, or a shorter window."
    )
