"""Arrays as titled panels, and panels side by side.

In come labels, probabilities or numbers on two axes. Out comes a Pillow image.
"""

import colorsys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gramc.backend.arrays import Array
from gramc.graph.arrays import positions_of
from gramc_compiler.ir.program import Symbol

Size = tuple[int, int]  # width and height, in pixels
Colour = tuple[int, int, int]
Legend = Sequence[tuple[Colour, str]]

PAPER, INK, FAINT, NOT_OBSERVED = (255, 255, 255), (33, 37, 46), (110, 117, 128), (190, 90, 160)
# Neighbours differ in lightness as well as hue, so that colour-blind readers can part them.
PALETTE = [
    *[(30, 42, 74), (245, 184, 65), (52, 160, 164), (217, 83, 70), (226, 232, 222)],
    *[(124, 92, 176), (140, 192, 84), (64, 118, 200), (240, 160, 184), (140, 96, 60)],
]
SIDE, STRIP_WIDTH = 400, 1000  # pixels: a grid's longer side, and a line's length
MARGIN, TITLE_HEIGHT, LEGEND_HEIGHT, SWATCH = 24, 28, 22, 12
MOST_IN_LEGEND = 12
SYSTEM_FONTS = ("DejaVuSans.ttf", "Arial.ttf")


@dataclass(frozen=True)
class Panel:
    title: str
    image: Image.Image
    legend: Legend = ()


def colours(count: int) -> Array:
    golden = [colorsys.hsv_to_rgb(k * 0.618 % 1, 0.55, 0.95 - k % 3 * 0.2) for k in range(count)]
    return np.array([*PALETTE, *(np.array(golden) * 255)][:count], dtype=np.uint8)


def legend_of(symbols: Sequence[Symbol]) -> Legend:
    if len(symbols) > MOST_IN_LEGEND:
        return []
    return [
        (tuple(c), str(s)) for c, s in zip(colours(len(symbols)).tolist(), symbols, strict=True)
    ]


def label_panel(
    title: str, labels: Array, symbols: Sequence[Symbol], size: Size | None = None
) -> Panel:
    pixels = colours(len(symbols))[positions_of(thinned(labels), symbols)]
    return Panel(title, fitted(pixels, size), legend_of(symbols))


def probability_panel(
    title: str, probabilities: Array, symbols: Sequence[Symbol], size: Size | None = None
) -> Panel:
    """Each site mixes the symbols' colours in the shares of their probabilities."""
    shares = np.nan_to_num(thinned(probabilities)).clip(0, 1)
    pixels = (shares @ colours(len(symbols))).round().clip(0, 255).astype(np.uint8)
    return Panel(title, fitted(pixels, size), legend_of(symbols))


def grey_panel(title: str, values: Array, size: Size | None = None) -> Panel:
    """Black to white, leaving out the most extreme values so that a hot pixel dims nothing.

    A third axis holds red, green and blue, or magenta and green, which share one range.
    """
    values = np.atleast_3d(thinned(values))[..., :3].astype(float)
    seen = np.isfinite(values)
    known = values[seen] if seen.any() else np.zeros(1)
    low, high = np.quantile(known, [0.005, 0.995], method="nearest")
    if low == high:
        low, high = known.min(), known.max()
    levels = (np.where(seen, values, low) - low) / ((high - low) or 1)
    pixels = (levels.clip(0, 1) * 255).astype(np.uint8).take(range(3), axis=2, mode="wrap")
    pixels[~seen.all(axis=2)] = NOT_OBSERVED
    least = low if abs(low) > 1e-6 * abs(high) else 0
    legend = [((0, 0, 0), f"{least:.4g}"), (PAPER, f"{high:.4g}")]
    return Panel(
        title, fitted(pixels, size), legend + [(NOT_OBSERVED, "missing")] * (not seen.all())
    )


def angle_panel(title: str, angles: Array, size: Size | None = None) -> Panel:
    """Angles as hues, which close on themselves as the angles do."""
    marks = {"−π/2": -np.pi / 2, "0": 0.0, "π/2": np.pi / 2, "π": np.pi}
    legend = [(tuple(_hues(np.array(at)).tolist()), text) for text, at in marks.items()]
    return Panel(title, fitted(_hues(thinned(angles)), size), legend)


def _hues(angles: Array) -> Array:
    """A tilted circle about grey: dark at 0, light at π, and blue and orange between them."""
    cosines, sines = np.cos(angles)[..., None], np.sin(angles)[..., None]
    return np.asarray(135 - cosines * [75, 105, 65] + sines * [90, 5, -95], np.uint8)


def thinned(array: Array) -> Array:
    """Every nth row and column, which bounds the cost of a picture however large the grid."""
    down, across = (max(1, length // (2 * SIDE)) for length in array.shape[:2])
    return array[::down, ::across]


def fitted(pixels: Array, size: Size | None = None) -> Image.Image:
    height, width = pixels.shape[:2]
    scale = SIDE / max(height, width)
    size = size or (max(1, round(width * scale)), max(1, round(height * scale)))
    return Image.fromarray(pixels).resize(size, Image.Resampling.BOX)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """A system font, or else Pillow's own, which has no letters beyond ASCII."""
    for name in SYSTEM_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def side_by_side(panels: Sequence[Panel], columns: int = 3, caption: str = "") -> Image.Image:
    """Rows of at most `columns` panels, above a caption."""
    return in_rows([panels[n : n + columns] for n in range(0, len(panels), columns)], caption)


def in_rows(panels: Sequence[Sequence[Panel]], caption: str) -> Image.Image:
    rows = [[_tile(panel) for panel in row] for row in panels]
    heights = [max(tile.height for tile in row) + MARGIN for row in rows]
    width = max(sum(tile.width + MARGIN for tile in row) for row in rows)
    width = max(width, round(font(13).getlength(caption)) + MARGIN)
    sheet = Image.new(
        "RGB", (MARGIN + width, MARGIN + sum(heights) + MARGIN * bool(caption)), PAPER
    )
    top = MARGIN
    for row, height in zip(rows, heights, strict=True):
        left = MARGIN
        for tile in row:
            sheet.paste(tile, (left, top))
            left += tile.width + MARGIN
        top += height
    ImageDraw.Draw(sheet).text((MARGIN, top - MARGIN // 3), caption, FAINT, font(13))
    return sheet


def _tile(panel: Panel) -> Image.Image:
    widths = [SWATCH + 22 + round(font(13).getlength(text)) for _, text in panel.legend]
    width = max(panel.image.width, round(font(16).getlength(panel.title)), *widths)
    places, left, top = [], 0, TITLE_HEIGHT + panel.image.height + 10
    for needed in widths:
        if left + needed > width:
            left, top = 0, top + LEGEND_HEIGHT
        places.append((left, top))
        left += needed
    tile = Image.new("RGB", (width, top + (SWATCH + 4 if places else -10)), PAPER)
    tile.paste(panel.image, (0, TITLE_HEIGHT))
    pen = ImageDraw.Draw(tile)
    pen.text((0, 0), panel.title, INK, font(16))
    for (left, top), (colour, text) in zip(places, panel.legend, strict=True):
        pen.rectangle((left, top, left + SWATCH, top + SWATCH), colour, FAINT)
        pen.text((left + SWATCH + 6, top + SWATCH // 2 + 1), text, INK, font(13), anchor="lm")
    return tile
