"""What picture formats share: palettes, colour channels, and the orientation tag.

In comes an array as it was stored. Out comes the array that a viewer shows.
"""

from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import lazy
from gramc.io.loaded import Request

ORIENTATION = 274  # the tag's number, in TIFF and in Exif
# For each of its values: whether stored rows are shown as columns, then which axes are reversed.
TURNS = {
    2: (False, "X"),
    3: (False, "YX"),
    4: (False, "Y"),
    5: (True, ""),
    6: (True, "X"),
    7: (True, "YX"),
    8: (True, "Y"),
}


def is_transposed(orientation: int) -> bool:
    return TURNS.get(orientation, (False, ""))[0]


def upright(array: Array, axes: str, orientation: int) -> Array:
    if orientation not in TURNS:
        return array
    transposed, reversed_axes = TURNS[orientation]
    if transposed:
        array = array.swapaxes(axes.index("Y"), axes.index("X"))
    return lazy.compact(np.flip(array, tuple(map(axes.index, reversed_axes))))


def through_palette(indices: Array, palette: Array, request: Request) -> Array:
    """Grey levels where the palette is grey; otherwise the indices, which are labels."""
    used = palette[lazy.computed(np.unique(indices))]
    if (used == used[:, :1]).all():
        return lazy.by_blocks(palette[:, 0].astype(np.uint8).take, indices, np.uint8)
    # Where colours are welcome, they are what the picture shows.
    return lazy.by_blocks(palette.mean(axis=1).take, indices, float) if request.colour else indices


def grey_or_channels(array: Array, colours: int, request: Request) -> Array:
    """One channel of a grey image that was saved in colour, unless channels were asked for.

    The last axis holds `colours` channels, and after them any alpha.
    """
    if array.ndim == request.axes or "C" in request.picks:
        return array
    if not lazy.is_lazy(array):
        return _one_channel(request, array[..., :colours], request.colour)
    if request.colour:
        return array[..., :colours]
    return lazy.by_blocks(partial(_one_channel, request), array[..., :colours], array.dtype, 1)


def _one_channel(request: Request, array: Array, unless_coloured: bool = False) -> Array:
    first, *others = np.moveaxis(array, -1, 0)
    if all(np.array_equal(other, first, equal_nan=True) for other in others):
        return np.ascontiguousarray(first)
    if unless_coloured:
        return array
    raise request.fault(
        f"this is a colour image of shape {array.shape}, and one value a pixel is needed. Pick a "
        f"channel, as in `{request.path.name}:c0`, or declare an axis for the channels."
    )
