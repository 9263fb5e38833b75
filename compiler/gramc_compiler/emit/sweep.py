"""The module around a lattice's updates, with the one loop nest that serves them all."""

from collections.abc import Sequence

from gramc_compiler.emit import bits, update
from gramc_compiler.emit.code import Code
from gramc_compiler.functions import FUNCTIONS, code_name

LARGEST_ON_STACK = 4096  # offsets; on the stack, LLVM knows that no store changes them
_FUNCTIONS = sorted([*map(code_name, FUNCTIONS), "modulo", "power", "times"])
_HEAD = '''\
"""Site kernels emitted by gramc."""

from math import inf, nan

import numpy as np

from gramc.kernels import Kernel
from gramc.simd.functions import {functions}
from gramc.simd.memory import gather, load, lookup, scratch, store
from gramc.simd.random import new_stream, normal, random_words, start_stream, subkey, uniform
from gramc.simd.team import meet
from gramc.simd.vector import cast, inlined, lane_numbers, mask_of, where
from gramc.sites.steps import any_bit, copy_bits, copy_cells, load_bits, set_thresholds

Real, Symbol = np.{real}, np.{symbol}
'''


def module(
    updates: Sequence[str], entries: int, gaps: Sequence[int] | None, precise: bool, wide: bool
) -> str:
    """`entries` is the most offsets of any field. `gaps` counts each field's, if they are packed."""
    head = _HEAD.format(
        functions=", ".join(_FUNCTIONS),
        real="float64" if precise else "float32",
        symbol="uint16" if wide else "uint8",
    )
    code = Code()
    code.add("@Kernel", "def sweep(")
    code.add(
        "    states, extras, all_planes, tables, span, passes, work, masks, entries, places, ghosts,"
    )
    code.add(
        "    betas, key, first_sweep, first_group, last_group, member, members, barrier, room,"
    )
    with code.inside("):"):
        code.add("stream = new_stream()")
        code.add(
            f"offsets = {f'scratch(span, {entries})' if entries <= LARGEST_ON_STACK else 'room'}"
        )
        if gaps:
            code.add(f"thresholds = scratch(key, {64 * max(gaps)})")
        with code.inside("for group in range(first_group, last_group):"):
            code.add("state, extra = states[group], extras[group % len(extras)]")
            code.add("planes = all_planes[group % len(all_planes)]")
            with code.inside("for step in range(len(betas)):", "for p in range(len(passes)):"):
                _pass(code, len(updates), gaps)
    return "\n\n".join([head, *updates, str(code)])


def _pass(code: Code, fields: int, gaps: Sequence[int] | None) -> None:
    code.add("now, beta = passes[p], betas[step]")
    code.add("pass_key = subkey(subkey(subkey(key, group), first_sweep + step), now.number)")
    with code.inside("for n in range(now.entries):"):
        code.add("offsets[n] = places[now.colour, entries[now.first_entry + n]]")
    if gaps:
        code.add("set_thresholds(thresholds, tables, offsets[1], now.gaps, beta)")
    # A tile has a random stream of its own, so it does not matter which thread takes it.
    with code.inside(
        "for tile in range(now.tiles * member // members, now.tiles * (member + 1) // members):"
    ):
        code.add("start_stream(stream, subkey(pass_key, tile))")
        code.add("first = now.first + tile * now.tile")
        for number in range(fields):
            which = [f"if now.field == {number}:"] if fields > 1 else []
            with code.inside(*which, "for item in range(first, min(first + now.tile, now.last)):"):
                code.add(
                    f"at, lanes = work[np.uint64(item)], {'load(masks, item * 8)' if gaps else 'masks[np.uint64(item)]'}"
                )
                code.add(f"update_{number}({bits.ARGUMENTS if gaps else update.ARGUMENTS})")
    code.add("meet(barrier, members)")
    with code.inside("if now.last_ghost > now.first_ghost:"):
        code.add(
            f"copy_{'bits' if gaps else 'cells'}(state, ghosts, now.first_ghost, now.last_ghost, member, members)"
        )
        code.add("meet(barrier, members)")
