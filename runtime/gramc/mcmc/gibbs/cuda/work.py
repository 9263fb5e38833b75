"""A lattice's schedule, recast so that each GPU thread finds its site and that site's ghosts."""

from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.simd.vector import LANES, WORDS
from gramc.mcmc.gibbs.lattice import Lattice
from gramc.mcmc.gibbs.schedule import word_copies


@dataclass
class GpuWork:
    """A sweep's items: words of bits, or vectors of 16 sites with a thread for each."""

    passes: Array  # [pass]: its field, that field's planes, and its first and last thread
    items: Array  # where each starts within its colour
    masks: Array  # its sites that are updated
    places: Array  # [pass, entry]: the offsets of its update
    ghost_starts: Array  # each item's first row of `ghosts`
    ghosts: Array  # the distance to a ghost; then the lane it copies, or for bits a turn and a mask


def work_of(lattice: Lattice) -> GpuWork:
    plan, schedule, layout = lattice.plan, lattice.schedule, lattice.layout
    # The threads of an item, and the cells or words that it covers.
    width, length = (1, layout.length // 64) if plan.packed else (LANES, layout.length)
    originals, ghosts = _ghosts(lattice)
    entries = max(len(field.entries) for field in plan.fields)
    places = np.zeros((len(schedule.passes), entries), np.int64)
    passes, items, masks, counts, rows = [], [], [], [], []
    first = 0
    for now in schedule.passes:
        at = schedule.work[now["first"] : now["last"]]
        mask = schedule.masks.reshape(len(schedule.work), -1)[now["first"] : now["last"]].ravel()
        if plan.packed:
            at = (at[:, None] + np.arange(WORDS, dtype=np.int32)).ravel()
        at, mask = at[mask != 0], mask[mask != 0]
        own = originals - now["colour"] * length
        item = np.searchsorted(at, own - own % width).clip(max=len(at) - 1)
        written = at[item] == own - own % width
        items.append(at)
        masks.append(mask)
        rows.append(ghosts[written])
        counts.append(np.bincount(item[written], minlength=len(at)))
        last = first + len(at) * width
        passes.append((now["field"], len(lattice.planes[now["field"]]), first, last))
        first = last
        numbers = lattice.entries[now["first_entry"] :][: now["entries"]]
        places[now["number"], : len(numbers)] = lattice.places[now["colour"], numbers]
    starts = np.cumsum(np.concatenate([[0], *counts])).astype(np.int32)
    return GpuWork(
        np.array(passes, np.int64),
        np.concatenate(items),
        np.concatenate(masks),
        places,
        starts,
        np.concatenate(rows),
    )


def _ghosts(lattice: Lattice) -> tuple[Array, Array]:
    """The cells or words that have ghosts, in order and with repeats, and their rows."""
    ghosts, originals = lattice.layout.ghosts
    columns = [originals % LANES]
    if lattice.plan.packed:
        copies = word_copies(np.stack([ghosts, originals], axis=1)).view(np.int64)
        ghosts, originals, *columns = copies.T
    order = np.argsort(originals, kind="stable")
    return originals[order], np.stack([ghosts - originals, *columns], axis=1)[order]
