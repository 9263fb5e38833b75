"""The module around a lattice's updates, with the one loop nest that serves them all on a CPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gramc_compiler.codegen.code import CodeWriter
from gramc_compiler.codegen.printer import BUILT_IN
from gramc_compiler.codegen.sites.emit import bits, update

LARGEST_ON_STACK = 4096  # offsets; on the stack, LLVM knows that no store changes them
_HEAD = '''\
"""Site kernels emitted by gramc."""

from math import inf, nan

import numpy as np

{imports}
Real, Symbol = np.{real}, np.{symbol}
'''
_IMPORTS = """\
from gramc.backend.kernels import Kernel
from gramc.backend.simd.functions import {functions}
from gramc.backend.simd.memory import gather, load, lookup, scratch, store
from gramc.backend.random import new_stream, normal, random_words, start_stream, subkey, uniform
from gramc.backend.threads import meet
from gramc.backend.simd.vector import cast, lane_numbers, mask_of, where
from gramc.backend.jit import inlined
from gramc.mcmc.gibbs.steps import any_bit, copy_bits, copy_cells, load_bits, set_thresholds
from gramc.mcmc.gibbs.steps import keep_look
"""


@dataclass(frozen=True)
class Updates:
    """The updates of a lattice's fields, and what a loop nest must know of them."""

    sources: Sequence[str]
    entries: int  # the most offsets of any field
    thresholds: int  # the most of any field, if they are packed; else 0
    precise: bool
    may_multiply: bool
    wide: bool  # symbols take two bytes

    def head(self, imports: str) -> str:
        return _HEAD.format(
            imports=imports.format(functions=BUILT_IN),
            real="float64" if self.precise else "float32",
            symbol="uint16" if self.wide else "uint8",
        )

    def calls(self, code: CodeWriter, field: str) -> Iterator[str]:
        """Each update's call, while `code` is within the branch where `field` is its number."""
        arguments = bits.ARGUMENTS if self.thresholds else update.ARGUMENTS
        forms = {"update": ["if beta > 0:"], "multiply": ["else:"]}
        for number in range(len(self.sources)):
            with code.inside(*[f"if {field} == {number}:"] * (len(self.sources) > 1)):
                for form, branch in (forms if self.may_multiply else {"update": []}).items():
                    with code.inside(*branch):
                        yield f"{form}_{number}({arguments})"


def module(updates: Updates) -> str:
    code = CodeWriter()
    code.add(
        "@Kernel",
        "def sweep(",
        "    states, extras, all_planes, tables, span, passes, work, masks, entries, places,",
        "    ghosts, all_betas, key, first_sweep, looks, every, first_group, last_group, member,",
        "    members, barrier, workspace,",
    )
    with code.inside("):"):
        code.add("stream = new_stream()")
        on_stack = updates.entries <= LARGEST_ON_STACK
        code.add(
            f"offsets = scratch(span, {updates.entries})" if on_stack else "offsets = workspace"
        )
        if updates.thresholds:
            code.add(f"thresholds = scratch(key, {64 * updates.thresholds})")
        with code.inside("for group in range(first_group, last_group):"):
            code.add("state, extra = states[group], extras[group % len(extras)]")
            code.add("planes = all_planes[group % len(all_planes)]")
            code.add("betas = all_betas[group % len(all_betas)]")
            with code.inside("for step in range(len(betas)):"):
                with code.inside("for p in range(len(passes)):"):
                    _pass(code, updates)
                with code.inside("if every and (step + 1) % every == 0:"):
                    code.add("keep_look(state, looks[step // every, group], member, members)")
                    code.add("meet(barrier, members)")
    return "\n\n".join([updates.head(_IMPORTS), *updates.sources, str(code)])


def _pass(code: CodeWriter, updates: Updates) -> None:
    packed = bool(updates.thresholds)
    code.add("now, beta = passes[p], betas[step]")
    code.add("pass_key = subkey(subkey(subkey(key, group), first_sweep + step), now.number)")
    with code.inside("for n in range(now.entries):"):
        code.add("offsets[n] = places[now.colour, entries[now.first_entry + n]]")
    if packed:
        code.add("set_thresholds(thresholds, tables, offsets[1], now.gaps, beta)")
    # A tile has a random stream of its own, so it does not matter which thread takes it.
    share = "now.tiles * member // members, now.tiles * (member + 1) // members"
    with code.inside(f"for tile in range({share}):"):
        code.add("start_stream(stream, subkey(pass_key, tile))")
        code.add("first = now.first + tile * now.tile")
        for call in updates.calls(code, "now.field"):
            with code.inside("for item in range(first, min(first + now.tile, now.last)):"):
                lanes = "load(masks, item * 8)" if packed else "masks[np.uint64(item)]"
                code.add(f"at, lanes = work[np.uint64(item)], {lanes}", call)
    code.add("meet(barrier, members)")
    with code.inside("if now.last_ghost > now.first_ghost:"):
        copy = "copy_bits" if packed else "copy_cells"
        code.add(f"{copy}(state, ghosts, now.first_ghost, now.last_ghost, member, members)")
        code.add("meet(barrier, members)")
