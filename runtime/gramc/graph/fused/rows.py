"""Emits and runs the pass of a fused formula along the last axis of its operands."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel, emitted_module
from gramc.backend.simd.vector import LANES
from gramc_compiler.codegen.fused import FusedRow

BLOCK = 1024 * LANES  # columns, of which the data that rows share then stay in the second cache
_LOADABLE = {np.dtype(kind) for kind in ("u1", "u2", "i1", "i2", "i4", "i8", "f4", "f8")}
_PASS = """\
from math import inf, nan

import numpy as np

from gramc.graph.fused.operations import maximum, minimum
from gramc.backend.memory import aligned
from gramc.backend.simd.functions import absolute, product, sqrt, times
from gramc.backend.memory import aligned
from gramc.backend.simd.memory import array_at, gather, load, store
from gramc.backend.memory import aligned
from gramc.backend.simd.vector import cast, lane_numbers, total, where

Real = np.float64


def rows(addresses, columns, out, step):
    sums = cast(0, np.float64)
    for block in range(0, columns, {block}):
        for row in range(addresses.shape[1]):
            {a_row}
            for first in range(block, min(block + {block}, columns), {lanes}):
                at = min(first, columns - {lanes})
                {a_vector}
                store(out, (row * columns + at) * step, value)
                if at < first:  # the last vector overlaps the one before
                    value = where(lane_numbers(np.int32) < first - at, 0, value)
                sums += value
    return total(sums)
"""


class Fused(NamedTuple):
    values: Array  # if they were to be kept
    total: float
    size: int


@lru_cache(maxsize=256)
def _kernel(
    parts: FusedRow, fields: tuple[int, ...], kinds: tuple[np.dtype, ...], pairs: tuple[bool, ...]
) -> Kernel:
    """The arrays are the operands and then the `fields`. `pairs` tells which hold two values."""
    a_row = [
        f"array{n} = array_at(addresses[{n}, row], np.{kind.name})" for n, kind in enumerate(kinds)
    ]
    a_vector = []
    for n, operand in enumerate(parts.operands):
        if operand.variation == "steady":
            a_row.append(f"operand{n} = cast(array{n}[0], np.float64)")
        elif operand.variation == "free":
            a_vector.append(f"operand{n} = cast(load(array{n}, at), np.float64)")
        else:
            symbols = f"load(array{len(parts.operands) + fields.index(operand.varying[0])}, at)"
            if pairs[n]:
                a_row.append(f"first{n}, second{n} = cast(array{n}[0], np.float64), array{n}[1]")
                a_vector.append(f"operand{n} = where({symbols} == 0, first{n}, second{n})")
            else:
                a_vector.append(f"operand{n} = gather(array{n}, 0, {symbols})")
    source = _PASS.format(
        lanes=LANES,
        block=BLOCK,
        a_row="\n            ".join(a_row),
        a_vector="\n                ".join([*a_vector, *parts.statements]),
    )
    return Kernel(emitted_module(source).rows)


def _loadable(array: Array, otherwise: type[np.generic]) -> Array:
    if array.dtype not in _LOADABLE:
        return array.astype(otherwise, order="C")
    packed = array.ndim == 0 or array.shape[-1] == 1 or array.strides[-1] == array.itemsize
    return array if packed else np.ascontiguousarray(array)


def _row_addresses(arrays: Sequence[Array], outer: tuple[int, ...]) -> Array:
    """[array, row], with the arrays broadcast over the outer axes."""
    addresses = np.array([[array.ctypes.data] for array in arrays], np.int64)
    for axis, size in enumerate(outer, -len(outer) - 1):
        steps = [a.strides[axis] if a.ndim >= -axis and a.shape[axis] > 1 else 0 for a in arrays]
        moves = np.multiply.outer(steps, np.arange(size))
        addresses = (addresses[:, :, None] + moves[:, None]).reshape(len(arrays), -1)
    return addresses


def run_rows(
    parts: FusedRow,
    operands: Sequence[Array],
    fields: Mapping[int, Array],
    columns: int,
    keep: bool,
) -> Fused:
    """A symbolic operand's last axis is by symbol, and `fields` holds the symbol at each site."""
    arrays = [_loadable(operand, np.float64) for operand in operands]
    arrays += [_loadable(field, np.int32) for field in fields.values()]
    outer = np.broadcast_shapes(*{array.shape[:-1] for array in arrays})
    addresses = _row_addresses(arrays, outer)
    out = np.empty((*outer, columns) if keep else LANES)
    kinds = tuple(array.dtype for array in arrays)
    pairs = tuple(operand.shape[-1:] == (2,) for operand in operands)
    total = _kernel(parts, tuple(fields), kinds, pairs)(addresses, columns, out.ravel(), int(keep))
    return Fused(out, total, math.prod(outer) * columns)
