"""The size of each axis: as given, else from the data, else from the file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, numbers
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Program
from gramc_compiler.operators import OPERATORS
from gramc_compiler.syntax import tree


def in_colour(declarations: Declarations, name: str, array: Any) -> bool:
    """Whether an image has a further axis of RGB or RGBA, and the model can take that."""
    if name not in declarations.taking_colour:
        return False
    shape = array.shape if hasattr(array, "shape") else numbers(name, array).shape
    return shape[len(declarations.axes_of(name)) :] in ((3,), (4,))


def axis_sizes(
    declarations: Declarations,
    constants: Constants,
    program: Program,
    given: Mapping[str, Any],
    arrays: dict[str, Array],
    stand_in_size: int | None,
) -> dict[str, int]:
    sizes: dict[str, int] = {}
    deciders: dict[str, str] = {}
    for axis in declarations.names("axis"):
        if axis in given:
            sizes[axis] = _size(axis, numbers(axis, given[axis]))
            deciders[axis] = f"`{axis}` was given as {sizes[axis]}"
    for name, array in arrays.items():
        axes = declarations.axes_of(name)
        has = f"`{name}`[{', '.join(axes)}] has shape {array.shape}"
        rank = array.ndim - in_colour(declarations, name, array)
        if rank != len(axes) and (rank or declarations.kinds[name] == "observation"):
            raise DataError(f"{has}, but needs {len(axes)} {'axis' if len(axes) == 1 else 'axes'}")
        for axis, size in zip(axes, array.shape, strict=False):
            if sizes.setdefault(axis, size) != size:
                raise DataError(f"the sizes of `{axis}` differ: {has}, but {deciders[axis]}")
            deciders.setdefault(axis, has)
    for declared in declarations.all(tree.Axis):
        if declared.name.text not in sizes and declared.size is not None:
            sizes[declared.name.text] = _size(declared.name.text, constants(declared.size))
    for slot in program.open_slots:
        if axes := declarations.axes_of(slot.name):
            sizes.setdefault(axes[slot.slot], slot.length)
    unsized = declarations.axes_in_defaults(given)
    terms = [*program.terms, *program.lets.values(), *program.measures.terms]
    for term in terms:
        for read in term.formula.reads:
            if read.name in constants.params and read.name not in unsized:
                for size, along in zip(constants.params[read.name].shape, read.slots, strict=True):
                    if along:
                        sizes.setdefault(along.axis, size)
    _sizes_from_operators(program, {**constants.params, **given}, sizes)
    used = [axis for name in declarations.kinds for axis in declarations.axes_of(name)]
    used += [axis for axes in unsized.values() for axis in axes]
    for axis in (*used, *(axis for term in terms for axis in term.extent.axes)):
        if axis not in sizes:
            if stand_in_size is None:
                raise DataError(
                    f"the axis `{axis}` has no size. Give data on it, or a size such as {axis}=100"
                )
            sizes[axis] = stand_in_size
    return sizes


def _sizes_from_operators(
    program: Program, given: Mapping[str, Any], sizes: dict[str, int]
) -> None:
    """Fills in the sizes that an operator's other side, or its arguments, leave no choice in."""
    for each in program.operations.values():
        shapes = {key: np.shape(given[name]) for key, name in each.arrays.items() if name in given}
        shapes |= {key: np.shape(value) for key, value in each.constants.items()}
        listed = (key.partition(" ") for key in each.numbers)
        shapes |= {name: (int(entry),) for name, _, entry in listed if entry}
        form = OPERATORS[each.operator]
        kept = form.kept_axes(len(each.operand_axes))
        for one, other in zip(each.axes[:kept], each.operand_axes, strict=False):
            if size := sizes.get(one, sizes.get(other)):
                sizes.setdefault(one, size)
                sizes.setdefault(other, size)
        new_sizes = form.new_sizes(shapes, len(each.operand_axes))
        for axis, size in zip(each.axes[kept:], new_sizes, strict=False):
            if size:
                sizes.setdefault(axis, size)
        for axes, size in zip((each.axes, each.operand_axes), shapes.get("A", ()), strict=False):
            if len(axes) == 1:
                sizes.setdefault(axes[0], size)


def _size(axis: str, value: Array) -> int:
    if value.ndim or not (1 <= value < 2**53 and value == int(value)):
        raise DataError(f"the size of the axis `{axis}` must be a whole number from 1, not {value}")
    return int(value)
