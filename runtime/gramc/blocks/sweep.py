"""The kernel that resamples blocks: whole sweeps, with blocks of several chains in its lanes."""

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
    shapes: int  # in use, of those passed
    cells: int  # of one chain
    key: np.uint64
    first_chain: int
    first_sweep: int
    sweeps: int
    coldness: float
    skipped: int  # sets of lanes that an earlier call has done


@inlined
def _resample(
    semiring: int,
    tables: Tables,
    layout: Layout,
    costs: Array,
    cells: Array,
    coldness: float,
    room: Room,
) -> bool:
    """Draws the block of each lane given all else. If it returns False, it has changed nothing."""
    columns, local, states = layout.columns, room.local, len(layout.end)
    for row in range(columns * tables.labels):
        store(local, row * LANES, 0)
    for contact in layout.contacts:
        add_contact(layout, contact, tables.labels, costs, cells, room)
    for crossing in layout.crossings:
        add_crossing(layout, crossing, tables.labels, cells, room)
    for state, cost in enumerate(layout.start):
        store(room.messages, state * LANES, cost)
    for state, cost in enumerate(layout.end):
        store(room.ends, state * LANES, cost)
    unfit = recursion.weigh(semiring, room.messages, 0, len(layout.start), coldness, tables.floor)
    unfit |= recursion.weigh(semiring, room.ends, 0, states, coldness, tables.floor)
    if unfit | recursion.weigh_columns(semiring, tables, columns, local, coldness):
        return False

    keys = load(room.keys, 0), load(room.keys, LANES)
    here, finished, _, _ = recursion.forward(
        semiring, tables, 0, columns, local, room.messages, room.choices, keys, recursion.ALL
    )
    if finished < columns:
        return False
    endings.close(semiring, room.messages, here, room.ends, states)
    bits = recursion.random_bits(keys, columns * tables.phases)
    store(room.states, 0, endings.last_state(semiring, room.ends, states, bits))
    for phase in range(tables.phases):
        store(room.places, phase * LANES, probe(layout, room, phase) + load(room.chains, 0))
    endings.trace(tables, 0, columns, room.choices, room.states, cells, room.places, layout.strides)
    return True


@cache
def sweep_kernel(semiring: int) -> Kernel:
    # The kernel cache sees this folder and the constants of a closure, but not the recursion.
    recursion_version = int(code_digest(Path(recursion.__file__).parent)[:8], 16) + 1

    def sweeps(
        trellises: tuple[Tables, ...],
        layouts: tuple[Layout, ...],
        costs: Array,
        call: Call,
        cells: Array,
        counts: Array,
        room: Room,
    ) -> int:
        """`cells` has one chain after another. `counts` is [cell, symbol], or has no rows."""
        done, chains = 0 * recursion_version, len(cells) // call.cells
        for sweep in range(call.first_sweep, call.first_sweep + call.sweeps):
            for shape in range(call.shapes):
                tables, layout = trellises[shape], layouts[shape]
                key = subkey(subkey(call.key, sweep), shape)
                for colour in range(len(layout.colours) - 1):
                    first, count = (
                        layout.colours[colour],
                        layout.colours[colour + 1] - layout.colours[colour],
                    )
                    for job in range(0, chains * count, LANES):
                        done += 1
                        if done <= call.skipped:
                            continue
                        chain, block = divmod(job, count)
                        for n in range(LANES):
                            own = subkey(
                                key, (call.first_chain + chain) * layout.colours[-1] + first + block
                            )
                            room.keys[n], room.keys[LANES + n] = own, own >> np.uint64(32)
                            room.chains[n], room.blocks[n] = chain * call.cells, first + block
                            # Spare lanes repeat the last job, and so write what it writes.
                            if job + n + 1 < chains * count:
                                chain, block = (
                                    (chain, block + 1) if block + 1 < count else (chain + 1, 0)
                                )
                        if not _resample(
                            semiring, tables, layout, costs, cells, call.coldness, room
                        ):
                            return done - 1
            if done > call.skipped:
                for chain in range(chains):
                    for cell in range(len(counts)):
                        counts[cell, cells[chain * call.cells + cell]] += 1
        return DONE

    return Kernel(sweeps)
