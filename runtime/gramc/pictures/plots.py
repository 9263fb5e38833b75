"""Line plots with error bars: points (x, y, error) in, a Pillow image out."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from gramc.backend.arrays import Array
from gramc.pictures.panels import FAINT, INK, PALETTE, PAPER, SIDE, Panel, font, side_by_side

Curves = Mapping[str, Sequence[tuple[float, float, float]]]  # by their labels

FINER = 3  # Pillow smooths no line, so a plot is drawn larger and then shrunk
LEFT, BELOW, RIGHT, HEIGHT = 64, 44, 16, 320  # pixels
GRID = 232, 234, 238
LINE_COLOURS = [colour for colour in PALETTE if sum(colour) < 600]  # those that show on white


def scan_picture(across: str, measures: Mapping[str, Curves]) -> Image.Image:
    panels = [line_plot(name, across, curves) for name, curves in measures.items()]
    return side_by_side(panels, caption="Bars are one standard error.")


def _ticks(values: Array) -> Array:
    """Round numbers that enclose the values, in four to ten steps."""
    low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0
    unit = 10.0 ** math.floor(math.log10(span / 4))
    step = unit * max(size for size in (1, 2, 5) if size == 1 or size * unit <= span / 4)
    first = math.floor(low / step + 1e-9)
    return np.arange(first, max(math.ceil(high / step - 1e-9), first + 1) + 1) * step


def line_plot(title: str, across: str, curves: Curves) -> Panel:
    arrays = {label: np.array(sorted(points), float) for label, points in curves.items()}
    arrays = {
        label: np.nan_to_num(a[np.isfinite(a[:, :2]).all(axis=1)], posinf=0)
        for label, a in arrays.items()
    }
    x, y, error = np.concatenate(list(arrays.values())).T
    columns, rows = _ticks(x), _ticks(np.append(y - error, y + error))
    image = Image.new("RGB", (FINER * SIDE, FINER * HEIGHT), PAPER)
    pen, small = ImageDraw.Draw(image), font(12 * FINER)

    def at(x: float, y: float) -> tuple[float, float]:
        right = np.interp(x, columns[[0, -1]], [LEFT, SIDE - RIGHT])
        down = np.interp(y, rows[[0, -1]], [HEIGHT - BELOW, 8])
        return FINER * float(right), FINER * float(down)

    for number, tick in enumerate(columns):
        pen.line([at(tick, rows[0]), at(tick, rows[-1])], GRID, FINER)
        if len(columns) < 8 or number % 2 == 0:
            place = at(tick, 0)[0], FINER * (HEIGHT - BELOW + 6)
            pen.text(place, f"{tick + 0.0:.10g}", FAINT, small, anchor="mt")
    for tick in rows:
        pen.line([at(columns[0], tick), at(columns[-1], tick)], GRID, FINER)
        pen.text(
            (FINER * (LEFT - 6), at(0, tick)[1]), f"{tick + 0.0:.10g}", FAINT, small, anchor="rm"
        )
    pen.text(
        (FINER * (SIDE + LEFT - RIGHT) / 2, FINER * (HEIGHT - 4)), across, INK, small, anchor="mb"
    )
    legend = []
    for number, (label, points) in enumerate(arrays.items()):
        colour = LINE_COLOURS[number % len(LINE_COLOURS)]
        pen.line([at(*point[:2]) for point in points], colour, FINER + 1, joint="curve")
        for x, y, error in points:
            pen.line([at(x, y - error), at(x, y + error)], colour, FINER + 1)
            pen.regular_polygon((*at(x, y), 2.5 * FINER), 16, fill=colour)
        legend += [(colour, label)] * bool(label)
    return Panel(title, image.reduce(FINER), legend)
