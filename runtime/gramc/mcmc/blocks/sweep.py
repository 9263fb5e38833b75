"""The kernel that resamples blocks: a sweep of one shape, with several chains in its lanes."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.random import subkey
from gramc.backend.simd.pointers import Entries, as_entries, as_rows, lanes_of
from gramc.exact.lines import endings, recursion
from gramc.exact.lines.semirings import sum_or_log
from gramc.exact.lines.tables import ArcTables, Route, TrellisWorkspace
from gramc.mcmc.blocks.layout import BlockLayout
from gramc.mcmc.blocks.surroundings import BlockWorkspace, add_contact, add_crossing, probe

DONE = -1  # else the kernel returns how many sets of lanes it had done when SUM could not go on


class Blocks(NamedTuple):
    """All the blocks of one shape, in one semiring and at one temperature."""

    tables: ArcTables
    route: Route
    start: Entries
    layout: BlockLayout
    costs: Entries  # of every clause
    beta: float


class Sweep(NamedTuple):
    """The chains that one call of the kernel sweeps, and its random key."""

    cells: Entries  # one chain after another
    size: int  # of a chain
    chains: int
    first_chain: int
    key: np.uint64  # of this shape
    number: int
    skipped: int  # sets of lanes that an earlier call has done


@inlined
def _choose_lanes(
    sweep: Sweep,
    layout: BlockLayout,
    colour: int,
    job: int,
    notes: BlockWorkspace,
    workspace: TrellisWorkspace,
) -> None:
    """Gives each lane a block of one colour in some chain, and its random keys."""
    first, stop = layout.first_block[colour], layout.first_block[colour + 1]
    key, chain = subkey(sweep.key, sweep.number), job // (stop - first)
    block = first + job - chain * (stop - first)
    for lane in range(lanes_of(workspace.keys)):
        own = subkey(key, (sweep.first_chain + chain) * layout.blocks + block)
        workspace.keys[0, lane], workspace.keys[1, lane] = own, own >> np.uint64(32)
        notes.chains[0, lane], notes.blocks[0, lane] = chain * sweep.size, block
        # Spare lanes repeat the last job, and so write what it writes.
        if block + 1 < stop:
            block += 1
        elif chain + 1 < sweep.chains:
            chain, block = chain + 1, first


@cache
def sweep_kernel(width: int, crossed: bool) -> Kernel:
    """The kernel for `width` lanes. Unless blocks are `crossed`, it has no code for crossings."""

    def resample(
        blocks: Blocks, given: Sweep, arrays: tuple[TrellisWorkspace, BlockWorkspace]
    ) -> int:
        """Draws each block of each chain, given all else."""
        (tables, route, start, layout, costs, beta), sweep = as_entries((blocks, given))
        workspace, notes = as_rows(arrays, width)
        semiring, done = sum_or_log(tables.semiring), 0
        for colour in range(layout.colours):
            count = layout.first_block[colour + 1] - layout.first_block[colour]
            for job in range(0, sweep.chains * count, width):
                done += 1
                if done <= sweep.skipped:
                    continue
                _choose_lanes(sweep, layout, colour, job, notes, workspace)
                for row in range(layout.columns * layout.labels):
                    workspace.local[row] = 0
                for n in range(layout.contact_count):
                    add_contact(
                        layout, layout.contacts[n], costs, sweep.cells, notes, workspace.local
                    )
                if crossed:
                    for n in range(layout.crossing_count):
                        add_crossing(
                            layout, layout.crossings[n], sweep.cells, notes, workspace.local
                        )
                if not recursion.weigh(semiring, tables, route, workspace.local, beta):
                    return done - 1

                for state in range(route.sources):
                    workspace.messages[state] = start[state]
                reached = recursion.forward(
                    semiring, tables, route, workspace, workspace.choices, workspace.keys
                )
                if reached.steps < route.steps:
                    return done - 1
                total = endings.close(semiring, route, reached.last)
                last = endings.last_state(
                    semiring, route, workspace, reached.last, total, workspace.keys
                )
                for phase in range(layout.phases):
                    notes.places[phase] = probe(layout, phase, notes) + notes.chains[0]
                kept = workspace.choices + reached.choices
                endings.trace(tables, route, kept, last, sweep.cells, notes.places)
        return DONE

    return Kernel(resample)


@Kernel
def count_symbols(cells: Array, counts: Array) -> None:
    """Adds [chain, cell] to [cell, symbol]."""
    for chain in range(len(cells)):
        for cell in range(len(counts)):
            counts[cell, cells[chain, cell]] += 1
