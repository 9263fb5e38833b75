"""Terms on the grid, in numpy and float64: where each applies, and its value or table there.

Arrays end in the axes of the term's extent, with length 1 along any that leave the value the same.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.formulas import applied, summed
from gramc.graph.problem import Fields, Problem
from gramc_compiler.errors import DataError
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Extent, Read, Site, Slot

Box = dict[str, range]  # a range of sites on each axis of an extent, in the extent's order
Chosen = Mapping[Site, Array]  # symbols that stand in for some sites of free fields
PIECE = 2**16  # values worked out at a time, so that temporaries stay in the cache
COSTS_A_PIECE = 2**18  # each piece has a fixed cost in Python, which would outweigh smaller ones
SITES_WORTH_COMPILING = 2**19  # on a term's whole grid, since its pieces share one kernel


def fixed_index(problem: Problem, slot: Slot) -> int:
    """The index of a slot that is anchored at an end of its axis. It may be off the grid."""
    size = problem.sizes[slot.axis]
    index: int = slot.index(0, size)
    return index % size if slot.axis in problem.program.periodic else index


def box_of(problem: Problem, extent: Extent) -> Box | None:
    """Where a term applies, or None if nowhere."""
    box = {axis: range(problem.sizes[axis]) for axis in extent.axes}
    for slot in extent.slots:
        size = problem.sizes[slot.axis]
        if slot.anchor != "site":
            if not 0 <= fixed_index(problem, slot) < size:
                return None
        elif not (slot.steps or slot.axis in problem.program.periodic):
            sites = box[slot.axis]
            box[slot.axis] = range(
                max(sites.start, -slot.offset), min(sites.stop, size - slot.offset)
            )
    return box if all(box.values()) else None


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box.values()))


def box_slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(sites.start, sites.stop) for sites in box.values())


def over(box: Box) -> Any:
    """The index of a box in an array that ends in the box's axes."""
    return ..., *box_slices(box)


