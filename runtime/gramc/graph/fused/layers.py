"""Emits and runs the pass of a stack of dense layers, with a function between each and the next.

Weights go in, and then the inputs at some sites. The last layer's outputs come out.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel, emitted_module
from gramc.backend.memory import aligned
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, Lanes, cast
from gramc_compiler.codegen.printer import BUILT_IN, Printer
from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.reads import Read

_UNITS = 4  # summed at once, so that each load serves as many
_PASS = """\
from math import inf, nan

import numpy as np

from gramc.backend.simd.functions import {functions}
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, cast, total, where
from gramc.graph.fused.layers import dense
from gramc.graph.fused.operations import maximum, minimum

Real = np.float64


def layers(inputs, sites, out, signal, sums, {arrays}):
    seen = cast(0, Real)
    for at in range(0, sites, LANES):
        for unit in range(len(inputs)):
            store(signal, unit * LANES, cast(load(inputs, unit * inputs.shape[1] + at), Real))
        {body}
        for unit in range(len(out)):
            store(out, unit * out.shape[1] + at, load(sums, unit * LANES))
    return total(seen)
"""


@inlined
def dense(sums: Array, weights: Array, signal: Array) -> Lanes:
    """Weights are [block, input, unit]. It returns the total of the sums."""
    seen = cast(0, np.float64)
    for block in range(len(weights)):
        a = b = c = d = cast(0, np.float64)
        for n in range(weights.shape[1]):
            values = load(signal, n * LANES)
            a += weights[block, n, 0] * values
            b += weights[block, n, 1] * values
            c += weights[block, n, 2] * values
            d += weights[block, n, 3] * values
        at = block * _UNITS * LANES
        store(sums, at, a)
        store(sums, at + LANES, b)
        store(sums, at + 2 * LANES, c)
        store(sums, at + 3 * LANES, d)
        seen += (a + b) + (c + d)
    return seen


@lru_cache(maxsize=64)
def _kernel(body: tuple[str, ...], arrays: int) -> Kernel:
    names = ", ".join(f"array{n}" for n in range(arrays))
    source = _PASS.format(functions=BUILT_IN, arrays=names, body="\n        ".join(body))
    return Kernel(emitted_module(source).layers)


class LayerStack:
    def __init__(self) -> None:
        self._body: list[str] = []
        self._arrays: list[Array] = []
        self._widths: list[int] = []  # of the inputs, and of each layer

    def _named(self, array: Array) -> str:
        self._arrays.append(np.array(array, order="C"))
        return f"array{len(self._arrays) - 1}"

    def add_layer(self, weights: Array) -> None:
        """[unit, input]"""
        blocks = np.pad(weights, [(0, -len(weights) % _UNITS), (0, 0)])
        blocks = blocks.reshape(-1, _UNITS, weights.shape[1]).swapaxes(1, 2)
        self._body.append(f"seen += dense(sums, {self._named(blocks)}, signal)")
        self._widths = [*(self._widths or [weights.shape[1]]), len(weights)]

    def add_function(self, formula: Formula, of: Read, values: Callable[[Formula], Array]) -> None:
        """`values` gives those of any part that does not read the layer before, for each unit."""
        leaves = {read(of): "load(sums, unit * LANES)"}
        for node in (node for node in formula.nodes() if of in node.reads):
            for part in node.operands:
                if part.reads and of not in part.reads and part not in leaves:
                    leaves[part] = f"cast({self._named(values(part).ravel())}[unit], Real)"
        printer = Printer(leaves, infinite_leaves=True)
        value = printer.print(formula)
        self._body.append(f"for unit in range({self._widths[-1]}):")
        self._body += [
            f"    {s}" for s in (*printer.lines, f"store(signal, unit * LANES, {value})")
        ]

    def __call__(self, inputs: Array, shape: tuple[int, ...]) -> Array | None:
        """The inputs end in the sites' shape. None if some layer's sum is not finite."""
        sites, count = math.prod(shape), self._widths[0]
        pitch = (sites // LANES + 1 | 1) * LANES  # odd, so that the rows spread over the cache
        rows = np.empty((count, pitch), np.float32 if inputs.dtype == np.float32 else np.float64)
        rows[:, :sites].reshape(inputs.shape)[...] = inputs
        rows[:, sites:] = rows[:, :1]
        out = np.empty((self._widths[-1], pitch))
        signal, sums = aligned((2, (max(self._widths) + _UNITS) * LANES), np.float64)
        kernel = _kernel(tuple(self._body), len(self._arrays))
        finite = math.isfinite(kernel(rows, sites, out, signal, sums, *self._arrays))
        return out[:, :sites].reshape(-1, *shape) if finite else None
