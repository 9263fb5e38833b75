"""Panels by which to check labels: outlines over the image, doubt, and errors against a truth.

In come planes of labels, probabilities and an image. Out come panels.
"""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from gramc.backend.arrays import Array
from gramc.pictures.panels import PALETTE, Panel, Size, colours, fitted, thinned

GROUND, OUTLINE, MISSED, EXTRA, RIGHT = (PALETTE[n] for n in (0, 1, 7, 3, 4))
FRAME = (0, 255, 255)
OBJECT_COLOURS = 23  # a prime, so that no period in the numbers gives neighbours one colour


def borders(labels: Array) -> Array:
    """The sites whose label is greater than some neighbour's."""
    found = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        lines, marks = np.moveaxis(labels, axis, 0), np.moveaxis(found, axis, 0)
        marks[1:] |= lines[1:] > lines[:-1]
        marks[:-1] |= lines[:-1] > lines[1:]
    return found


def doubt(probabilities: Array) -> Array:
    """The chance that a site's likeliest symbol is wrong."""
    return np.asarray(1 - np.nan_to_num(probabilities, nan=1).max(axis=-1))


def at_pixels(plane: Array, size: Size) -> Array:
    """The site under each pixel."""
    counts = zip(plane.shape[:2], size[::-1], strict=True)
    return plane[np.ix_(*((2 * np.arange(n) + 1) * sites // (2 * n) for sites, n in counts))]


def outlined(under: Panel, labels: Array, inks: Array) -> Image.Image:
    """`labels` count from 0, one for each pixel. Those past the last of `inks` take that one."""
    pixels, marked = np.array(under.image), borders(labels)
    pixels[marked] = inks.take(labels[marked], axis=0, mode="clip")
    return Image.fromarray(pixels)


def object_panel(title: str, numbers: Array, size: Size) -> Panel:
    numbers = thinned(numbers)
    positions = np.where(numbers > 0, 1 + (numbers - 1) % OBJECT_COLOURS, 0)
    return Panel(title, fitted(colours(1 + OBJECT_COLOURS)[positions], size))


def doubt_panel(title: str, probabilities: Array, size: Size) -> Panel:
    """On a square-root scale, since most doubts are small."""

    def shade(chance: Array) -> Array:
        share = np.sqrt((2 * chance).clip(0, 1))[..., None]
        return np.asarray(GROUND + share * np.subtract(OUTLINE, GROUND), np.uint8)

    legend = [(tuple(shade(np.array(p)).tolist()), f"{p:.0%}") for p in (0, 0.1, 0.5)]
    return Panel(title, fitted(shade(doubt(thinned(probabilities))), size), legend)


def error_panel(title: str, found: Array, true: Array, of_objects: bool, size: Size) -> Panel:
    """`true` is NaN where it is not known. With `of_objects`, only 0 is told from the rest."""
    found, true = thinned(found), thinned(true)
    if of_objects:
        kinds, inks = 2 * (found > 0) + (true > 0), [GROUND, MISSED, EXTRA, RIGHT]
        legend = [(RIGHT, "found"), (MISSED, "missed"), (EXTRA, "false")]
    else:
        kinds, inks = 1 + (found != true), [GROUND, RIGHT, EXTRA]
        legend = [(RIGHT, "right"), (EXTRA, "wrong")]
    pixels = np.array(inks, np.uint8)[np.where(np.isnan(true), 0, kinds)]
    return Panel(title, fitted(pixels, size), legend)


def framed(panel: Panel, shape: tuple[int, ...], rows: slice, columns: slice) -> Panel:
    """With a frame round some of the sites of its plane."""
    image = panel.image.copy()
    corners = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
    box = (corners * image.size / shape[::-1]).clip(max=np.subtract(image.size, 1))
    ImageDraw.Draw(image).rectangle(box.ravel().tolist(), outline=FRAME, width=2)
    return replace(panel, image=image)
