"""The parts of a grid in which the data allow different symbols."""

from typing import Literal

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.cells import FieldCells, Grid

MOST_REGIONS = 4


def _kinds(field: FieldCells) -> tuple[Array, Array]:
    """The sets of symbols that sites allow, and each site's. The first is the commonest choice."""
    allowed = np.moveaxis(field.costs < np.inf, 0, -1)
    rows = np.ascontiguousarray(allowed).reshape(-1, field.symbols)
    if rows.all():
        return rows[:1], np.broadcast_to(0, field.shape)
    _, first, kind, counts = np.unique(
        rows.view(f"V{field.symbols}").ravel(),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    order = np.argsort(-counts * (rows[first].sum(axis=1) > 1), kind="stable")
    kind = np.argsort(order)[kind].reshape(allowed.shape[:-1])
    return rows[first[order]], np.broadcast_to(kind, field.shape)


def _neighbours(flags: Array) -> Array:
    rolled = [np.roll(flags, step, axis) for axis in range(flags.ndim) for step in (1, -1)]
    return np.asarray(np.sum(rolled, axis=0, dtype=np.int8))


def regions(grid: Grid) -> list[dict[str, Array]]:
    """For the commonest kinds of area that leave a choice, the symbols that each field may have."""
    each = {}
    for name, field in grid.fields.items():
        allowed, kind = _kinds(field)
        each[name] = [
            symbols
            for number, symbols in enumerate(allowed[:MOST_REGIONS])
            if not number
            or (
                symbols.sum() > 1
                and _neighbours(kind == number)[kind == number].max() == 2 * kind.ndim
            )
        ]
    count = max(map(len, each.values()))
    return [{name: kinds[n % len(kinds)] for name, kinds in each.items()} for n in range(count)]


def islands(grid: Grid) -> Literal["none", "specks", "large"]:
    """Whether there are unusual sites that no chain of such sites links to a free border.

    A hole in a tiling, like a torus, can have a winding number around it.
    """
    most_neighbours = -1
    for field in grid.fields.values():
        unusual = _kinds(field)[1] > 0
        if not unusual.any():
            continue
        border = [(int(axis not in grid.periodic),) * 2 for axis in field.axes]
        linked = np.pad(np.zeros(field.shape, bool), border, constant_values=True)
        unusual, count = np.pad(unusual, border, constant_values=True), -1
        while count != (count := int(linked.sum())):
            linked |= unusual & (_neighbours(linked) > 0)
        apart = unusual & ~linked
        most_neighbours = max(most_neighbours, _neighbours(apart)[apart].max(initial=-1))
    return "none" if most_neighbours < 0 else "specks" if most_neighbours < 2 else "large"
