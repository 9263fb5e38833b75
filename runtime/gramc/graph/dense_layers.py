"""Classifiers that are written as sums, as in `sum(k: W[C[i, j], k] * f[i, j, k])`, as tables.

A problem goes in. Out comes one whose terms look each such sum up by the site's symbol, so that no
solver works it out again. The sums within it, which are hidden layers, are never held whole.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.contraction import factors_of
from gramc.graph.evaluate import Box, box_shape, evaluate, over, pieces, window
from gramc.graph.lookups import check_lookups
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.formula import Formula, product, read
from gramc_compiler.ir.program import Operation, Term
from gramc_compiler.ir.reads import Read, Site, Slot

FEWEST_PRODUCTS = 2**22  # with fewer, a kernel would not repay its compilation
VALUES_A_PIECE = 2**18


class DenseLayer(NamedTuple):
    """A sum of weights, which are the same at every site, times a signal."""

    operation: Operation
    weights: Formula
    signal: Formula
    earlier: Read | None  # the layer that the signal is a function of; or None, if it is data


class Network(NamedTuple):
    site: Site
    layers: list[DenseLayer]  # the symbol at the site picks the weights of the last


def networks(problem: Problem) -> Iterator[Network]:
    """Those that are large, and that only the energy reads."""
    program = problem.program
    changing = {*problem.free_reals, *(each.name for each in program.observations)}
    for last in program.operations.values():
        unknown = last.sources & {*problem.free}
        if not last.reduces or len(unknown) != 1 or last.sources & changing:
            continue
        field = program.fields[min(unknown)]
        site = Site(field.name, tuple(map(Slot, field.axes)))
        layers = _layers(problem, last, site) if {*last.axes} == {*field.axes} else []
        products = sum(math.prod(problem.shape_on(n.operation.operand_axes)) for n in layers)
        by_energy = all(term.kind == "energy" for term in _readers(problem, last))
        by_energy &= all(term in program.terms for term in _readers(problem, last))
        if by_energy and layers and products * len(field.symbols) >= FEWEST_PRODUCTS:
            yield Network(site, layers)


def _readers(problem: Problem, operation: Operation) -> list[Term]:
    program = problem.program
    statistics = (each.statistic for each in program.expectations)
    terms = *problem.all_terms, *program.lets.values(), *program.measures.terms, *statistics
    return [t for t in terms if any(each.name == operation.name for each in t.formula.reads)]


def _layers(problem: Problem, last: Operation, site: Site) -> list[DenseLayer]:
    """Up to that sum; or none, if it is no layer."""
    program, grid = problem.program, {slot.axis for slot in site.slots}
    summand = program.lets[last.operand]

    def reads_along(formula: Formula, axes: set[str]) -> bool:
        return any(s.axis in axes for r in formula.reads if not r.of_field for s in r.placed)

    factors = factors_of(summand.formula)
    weights = product(*(each for each in factors if not reads_along(each, grid)))
    signal = product(*(each for each in factors if reads_along(each, grid)))
    slots = {*summand.extent.slots, *(s for each in summand.formula.reads for s in each.placed)}
    data = [each for each in summand.formula.reads if not each.of_field]
    if (
        not (last.reduces and grid <= {*last.axes} and signal.reads)
        or any(slot != Slot(slot.axis) for slot in slots)
        or signal.sites
        or weights.sites not in ((), (site,))
        or reads_along(signal, {*last.axes} - grid)
        or any(site.field in program.sources_of(each.name) for each in data)
    ):
        return []
    match [each for each in signal.reads if reads_along(read(each), grid)]:
        case [one] if (sum_ := program.operations.get(one.name)) and sum_.reduces:
            units = tuple(axis for axis in sum_.axes if axis not in grid)
            tables = (each for each in signal.nodes() if each.op == "lookup" and one in each.reads)
            hidden = units == last.summed_axes and len(_readers(problem, sum_)) == 1
            if hidden and not any(tables) and (found := _layers(problem, sum_, site)):
                return [*found, DenseLayer(last, weights, signal, one)]
    return [DenseLayer(last, weights, signal, None)]


def without_networks(problem: Problem, found: list[Network]) -> Problem:
    """Their sums are then not worked out, though terms may still read them."""
    program, sums = problem.program, [layer.operation for each in found for layer in each.layers]
    gone = {name for each in sums for name in (each.name, each.operand)}
    lets = {name: each for name, each in program.lets.items() if name not in gone}
    operations = {name: each for name, each in program.operations.items() if name not in gone}
    return replace(problem, program=replace(program, lets=lets, operations=operations))


def with_networks_tabulated(problem: Problem) -> Problem:
    for network in list(networks(problem)):
        check_lookups(problem)
        summands = [problem.program.lets[each.operation.operand] for each in network.layers]
        ready = worked_out(without_networks(problem, [network]), only_for=summands)
        if (table := _table(ready, network)) is None:
            problem = problem.with_data(ready.data)
        else:
            problem = _looking_up(ready, network, table)
    return problem


def _table(problem: Problem, network: Network) -> Array | None:
    """[symbol, *sites]; or None if a sum is not finite, for which the language has its rules."""
    from gramc.graph.fused.layers import LayerStack

    name, (first, *_), last = network.site.field, network.layers, network.layers[-1].operation
    symbols, grid = problem.symbols(name), problem.program.fields[name].axes

    def box_on(axes: tuple[str, ...]) -> Box:
        return {axis: range(problem.sizes[axis]) for axis in axes}

    def everywhere(formula: Formula, axes: tuple[str, ...], fields: Fields | None = None) -> Array:
        """It is the same at every site."""
        box = dict.fromkeys(grid, range(1)) | box_on(axes)
        values = evaluate(problem, formula, box, fields)
        return np.broadcast_to(values, ((symbols,) if fields else ()) + box_shape(box))

    every = np.arange(symbols).reshape(-1, *(1,) * len(grid))
    fields = {name: np.broadcast_to(every, (symbols, *problem.shape(name)))}
    stack = LayerStack()
    for layer in network.layers:
        sum_ = layer.operation
        axes = tuple(axis for axis in sum_.operand_axes if axis not in grid)
        weights = everywhere(layer.weights, axes, fields if sum_ is last else None)
        weights = weights.reshape(-1, math.prod(problem.shape_on(sum_.summed_axes)))
        if layer.earlier:
            stack.add_function(
                layer.signal, layer.earlier, partial(everywhere, axes=sum_.summed_axes)
            )
        stack.add_layer(weights / (weights.shape[1] if sum_.operator == "mean" else 1))
    require_memory(8 * symbols * math.prod(problem.shape(name)), f"`{last.name}`")
    table, inputs = np.empty((symbols, *problem.shape(name))), box_on(first.operation.summed_axes)
    for piece in pieces(box_on(grid), math.prod(box_shape(inputs)), VALUES_A_PIECE):
        if first.signal.op == "read" and (one := first.signal.value).kind == "data":
            signal = window(problem, problem.data[one.name], one.slots, inputs | piece)
        else:
            signal = evaluate(problem, first.signal, inputs | piece)
        found = stack(np.broadcast_to(signal, box_shape(inputs | piece)), box_shape(piece))
        if found is None:
            return None
        table[over(piece)] = found
    return table


def _looking_up(problem: Problem, network: Network, table: Array) -> Problem:
    last, site = network.layers[-1].operation, network.site
    name = f"{last.name} by symbol"

    def looked_up(each: Read) -> Formula | None:
        if each.name != last.name:
            return None
        by_axis = {slot.axis: slot for slot in each.placed}
        slots = tuple(by_axis[own.axis] for own in site.slots)
        symbol = read(Read("position", site.field, slots))
        return Formula("lookup", read(Read("data", name, (None, *slots))), symbol)

    terms = (replace(t, formula=t.formula.substituted(looked_up)) for t in problem.program.terms)
    return problem.with_terms(terms).with_data({name: table})
