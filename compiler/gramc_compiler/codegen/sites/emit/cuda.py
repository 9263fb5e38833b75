"""The module around a lattice's updates on a GPU, where a thread takes one site or one word.

The kernel stays resident for a batch of sweeps, and the whole grid meets once after each pass. A
thread refreshes the ghosts of what it wrote, since a second meeting would cost a small grid as
much as its pass does. No site of the same pass depends on them.
"""

from gramc_compiler.codegen.code import CodeWriter
from gramc_compiler.codegen.sites.emit.sweep import Updates

MOST_SHARED = 2048  # offsets; with the most thresholds, these fit the 48 KiB that any block has
_IMPORTS = """\
from numba import cuda

from gramc.mcmc.gibbs.cuda.random import new_stream, normal, random_pair, uniform
from gramc.mcmc.gibbs.cuda.scalars import {functions}
from gramc.mcmc.gibbs.cuda.scalars import cast, gather, inlined, lane_numbers, load, lookup, mask_of
from gramc.mcmc.gibbs.cuda.scalars import any_bit, copy_cell, load_bits, store, turned, where
"""


def module(updates: Updates) -> str:
    code = CodeWriter()
    code.add(
        "def sweep(",
        "    state, extra, planes, tables, span, passes, work, masks, places, ghost_starts,",
        "    ghosts, heats, heat_step, key, group, first_pass, last_pass, first_sweep, sweeps,",
    )
    with code.inside("):"):
        code.add("grid = cuda.cg.this_grid()")
        if updates.entries <= MOST_SHARED:
            code.add(f"offsets = cuda.shared.array({updates.entries}, np.int64)")
        if updates.thresholds:
            code.add(f"thresholds = cuda.shared.array({64 * updates.thresholds}, np.uint64)")
        with code.inside("for step in range(sweeps):", "for p in range(first_pass, last_pass):"):
            _begin_pass(code, updates)
            code.add("threads = np.int64(cuda.gridsize(1))")
            for call in updates.calls(code, "field"):
                code.add("turn = first + cuda.grid(1)")
                # A range with a step would begin with a 64-bit division.
                with code.inside("while turn < last:"):
                    (_visit_word if updates.thresholds else _visit_site)(code, call)
                    code.add("turn += threads")
            code.add("grid.sync()")
    return "\n\n".join([updates.head(_IMPORTS), *updates.sources, str(code)])


def _share(code: CodeWriter, name: str, count: int, source: str) -> None:
    code.add("n = np.int64(cuda.threadIdx.x)")
    with code.inside(f"while n < {count}:"):
        code.add(f"store({name}, n, load({source} * {count} + n))", "n += cuda.blockDim.x")


def _begin_pass(code: CodeWriter, updates: Updates) -> None:
    entries = updates.entries
    code.add("field, depth = load(passes, 4 * p), load(passes, 4 * p + 1)")
    code.add("first, last = load(passes, 4 * p + 2), load(passes, 4 * p + 3)")
    if entries <= MOST_SHARED:
        _share(code, "offsets", entries, "places, p")
    else:
        code.add(f"offsets = places[p * {entries} :]")
    if updates.thresholds:
        heat = f"heats, (step * heat_step * {len(updates.sources)} + field)"
        _share(code, "thresholds", 64 * updates.thresholds, heat)
    else:
        code.add("beta = load(heats, step * heat_step)")
    code.add("cuda.syncthreads()")


def _visit_site(code: CodeWriter, call: str) -> None:
    code.add("item, lane = turn >> 4, turn & 15")
    code.add("at, lanes = load(work, item) + lane, (np.int64(load(masks, item)) >> lane) & 1")
    code.add("ghost, last_ghost = load(ghost_starts, item), load(ghost_starts, item + 1)")
    with code.inside("if lanes:"):
        code.add("stream = new_stream(key, at, group + p, first_sweep + step)", call)
        with code.inside("while ghost < last_ghost:"):
            with code.inside("if load(ghosts, 2 * ghost + 1) == lane:"):
                code.add("copy_cell(state, at + offsets[0], load(ghosts, 2 * ghost), depth, span)")
            code.add("ghost += 1")


def _visit_word(code: CodeWriter, call: str) -> None:
    code.add("at, lanes = np.int64(load(work, turn)), load(masks, turn)")
    code.add("ghost, last_ghost = load(ghost_starts, turn), load(ghost_starts, turn + 1)")
    code.add("stream = new_stream(key, at, group + p, first_sweep + step)")
    code.add(f"own, flips = at + (offsets[0] >> 6), {call}")
    code.add("cuda.atomic.xor(state, np.uint64(own), flips)")
    with code.inside("while ghost < last_ghost:"):
        code.add("copied = turned(flips, load(ghosts, 3 * ghost + 1), load(ghosts, 3 * ghost + 2))")
        code.add("cuda.atomic.xor(state, np.uint64(own + load(ghosts, 3 * ghost)), copied)")
        code.add("ghost += 1")
