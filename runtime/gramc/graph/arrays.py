"""Between the arrays that users hold and those that the runtime works on."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, first_index, numbers
from gramc.graph.problem import position_type
from gramc.graph.spelling import FIRST_SYMBOL, FOREIGN, FREE, LINE_END, Speller
from gramc_compiler.automata.spelling import listing
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.ir.program import Field, Symbol

FEW_SYMBOLS = 16  # a comparison with each is quicker than a search


def positions(field: Field, value: Any) -> Array:
    """A field as positions in its alphabet. If some are NaN it is int16, with −1 for those."""
    if is_text(value):
        return _from_text(field, value)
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


def observed_positions(field: Field, value: Any) -> Array:
    """Symbolic data as positions in their alphabet, with NaN for those that are missing."""
    found = np.atleast_1d(positions(field, value))
    return np.where(found < 0, np.float32(np.nan), found) if found.dtype == np.int16 else found


def observed_values(field: Field, at: Array) -> Array:
    """`values`, for positions of which some may be NaN."""
    missing = np.isnan(at)
    found = values(field, np.where(missing, 0, at).astype(position_type(len(field.symbols))))
    return np.where(missing, np.nan, found) if missing.any() else found


def is_text(value: Any) -> bool:
    """Whether it is a word, or names in a list or an array."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, np.ndarray) and value.dtype == object and value.size:
        value = value.flat[0]
    return isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.kind == "U")


def spelt(field: Field, texts: Sequence[str]) -> tuple[Array, Array]:
    """The positions of the symbols of some texts, end to end; and how many each text has."""
    speller = Speller(field.symbols, gaps=True)
    codes = speller.codes("".join([text.replace("\n", " ") + "\n" for text in texts]))
    lengths = np.diff(np.flatnonzero(codes == LINE_END), prepend=-1) - 1
    codes = codes[codes != LINE_END]
    if (foreign := codes == FOREIGN).any():
        at = int(foreign.argmax())
        text = texts[int(np.searchsorted(lengths.cumsum(), at, "right"))]
        piece, names = speller.first_foreign(text)[1][:40], list(map(str, field.symbols))
        hint = did_you_mean(piece, names) or f"They are {{{listing(field.symbols)}}}."
        raise DataError(
            f"`{field.name}` holds `{piece}` at [{at}], which is not one of its symbols. {hint}"
        )
    kind = np.int16 if (codes == FREE).any() else position_type(len(field.symbols))
    return (codes.astype(np.int16) - FIRST_SYMBOL).astype(kind, copy=False), lengths


def _from_text(field: Field, value: Any) -> Array:
    """Each text is one symbol, or else all are words of one length, which is the last axis."""
    texts = np.asarray(value, object)
    if not all(isinstance(text, str) for text in texts.flat):
        raise DataError(f"`{field.name}` must hold just symbols or just numbers, in even rows")
    found, lengths = spelt(field, texts.ravel().tolist())
    if not found.size:
        raise DataError(f"`{field.name}` is empty")
    if (odd := lengths.reshape(texts.shape) != lengths[0]).any():
        raise DataError(
            f"`{field.name}` has {lengths[odd.argmax()]:,} symbols at {first_index(odd)}, but "
            f"{lengths[0]:,} at first. Words of several lengths make a list of data sets."
        )
    return found.reshape(texts.shape if lengths[0] == 1 else (*texts.shape, -1))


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
