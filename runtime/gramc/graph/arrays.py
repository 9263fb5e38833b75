"""Between the arrays that users hold and those that the runtime works on."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, first_index, numbers
from gramc.graph.problem import position_type
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.ir.program import Field, Symbol

FEW_SYMBOLS = 16  # a comparison with each is quicker than a search


def positions(field: Field, value: Any) -> Array:
    """A field as positions in its alphabet. If some are NaN it is int16, with −1 for those."""
    names = list(map(str, field.symbols))
    if isinstance(value, str):
        value = value if value in names else (value.split() if " " in value else list(value))
    if isinstance(value, str | list | tuple | np.ndarray) and _is_text(value):
        return _from_names(field, np.asarray(value), names)
    array = numbers(field.name, value)
    found = positions_of(array, field.symbols)
    if not (others := values(field, found) != array).any():
        return found
    _refuse_strangers(field, array, others & ~np.isnan(array))
    return np.where(others, np.int16(-1), found.astype(np.int16))


def positions_of(array: Array, symbols: Sequence[Symbol]) -> Array:
    """Unchecked: a value that stands for no symbol gets some position in the alphabet."""
    held, kind = held_values(symbols), position_type(len(symbols))
    if array.dtype.kind != "f" and held[-1] - held[0] == len(held) - 1:
        found: Array = array.astype(kind, order="C")
        found -= held[0].astype(kind)  # both may have wrapped around, and their difference back
        return found.clip(max=len(held) - 1, out=found)
    if len(held) > FEW_SYMBOLS:
        return np.asarray(np.searchsorted(held[:-1], array), kind, order="C")
    found = np.zeros(array.shape, kind)
    for value in held[1:]:
        found += array >= value
    return found


def real_values(field: Field, value: Any) -> Array:
    """A real field in float64, with NaN where a site is left free."""
    array = numbers(field.name, value).astype(np.float64)
    if (wrong := np.isinf(array) | ((array < 0) & field.nonnegative)).any():
        wanted = "finite numbers of 0 or more" if field.nonnegative else "finite numbers"
        raise DataError(
            f"`{field.name}` holds {array[wrong].flat[0]:g} at {first_index(wrong)}; "
            f"expected {wanted}, or NaN for a site left free."
        )
    return wrapped(array) if field.circular else array


def wrapped(angles: Array) -> Array:
    """The same angles in (−π, π]. Those that lie there keep every bit."""
    inside = angles - 2 * np.pi * np.rint(angles / (2 * np.pi))
    return np.where((inside <= -np.pi) | (inside > np.pi), np.pi, inside)


def _is_text(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.kind == "U")


def _from_names(field: Field, array: Array, names: list[str]) -> Array:
    present, inverse = np.unique(array, return_inverse=True)
    for name in map(str, present):
        if name not in names:
            raise DataError(
                f"`{field.name}` holds `{name}` at {first_index(array == name)}, which is not one "
                f"of its symbols. {did_you_mean(name, names) or ''}".strip()
            )
    table = np.array([names.index(name) for name in present], position_type(len(names)))
    return np.asarray(table[inverse].reshape(array.shape))


def _refuse_strangers(field: Field, array: Array, strange: Array) -> None:
    if not strange.any():
        return
    named = isinstance(field.symbols[0], str)
    listed = [f"{n} for {s}" if named else str(s) for n, s in enumerate(field.symbols)]
    expected = ", ".join(listed if len(listed) <= 8 else [*listed[:3], "…", listed[-1]])
    value = array[strange][0]
    hint = " For a 0/255 mask, divide by 255." if value == 255 and len(listed) == 2 else ""
    raise DataError(
        f"`{field.name}` holds {value:g} at {first_index(strange)}; "
        f"expected {expected}, or NaN for a site left free.{hint}"
    )


def held_values(symbols: Sequence[Symbol]) -> Array:
    """What arrays hold for each symbol: an integer's value, or a name's position.

    The type is the smallest signed one in which their differences are right.
    """
    held = np.arange(len(symbols)) if isinstance(symbols[0], str) else np.array(symbols)
    largest = max(int(held[-1] - held[0]), int(np.abs(held).max()))
    return held.astype(np.min_scalar_type(-largest - 1))


@lru_cache(maxsize=256)
def _spacing(symbols: tuple[Symbol, ...]) -> tuple[Array, int | None]:
    """The held values, and the step between them if that is even."""
    held = held_values(symbols)
    steps = set(np.diff(held).tolist()) or {1}
    return held, steps.pop() if len(steps) == 1 else None


def values(field: Field, at: Array) -> Array:
    """Positions as users hold them."""
    held, step = _spacing(field.symbols)
    if step is None:
        return np.asarray(held[at])
    same_width = at.dtype.itemsize == held.dtype.itemsize  # then the cast is a plain copy
    found = (at.view(held.dtype) if same_width else at).astype(held.dtype, order="C")
    if step != 1:
        found *= step
    if held[0]:
        found += held[0]
    return found
