"""Between the arrays that users hold and those that the runtime works on."""

from typing import Any

import numpy as np

from gramc.problem import Array, position_type
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.program import Field

_PIECE = 2**16


def numbers(name: str, value: Any) -> Array:
    """A real array in native byte order, copied only if it must be. Masked entries become NaN."""
    try:
        if np.ma.is_masked(value):
            value = value.astype(np.float64).filled(np.nan)
        array = np.asarray(value)
        if array.dtype == object and value is not None:
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        raise DataError(
            f"`{name}` must be a number or an array of numbers, with even rows"
        ) from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"`{name}` must hold real numbers, not {_kind_of(value, array)}")
    if array.size == 0:
        raise DataError(f"`{name}` is empty")
    if array.dtype == bool:
        return array.astype(np.uint8)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _kind_of(value: Any, array: Array) -> str:
    if array.dtype.kind in "US":
        return "text"
    return type(value).__name__ if array.dtype == object else str(array.dtype)


def first_index(flags: Array) -> str:
    return str([int(n) for n in np.unravel_index(np.argmax(flags), flags.shape)])


def positions(field: Field, value: Any) -> Array:
    """A field as positions in its alphabet. If some are NaN it is int16, with −1 for those."""
    names = list(map(str, field.symbols))
    if isinstance(value, str):
        value = value if value in names else (value.split() if " " in value else list(value))
    if isinstance(value, str | list | tuple | np.ndarray) and _is_text(value):
        return _from_names(field, np.asarray(value), names)
    array = numbers(field.name, value)
    held = _held_values(field)
    found = np.empty(array.shape, position_type(len(held)))
    free = None
    flat, out = array.reshape(-1), found.reshape(-1)
    for first in range(0, flat.size, _PIECE):
        part = flat[first : first + _PIECE]
        if held[-1] - held[0] == len(held) - 1 and part.dtype.kind != "f":
            where = np.clip(part.astype(np.int64) - held[0], 0, len(held) - 1)
        else:
            where = np.minimum(np.searchsorted(held, part), len(held) - 1)
        out[first : first + _PIECE] = where
        if (held[where] != part).any() and free is None:
            free = np.isnan(array)
            _refuse_strangers(field, array, ~free & ~np.isin(array, held))
    return found if free is None else np.where(free, np.int16(-1), found.astype(np.int16))


def real_values(field: Field, value: Any) -> Array:
    """A real field in float64, with NaN where a site is left free."""
    array = numbers(field.name, value).astype(np.float64)
    if (wrong := np.isinf(array) | ((array < 0) & field.nonnegative)).any():
        wanted = "finite numbers of 0 or more" if field.nonnegative else "finite numbers"
        raise DataError(
            f"`{field.name}` holds {array[wrong].flat[0]:g} at {first_index(wrong)}; "
            f"expected {wanted}, or NaN for a site left free."
        )
    return array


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


def _held_values(field: Field) -> Array:
    named = isinstance(field.symbols[0], str)
    return np.arange(len(field.symbols)) if named else np.array(field.symbols)


def values(field: Field, at: Array) -> Array:
    """Positions as users hold them, in the smallest signed type, so that differences are right."""
    held = _held_values(field)
    largest = max(int(held[-1] - held[0]), int(np.abs(held).max()))
    held = held.astype(np.min_scalar_type(-largest - 1))
    steps = np.diff(held)
    if steps.size and (steps != steps[0]).any():
        return np.asarray(held[at])
    found = at.astype(held.dtype, order="C")
    if steps.size and steps[0] != 1:
        found *= steps[0]
    found += held[0]
    return found