def pieces(box: Box, values_a_site: int = 1, values: int = PIECE) -> Iterator[Box]:
    """Cuts a box into parts of about so many values."""
    room, cuts = max(1, values // values_a_site), []
    for sites in reversed(box.values()):
        step = max(1, min(room, len(sites)))
        cuts.append([sites[first : first + step] for first in range(0, len(sites), step)])
        room //= len(sites)
    for ranges in itertools.product(*reversed(cuts)):
        yield dict(zip(box, ranges, strict=True))


def window(problem: Problem, array: Array, slots: Sequence[Slot | None], box: Box) -> Array:
    """`array[slots]` at each site of the box: leading axes, open slots, then the box's axes."""
    leading = array.ndim - len(slots)
    wrapping, reflected, index = [], [], [slice(None)] * leading
    for dimension, slot in enumerate(slots, leading):
        size = array.shape[dimension]
        if slot is None:
            index.append(slice(None))
        elif array.strides[dimension] == 0:  # a constant default
            index.append(slice(1))
        elif slot.anchor != "site":
            index.append(slice(at := fixed_index(problem, slot), at + 1))
        elif slot.steps:
            index.append(slice(None))
            reflected.append(
                (dimension, slot.index(np.arange(box[slot.axis].start, box[slot.axis].stop), size))
            )
        else:
            first = (box[slot.axis].start + slot.offset) % size
            stop = first + len(box[slot.axis])
            index.append(slice(first, stop) if stop <= size else slice(None))
            if stop > size:
                wrapping.append((dimension, first, stop - size))
    array = array[tuple(index)] if index else array
    for dimension, places in reflected:  # cut first, so that no whole axis is copied
        array = array[*(slice(None),) * dimension, places.min() : places.max() + 1]
    for dimension, places in reflected:
        array = array.take(places - places.min(), dimension)
    for dimension, first, stop in wrapping:
        whole = (slice(None),) * dimension
        array = np.concatenate([array[*whole, first:], array[*whole, :stop]], dimension)
    moving = {s.axis: n for n, s in enumerate(slots, leading) if s and s.anchor == "site"}
    kept = [*range(leading), *(n for n, slot in enumerate(slots, leading) if slot is None)]
    order = [*kept, *(moving[axis] for axis in box if axis in moving)]
    shape = [array.shape[n] for n in kept]
    shape += [array.shape[moving[axis]] if axis in moving else 1 for axis in box]
    return array.transpose(order + [n for n in range(array.ndim) if n not in order]).reshape(shape)


def _argument(problem: Problem, read: Read, box: Box, fields: Fields) -> Array:
    if read.kind == "index":
        array = np.arange(problem.sizes[read.placed[0].axis])
    elif read.kind == "data":
        array = problem.data[read.name]
    else:
        array = fields[read.name] if read.name in fields else problem.known[read.name]
    return window(problem, array, read.slots, box)


def _values(problem: Problem, read: Read) -> Array | None:
    if not read.of_field:
        return None
    symbols = problem.program.fields[read.name].symbols
    numbers = read.kind == "value" and isinstance(symbols[0], int)
    return np.array(symbols, np.float64) if numbers else np.arange(len(symbols), dtype=np.float64)


def _worth_compiling(problem: Problem, formula: Formula, box: Box) -> bool:
    """Only beside the solvers of discrete fields is numpy's share of a run large."""
    large = math.prod(problem.sizes[axis] for axis in box) >= SITES_WORTH_COMPILING
    return large and bool(formula.sites)


def _applied(
    problem: Problem, formula: Formula, box: Box, fields: Fields | None, chosen: Chosen | None
) -> tuple[Array, bool]:
    arguments = [
        chosen[read.site]
        if chosen and read.of_field and read.site in chosen
        else _argument(problem, read, box, fields or {})
        for read in formula.reads
    ]
    values = [_values(problem, read) for read in formula.reads]
    value, sound = applied(formula, arguments, values, _worth_compiling(problem, formula, box))
    return value.reshape((1,) * (len(box) - value.ndim) + value.shape), sound


def evaluate(
    problem: Problem,
    formula: Formula,
    box: Box,
    fields: Fields | None = None,
    chosen: Chosen | None = None,
) -> Array:
    """A formula over a box. Free fields come from `fields`, but for the sites in `chosen`."""
    return _applied(problem, formula, box, fields, chosen)[0]


def term_values(
    problem: Problem, term: Term, box: Box, fields: Fields | None, chosen: Chosen | None
) -> Array:
    """`evaluate`, and then `checked` if there can be anything to find."""
    values, sound = _applied(problem, term.formula, box, fields, chosen)
    return values if sound else checked(term, box, values)


def quick_total(problem: Problem, formula: Formula, box: Box, fields: Fields) -> float | None:
    """A formula's sum over a box, if it can be had by counting its arguments, or in one pass."""
    arguments = [_argument(problem, read, box, fields) for read in formula.reads]
    values = [_values(problem, read) for read in formula.reads]
    found = summed(formula, arguments, values, _worth_compiling(problem, formula, box))
    return found[0] * (math.prod(box_shape(box)) // found[1]) if found else None


def constant(problem: Problem, formula: Formula) -> float:
    """The value of a formula of params alone."""
    return float(evaluate(problem, formula, {}))


def _every_choice(problem: Problem, sites: Sequence[Site], trailing: int) -> Chosen:
    grids = np.indices([problem.symbols(site.field) for site in sites], sparse=True)
    return {
        s: grid.reshape(grid.shape + (1,) * trailing) for s, grid in zip(sites, grids, strict=True)
    }


def _with_every_axis(value: Array, chosen: Chosen, trailing: int) -> Array:
    shape = np.broadcast_shapes(value.shape, (1,) * trailing, *(g.shape for g in chosen.values()))
    return value if value.shape == shape else np.broadcast_to(value, shape)


def term_table(problem: Problem, term: Term, box: Box) -> Array:
    """A term, checked: an axis for each unknown site, then those of the box."""
    chosen = _every_choice(problem, problem.unknowns(term), len(box))
    return _with_every_axis(term_values(problem, term, box, None, chosen), chosen, len(box))


def tabulate(
    problem: Problem,
    formula: Formula,
    sites: Sequence[Site],
    box: Box,
    fields: Fields | None = None,
) -> Array:
    """A formula for every choice of symbols at `sites`: one leading axis for each of them."""
    name = next(iter(fields or {}), None)
    chains = fields[name].ndim - len(problem.shape(name)) if fields and name else 0
    chosen = _every_choice(problem, sites, chains + len(box))
    value = evaluate(problem, formula, box, fields, chosen)
    return _with_every_axis(value, chosen, chains + len(box))


def varies(problem: Problem, formula: Formula) -> bool:
    """Whether a formula depends on its site other than through free fields."""
    for read in formula.reads:
        if read.of_field and read.name not in problem.known:
            continue
        array = None if read.kind != "data" else problem.data[read.name]
        for dimension, slot in enumerate(read.slots):
            if slot and slot.anchor == "site" and (array is None or array.strides[dimension]):
                return True
    return False


def has_finite_data(problem: Problem, term: Term) -> bool:
    arrays = (problem.data[read.name] for read in term.formula.reads if read.kind == "data")
    return all(
        array.dtype.kind != "f" or np.isfinite([array.min(), array.max()]).all() for array in arrays
    )


def place(box: Box, flags: Array) -> str:
    """The first site at which an array over the box is set, as " at i = 3, j = 0"."""
    found = np.unravel_index(np.argmax(flags), flags.shape)[flags.ndim - len(box) :]
    named = (f"{axis} = {sites[n]}" for (axis, sites), n in zip(box.items(), found, strict=True))
    return f" at {', '.join(named)}" if box else ""


def checked(term: Term, box: Box, values: Array) -> Array:
    """Passes on a term's values or table, unless one is NaN or −∞."""
    least = values.min()
    if not least > -math.inf:
        what, flags = ("NaN", np.isnan(values)) if np.isnan(least) else ("−∞", values == least)
        raise DataError(f"the term `{term.name}` ({term.span}) is {what}{place(box, flags)}")
    return values
