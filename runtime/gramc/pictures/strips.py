"""Panels for arrays on one axis. All are equally wide, so that sites line up when stacked.

In come words, probabilities or a signal. Out comes a `Panel`.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from gramc.backend.arrays import Array
from gramc.graph.arrays import positions_of
from gramc.pictures.panels import FAINT, INK, PAPER, STRIP_WIDTH, Panel, colours, font, legend_of
from gramc_compiler.ir.program import Symbol

ROW_HEIGHT, ROW_GAP, PLOT_HEIGHT = 22, 4, 110
BACKDROP = (244, 245, 247)


def word_panel(title: str, words: Array, symbols: Sequence[Symbol]) -> Panel:
    """A row for each word, with the symbols written in where they fit."""
    palette, rows = colours(len(symbols)), positions_of(np.atleast_2d(words), symbols)
    image = Image.new("RGB", (STRIP_WIDTH, len(rows) * (ROW_HEIGHT + ROW_GAP) - ROW_GAP), PAPER)
    pen, cell = ImageDraw.Draw(image), STRIP_WIDTH / rows.shape[1]
    lettered = max(font(12).getlength(str(symbols[k])) for k in np.unique(rows)) + 3 <= cell
    for number, row in enumerate(rows):
        top = number * (ROW_HEIGHT + ROW_GAP)
        image.paste(_stretched(palette[row][None], ROW_HEIGHT), (0, top))
        for site, position in enumerate(row if lettered else ()):
            ink = INK if palette[position].mean() > 150 else PAPER
            middle = (site + 0.5) * cell, top + ROW_HEIGHT / 2
            pen.text(middle, str(symbols[position]), ink, font(12), anchor="mm")
    return Panel(title, image, legend_of(symbols))


def share_panel(title: str, probabilities: Array, symbols: Sequence[Symbol]) -> Panel:
    """A stacked bar for each site, with the last symbol at its foot."""
    heights = (np.arange(PLOT_HEIGHT) + 0.5) / PLOT_HEIGHT
    stacked = np.stack([np.searchsorted(site, heights) for site in probabilities.cumsum(-1)], 1)
    pixels = colours(len(symbols))[stacked.clip(max=len(symbols) - 1)]
    return Panel(title, _stretched(pixels, PLOT_HEIGHT), legend_of(symbols))


def signal_panel(title: str, values: Array) -> Panel:
    image = Image.new("RGB", (2 * STRIP_WIDTH, 2 * PLOT_HEIGHT), BACKDROP)  # halved to smooth it
    pen, values = ImageDraw.Draw(image), values.astype(float)
    seen = np.isfinite(values)
    if seen.any():
        low, high = values[seen].min(), values[seen].max()
        across = (np.arange(len(values)) + 0.5) * image.width / len(values)
        down = (0.92 - 0.84 * (values - low) / ((high - low) or 1)) * image.height
        for site in np.flatnonzero(seen[:-1] & seen[1:]):
            pen.line((across[site], down[site], across[site + 1], down[site + 1]), FAINT, 2)
        for x, y in zip(across[seen], down[seen], strict=True):
            pen.ellipse((x - 4, y - 4, x + 4, y + 4), INK)
        title = f"{title}, from {low:.3g} to {high:.3g}"
    return Panel(title, image.reduce(2))


def _stretched(pixels: Array, height: int) -> Image.Image:
    return Image.fromarray(pixels).resize((STRIP_WIDTH, height), Image.Resampling.NEAREST)
