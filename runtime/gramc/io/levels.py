"""Label images whose values are not the field's own, as in a mask of 0 and 255, or scribbles.

In come a request for a file and the value or colour that stands for each symbol. Out come the
field's own labels, with NaN where they are unknown.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import held_values, positions_of
from gramc.io import colours, lazy
from gramc.io.loaded import Calibration, Loaded, Request
from gramc.io.read import read
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Symbol

OTHER, UNKNOWN = "other", "?"  # each takes every value that is not listed
MOST_SHOWN = 8


def read_labels(request: Request, levels: str | None, origin: str) -> tuple[Loaded, Array]:
    """The file as it was read, and its labels. `levels` lists each symbol's value or colour."""
    path, symbols, listed = request.path, request.symbols or (), (levels or "").lower().split(",")
    if any(level.startswith("#") or level in colours.NAMES for level in listed):
        loaded = Loaded(_colours_of(request), "png", calibration=Calibration.of("YX"))
        return loaded, _labels(loaded.array, listed, symbols, origin, in_colour=True)
    try:
        loaded = read(request)
    except DataError:
        if request.part or request.axes != 2 or not (used := colours.painted(path)):
            raise
        codes = [colours.hex_code(each) for each in used]
        raise DataError(
            f"{origin}: this is painted in {_shown(codes)}. Say which colour stands for each of "
            f"{_shown(symbols)}, as in `{path.name}:?,{','.join(codes[: len(symbols)])}`."
        ) from None
    if levels is None:
        held = np.unique(loaded.array) if lazy.is_lazy(loaded.array) else loaded.array
        check_labels(lazy.computed(held), symbols, origin)
        return loaded, loaded.array
    array = loaded.array
    if UNKNOWN in listed and path.suffix.lower() == ".png" and colours.has_transparency(path):
        array = np.where(colours.read_colours(path) == colours.CLEAR, np.nan, array)
    return loaded, relabelled(array, levels, symbols, origin)


def relabelled(array: Array, levels: str, symbols: Sequence[Symbol], origin: str) -> Array:
    return _labels(array, levels.split(","), symbols, origin)


def _colours_of(request: Request) -> Array:
    try:
        return colours.read_colours(request.path)
    except (OSError, ValueError) as error:
        raise request.fault(f"its colours cannot be read: {error}") from None


def _labels(
    array: Array, listed: list[str], symbols: Sequence[Symbol], origin: str, in_colour: bool = False
) -> Array:
    """`?` may come beside a level for each symbol, or stand for a symbol that has no scribble."""
    listed = [str(int(level)) if level.lstrip("-").isdigit() else level for level in listed]
    own = [level for level in listed if level != UNKNOWN or len(listed) == len(symbols)]
    if len(set(listed)) != len(listed) or len(own) != len(symbols) or {OTHER, UNKNOWN} <= {*listed}:
        raise DataError(f"{origin}: list one different value for each of {_shown(symbols)}")
    held = dict(zip(own, held_values(symbols).tolist(), strict=True)) | {UNKNOWN: np.nan}
    values = lazy.computed(np.unique(array))
    known = values[~np.isnan(values)].tolist()
    if in_colour:
        shown, levels = [*map(colours.hex_code, known)], [colours.named(v, own) for v in known]
    else:
        shown = [str(int(value) if value % 1 == 0 else value) for value in known]
        levels = [each if each in held else None for each in shown]
    left = [each for each, level in zip(shown, levels, strict=True) if level is None]
    rest = next((level for level in listed if level in (OTHER, UNKNOWN)), None)
    if left and rest is None:
        raise DataError(
            f"{origin}: the file also holds {_shown(left)}. Write `{OTHER}` for the symbol that "
            f"takes every value not listed, or add `{UNKNOWN}` to leave those sites unknown."
        )
    # One value may be the canvas. A second, while a listed one is absent, is likely a mistake.
    absent = [level for level in own if level != UNKNOWN and level not in levels]
    if rest == UNKNOWN and absent and len(left) > 1 and (not in_colour or not any(levels)):
        raise DataError(f"{origin}: the file holds {_shown(shown)}, and no {_shown(absent)}")
    table = np.array([*(held[level or str(rest)] for level in levels), np.nan], np.float32)
    labels: Array = lazy.by_blocks(partial(_looked_up, values, table), array, np.float32)
    return labels


def _looked_up(values: Array, table: Array, array: Array) -> Array:
    return table[np.searchsorted(values, array)]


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
    scribbles = ",".join(map(str, [UNKNOWN, *values[1:]]))
    or_scribbles = f" For scribbles, write `:{scribbles}`." * (len(values) == len(symbols) + 1)
    names = f" for {_shown(symbols)}" if isinstance(symbols[0], str) else ""
    raise DataError(
        f"{origin}: the file holds {_shown(values)}; expected {_shown(held.tolist())}{names}. "
        f"Say which value stands for each symbol, in their order, as in `{origin}:{levels}`."
        + or_scribbles
    )


def _shown(items: Sequence[object]) -> str:
    return ", ".join([*map(str, items[:MOST_SHOWN]), *["…"] * (len(items) > MOST_SHOWN)])
