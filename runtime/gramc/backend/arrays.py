"""Arrays of numbers: the type that the runtime passes around, and a user's value as one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.errors import DataError

Array = NDArray[Any]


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


def plain(value: Array) -> Any:
    """As a result holds it: a float if it has no axes, and then never −0."""
    return value if np.ndim(value) else float(value) + 0.0
