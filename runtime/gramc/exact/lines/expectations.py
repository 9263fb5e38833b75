"""log Z of independent lines, and the marginals of their factors.

A factor graph and what is needed of it go in, and exact expectations come out.

A factor whose costs are given at run time has its marginals in those of the labels. One that is
part of the arcs has them in the arcs' usage.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.exact.lines.dense_chain import ChainSums, chain_sums
from gramc.exact.lines.groups import lines_of
from gramc.exact.lines.line import Line
from gramc.exact.lines.output import LineOutput, strides_of
from gramc.exact.lines.passes import run_lines, run_ragged
from gramc.exact.lines.recent import derived
from gramc.exact.lines.runner import Runner
from gramc.exact.lines.semirings import LOG
from gramc.exact.lines.tables import pack
from gramc.exact.trellis import Trellis
from gramc.graph.evaluate import box_shape
from gramc.graph.expectations import Expectations, Needed
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.graph.line_totals import all_constant_energy, times_counted
from gramc.graph.rules import BoundRule
from gramc.solving import Options

Marginals = dict[Factor, Array]


class LabelOutput(LineOutput):
    """The marginals [*sites, label] of a trellis whose symbols are its labels."""

    def __init__(self, line: Line) -> None:
        trellis = line.trellis
        shape = *box_shape(line.box), trellis.labels
        size = math.prod(shape)
        require_memory(8 * size, f"the expectations of `{line.fields[0]}`")
        self.flat = np.empty(size + trellis.labels)
        self.spare, self.bases = np.full(trellis.phases, size), np.array(trellis.first_label[:-1])
        self.strides = np.repeat([[0], *zip(strides_of(shape)[:-1])], trellis.phases, axis=1)
        self.marginals = self.flat[:size].reshape(shape)


def _with_labels_as_symbols(trellis: Trellis) -> Trellis:
    layers = tuple(
        replace(layer, symbol=layer.label - trellis.first_label[number % trellis.phases])
        for number, layer in enumerate(trellis.layers)
    )
    return replace(trellis, symbols=tuple(np.diff(trellis.first_label).tolist()), layers=layers)


def _from_labels(line: Line, factor: Factor, labels: Array) -> Array:
    source, trellis, sizes = line.placed[factor], line.trellis, line.problem.sizes
    own = np.moveaxis(labels[..., trellis.labels_of(source.factor.phase)], -1, 0)
    for dimension, axis in enumerate(line.axes, 1):
        moves = axis in source.shift
        first = factor.box[axis].start + source.shift[axis] if moves else source.fixed[axis]
        stop = first + (len(factor.box[axis]) if moves else 1)
        if first >= 0 and stop <= sizes[axis]:
            own = own[(slice(None),) * dimension + (slice(first, stop),)]
        else:
            own = own.take(range(first, stop), dimension, mode="wrap")
    moving = [1 + line.axes.index(axis) for axis in factor.box if axis in source.shift]
    own = own.transpose(0, *moving, *(n for n in range(1, own.ndim) if n not in moving))
    shape = [len(points) if axis in source.shift else 1 for axis, points in factor.box.items()]
    own, entries = own.reshape(-1, *shape), trellis.entries(source.factor)
    if not np.array_equal(entries, np.arange(factor.choices)):
        own, of_labels = np.zeros((factor.choices, *shape)), own
        for entry, marginals in zip(entries, of_labels, strict=True):
            own[entry] += marginals
    return own.reshape(*factor.counts, *shape)


def _from_usage(line: Line, factors: list[Factor], usage: Array) -> Marginals:
    """How often each choice is met: [*symbol at each site, line], from `usage` [arc, line]."""
    placed = [line.placed[factor].factor for factor in factors]
    trellis, found = line.labelled_by(placed), {}
    by_layer = np.split(usage, np.cumsum([len(layer.cost) for layer in trellis.layers]))
    for factor, own in zip(factors, placed, strict=True):
        entries, first = trellis.entries(own), trellis.first_label[own.phase]
        total = np.zeros((factor.choices, usage.shape[1]))
        # The first columns of a free line come before the factor fits.
        begins = min(own.reach, trellis.head) * trellis.phases + own.phase
        for number in range(begins, len(trellis.layers), trellis.phases):
            choices = entries[trellis.layers[number].label - first]
            np.add.at(total, choices, by_layer[number])
        found[factor] = total.reshape(*factor.counts, -1)
    return found


def _sums(runner: Runner, options: Options) -> Array:
    """As `run_ragged` gives them. Lines that are not joined have one row between them."""
    if runner.line.problem.borders is not None:
        return run_ragged(runner, options)
    cost = run_lines(runner, options)
    return np.append(cost, np.sum([runner.expected[n] for n in sorted(runner.expected)], axis=0))[
        None
    ]


class LineSums(NamedTuple):
    log_z: Array  # of each of the lines that are joined, or else of all together
    at_points: Marginals  # of some factors
    totals: Marginals  # of the others, as from `_from_usage`
    usage: dict[str, Array]  # of each arc of a rule, in all lines


def _of_rule(line: Line, rule: BoundRule, usage: Array) -> Array:
    numbers = np.concatenate([layer.cost for layer in line.numbered_by(rule).layers])
    return np.bincount(numbers.astype(np.intp), usage, len(rule.automaton.cost) + 1)[1:]


def _of_chain(line: Line, factors: list[Factor], sums: ChainSums) -> LineSums:
    found = LineSums(sums.log_z, {}, {}, {})
    for factor in factors:
        lags = [variable.lag for variable in line.placed[factor].factor.variables]
        if not line.is_fixed(factor):
            found.at_points[factor] = _from_labels(line, factor, sums.marginals)
        elif len(lags) == 1:
            found.totals[factor] = sums.marginals.sum(axis=0)[..., None]
        else:
            found.totals[factor] = (sums.steps if lags[0] else sums.steps.T)[..., None]
    return found


def of_line(line: Line, needed: Needed, options: Options, by_line: bool = True) -> LineSums:
    """Without `by_line`, the totals of joined lines may have been added up."""
    temperature = options.temperature[-1]
    factors = [each for each in line.placed if each in needed.factors]
    rules = [each for each in line.rules if each in (*needed.penalties, *needed.weighted)]
    if not (factors or rules):
        if not by_line and (chain := chain_sums(line, options)):
            return LineSums(chain.log_z, {}, {}, {})
        sums = _sums(Runner(line, "total", temperature=temperature), options)
        return LineSums(-sums[:, 0], {}, {}, {})
    if any(line.is_fixed(each) and each in needed.by_point for each in factors):
        parts = line.fields, list(line.placed), line.rules
        line = Line(line.problem, line.axis, *parts, at_run_time=needed.by_point)
    if not by_line and (chain := chain_sums(line, options)):
        return _of_chain(line, factors, chain)
    trellis = derived(_with_labels_as_symbols, line.trellis)
    runner = Runner(line, "expectations", temperature=temperature, instead=(trellis, line.costs))
    runner.output = output = LabelOutput(line)
    sums = _sums(runner, options)
    found = {f: _from_labels(line, f, output.marginals) for f in factors if not line.is_fixed(f)}
    if not ((fixed := [each for each in factors if line.is_fixed(each)]) or rules):
        return LineSums(-sums[:, 0], found, {}, {})
    usage = sums[:, 2:] if by_line else sums[:, 2:].sum(axis=0, keepdims=True)
    usage = usage.T[derived(pack, trellis, LOG, 1.0).weight < np.inf]
    of_rules = {rule.name: _of_rule(line, rule, usage.sum(axis=1)) for rule in rules}
    return LineSums(-sums[:, 0], found, _from_usage(line, fixed, usage) if fixed else {}, of_rules)


def expectations(graph: FactorGraph, needed: Needed, options: Options) -> Expectations:
    """Of all the lines together, even where they are joined."""
    found = Expectations("exact", -all_constant_energy(graph) / options.temperature[-1])
    for line in lines_of(graph):
        sums = of_line(line, needed, options, by_line=False)
        if not (log_z := math.fsum(sums.log_z)) > -math.inf:
            run_lines(Runner(line, "argmin"), options)  # which says where the last choice fails
        found.log_z += log_z
        found.usage |= sums.usage
        for factor, marginals in sums.at_points.items():
            times = times_counted(graph, factor.term.extent, factor.box)
            found.marginals[factor] = marginals if (times == 1).all() else marginals * times
        for factor, total in sums.totals.items():
            mean = total.sum(axis=-1) / math.prod(box_shape(factor.box))
            found.marginals[factor] = mean.reshape(*factor.counts, *(1,) * len(factor.box))
    found.count_violations(needed)
    return found
