"""The kernel that resamples blocks: a sweep of one shape, with several chains in its lanes."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gramc.blocks.layout import Layout
from gramc.blocks.surroundings import Room, add_contact, add_crossing, probe
from gramc.cache import code_digest
from gramc.kernels import Kernel
from gramc.lines import endings, recursion
from gramc.lines.tables import Tables
from gramc.problem import Array
from gramc.simd.memory import load, store
from gramc.simd.random import subkey
from gramc.simd.vector import LANES, inlined

DONE = -1  # else the kernel returns how many sets of lanes it had done when SUM could not go on


class Call(NamedTuple):
    cells: int  # of one chain
    key: np.uint64  # of this shape
    sweep: int
    first_chain: int
    coldness: float
    skipped: int  # sets of lanes that an earlier call has done


@inlined
def _choose_lanes(
    call: Call, chains: int, first: int, count: int, blocks: int, job: int, room: Room
) -> None:
    """Gives each lane one of `count` blocks from `first`, in some chain, and its random keys."""
    key, chain, block = subkey(call.key, call.sweep), job // count, job % count
    for n in range(LANES):
        own = subkey(key, (call.first_chain + chain) * blocks + first + block)
        room.keys[n], room.keys[LANES + n] = own, own >> np.uint64(32)
        room.chains[n], room.blocks[n] = chain * call.cells, first + block
        # Spare lanes repeat the last job, and so write what it writes.
        if job + n + 1 < chains * count:
            chain, block = (chain, block + 1) if block + 1 < count else (chain + 1, 0)


@cache
def sweep_kernel(semiring: int) -> Kernel:
    # The kernel cache sees this folder and the constants of a closure, but not the recursion.
    recursion_version = int(code_digest(Path(recursion.__file__).parent)[:8], 16)

    def sweep(
        tables: Tables, layout: Layout, costs: Array, call: Call, cells: Array, room: Room
    ) -> int:
        """Draws each block of each chain, given all else. `cells` has one chain after another."""
        columns, colours, states = layout.columns, layout.colours, len(layout.end)
        local, messages, choices, ends = room.local, room.messages, room.choices, room.ends
        done, chains = 0 * recursion_version, len(cells) // call.cells
        for colour in range(len(colours) - 1):
            first, count = colours[colour], colours[colour + 1] - colours[colour]
            for job in range(0, chains * count, LANES):
                done += 1
                if done <= call.skipped:
                    continue
                _choose_lanes(call, chains, first, count, colours[-1], job, room)
                for row in range(columns * tables.labels):
                    store(local, row * LANES, 0)
                for number in range(len(layout.contacts)):
                    add_contact(layout, layout.contacts[number], tables.labels, costs, cells, room)
                for number in range(len(layout.crossings)):
                    add_crossing(layout, layout.crossings[number], tables.labels, cells, room)
                if recursion.weigh_columns(semiring, tables, columns, local, call.coldness):
                    return done - 1

                for state in range(len(layout.start)):
                    store(messages, state * LANES, layout.start[state])
                for state in range(states):
                    store(ends, state * LANES, layout.end[state])
                keys = load(room.keys, 0), load(room.keys, LANES)
                here, finished, _, _ = recursion.forward(
                    semiring, tables, 0, columns, local, messages, choices, keys, recursion.ALL
                )
                if finished < columns:
                    return done - 1
                endings.close(semiring, messages, here, ends, states)
                bits = recursion.random_bits(keys, columns * tables.phases)
                store(room.states, 0, endings.last_state(semiring, ends, states, bits))
                for phase in range(tables.phases):
                    at = probe(layout.by_block, phase, room.blocks) + load(room.chains, 0)
                    store(room.places, phase * LANES, at)
                endings.trace(
                    tables, 0, columns, choices, room.states, cells, room.places, layout.strides
                )
        return DONE

    return Kernel(sweep)


@Kernel
def count_symbols(cells: Array, counts: Array) -> None:
    """Adds [chain, cell] to [cell, symbol]."""
    for chain in range(len(cells)):
        for cell in range(len(counts)):
            counts[cell, cells[chain, cell]] += 1
