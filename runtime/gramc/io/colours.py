"""Strokes that were painted in colour: a picture and some colours in, a mask for each out."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gramc.backend.arrays import Array

# Each paint program has a red of its own, so a name stands for the hues that are nearest to it.
HUES = {"red": 0, "yellow": 60, "green": 120, "cyan": 180, "blue": 240, "magenta": 300}
FURTHEST_HUE = 45  # degrees
GREYS = {"black": "#000000", "white": "#ffffff"}
NAMES = (*HUES, *GREYS)
VIVID = 64  # of 255: the least difference between channels that makes a colour, and no grey
CLEAR = -1  # where a picture is more transparent than not
SUFFIXES = (".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff")


def read_colours(path: Path) -> Array:
    """Each pixel as 0xRRGGBB, or CLEAR."""
    from PIL import Image, ImageOps

    with Image.open(path) as image:
        pixels = np.asarray((ImageOps.exif_transpose(image) or image).convert("RGBA"))
    return np.where(pixels[..., 3] < 128, CLEAR, pixels[..., :3] @ np.array([0x10000, 0x100, 1]))


def has_transparency(path: Path) -> bool:
    from PIL import Image

    with Image.open(path) as image:
        return image.has_transparency_data


def painted(path: Path) -> list[int]:
    """The vivid colours of a file, the commonest first; none unless it is a colour picture."""
    try:
        values, counts = np.unique(read_colours(path), return_counts=True)
    except (OSError, ValueError):
        return []
    return [each for each in values[np.argsort(-counts)].tolist() if _hue(each) is not None]


def _hue(colour: int) -> float | None:
    channels = max(colour, 0).to_bytes(3)
    return (
        360 * colorsys.rgb_to_hsv(*channels)[0] if max(channels) - min(channels) >= VIVID else None
    )


def hex_code(colour: int) -> str:
    return "transparent" if colour == CLEAR else f"#{colour:06x}"


def named(colour: int, names: Sequence[str]) -> str | None:
    """The one of some names and hex codes that stands for a colour, if any does."""
    for name in names:
        if GREYS.get(name, name) == hex_code(colour):
            return name
    if (hue := _hue(colour)) is None:
        return None
    turns = {name: abs((hue - HUES[name] + 180) % 360 - 180) for name in names if name in HUES}
    nearest = min(turns, key=turns.__getitem__, default=None)
    return nearest if nearest and turns[nearest] <= FURTHEST_HUE else None
