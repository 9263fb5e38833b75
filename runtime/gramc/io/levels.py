"""Label images whose values are not the field's own, as in a mask of 0 and 255.

In come an array and the value that stands for each symbol. Out come the field's own labels.
"""

from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import held_values, positions_of
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Symbol

OTHER = "other"
MOST_SHOWN = 8


def relabelled(array: Array, levels: str, symbols: Sequence[Symbol], origin: str) -> Array:
    """An array as labels. `levels` lists each symbol's value, and `other` is any not listed."""
    listed = [level if level == OTHER else int(level) for level in levels.split(",")]
    if len(set(listed)) != len(listed) or len(listed) != len(symbols):
        raise DataError(f"{origin}: list one different value for each of {_shown(symbols)}")
    labels = np.full(array.shape, np.nan, np.float32)
    pairs = dict(zip(listed, held_values(symbols).tolist(), strict=True))
    if OTHER in pairs:
        labels[~np.isnan(array)] = pairs.pop(OTHER)
    for level, value in pairs.items():
        labels[array == level] = value
    if (left := array[np.isnan(labels) & ~np.isnan(array)]).size:
        raise DataError(
            f"{origin}: the file also holds {_shown(np.unique(left).tolist())}. "
            f"Write `{OTHER}` for the symbol that takes every value not listed."
        )
    return labels


def check_labels(array: Array, symbols: Sequence[Symbol], origin: str) -> None:
    """Says how to give a file whose values could stand for the symbols, but are not theirs."""
    held = held_values(symbols)
    if ((held[positions_of(array, symbols)] == array) | np.isnan(array)).all():
        return
    present = np.unique(array[~np.isnan(array)])
    if not np.isfinite(present).all() or (present % 1).any():
        return  # these are not labels at all, which binding will say
    values = [int(value) for value in present]
    if len(values) == len(symbols):
        levels = ",".join(map(str, values))
    else:
        levels = ",".join([*map(str, held[:-1][:MOST_SHOWN]), OTHER])
    names = f" for {_shown(symbols)}" if isinstance(symbols[0], str) else ""
    raise DataError(
        f"{origin}: the file holds {_shown(values)}; expected {_shown(held.tolist())}{names}. "
        f"Say which value stands for each symbol, in their order, as in `{origin}:{levels}`."
    )


def _shown(items: Sequence[object]) -> str:
    return ", ".join([*map(str, items[:MOST_SHOWN]), *["…"] * (len(items) > MOST_SHOWN)])
